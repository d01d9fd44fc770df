// The few ranges of a file that hold a stretch's samples, however its tracks are interleaved.
import { SlicecastError } from "../errors.ts";
import type { Sample } from "../remux/track.ts";
import { lastAtOrBefore } from "../search.ts";
import { UNREAD } from "./fragment.ts";

/** Fetching a gap of this size costs less than another request. */
const LONGEST_GAP_BYTES = 512 << 10;
const MOST_BYTES = 96 << 20;
const MOST_RANGES = 256;

export interface Range {
  readonly from: number;
  readonly to: number;
  /** The next stretch reads these bytes again from here on. */
  readonly keepFrom: number;
}

interface Span {
  readonly from: number;
  to: number;
}

function extend(spans: Span[], from: number, to: number): void {
  const last = spans[spans.length - 1];
  if (last && from >= last.from && from <= last.to + LONGEST_GAP_BYTES) last.to = Math.max(last.to, to);
  else spans.push({ from, to });
}

/** In order. `later` has offsets that the next stretch reads, and is unset for the last. */
export function rangesOf(tracks: readonly (readonly Sample[])[], later: readonly number[] | undefined): Range[] {
  const pieces: Span[] = [];
  let sampleBytes = 0;
  for (const samples of tracks) {
    for (const { at, size } of samples) {
      extend(pieces, at, at + size);
      sampleBytes += size;
    }
  }
  const spans: Span[] = [];
  for (const { from, to } of pieces.sort((a, b) => a.from - b.from)) extend(spans, from, to);
  // Samples may overlap, so the ranges do not bound their sum.
  const bytes = Math.max(
    sampleBytes,
    spans.reduce((sum, { from, to }) => sum + to - from, 0),
  );
  if (bytes > MOST_BYTES || spans.length > MOST_RANGES) {
    const found = `One part of it takes ${bytes} bytes in ${spans.length} places`;
    throw new SlicecastError("unsupported-media", `${found}, and the limit is ${MOST_BYTES} in ${MOST_RANGES}.`);
  }
  return spans.map(({ from, to }) => ({
    from,
    to,
    keepFrom: later?.reduce((least, at) => (at >= from ? Math.min(least, at) : least), to) ?? Infinity,
  }));
}

/** Some bytes of the file, from `offset` on. */
interface Part extends Pick<Sample, "bytes" | "rest"> {
  readonly offset: number;
}

/** Finds a sample in the ranges' bytes, each of which is in parts. */
export function finderIn(ranges: readonly Range[], media: readonly (readonly Uint8Array[])[]) {
  const parts: Part[] = [];
  ranges.forEach(({ from }, n) => {
    let offset = from;
    for (const bytes of media[n] ?? []) {
      parts.push({ bytes, offset });
      offset += bytes.length;
    }
  });
  const offsetOf = (n: number) => parts[n]?.offset;
  return (at: number, size: number): Part => {
    const first = lastAtOrBefore(parts.length, offsetOf, at);
    const part = parts[first] ?? { bytes: UNREAD, offset: at };
    if (at + size <= part.offset + part.bytes.length) return part;
    const later = parts.slice(first + 1, lastAtOrBefore(parts.length, offsetOf, at + size - 1) + 1);
    return { ...part, rest: later.map(({ bytes }) => bytes) };
  };
}
