import { SlicecastError } from "../../adapters/errors.ts";
import { Heap } from "../cache/heap.ts";
import type { Viewing } from "./viewing.ts";

/** A slice is pinned this long before it is due. */
const PREFETCH_MS = 4000;
const MAX_SLICE_READS = 1e9;

/** A viewing under way. It has pinned the slices from `released` up to `pinned`. */
export interface Stream {
  readonly viewing: Viewing;
  /** Added to a slice's index in the title, this gives a number that no other slice has. */
  readonly firstId: number;
  readonly titleBytes: number;
  released: number;
  pinned: number;
}

/** What a trace asks of a cache. `State` is what the listener keeps for each stream. */
export interface Listener<State> {
  join(stream: Stream, ms: number): State;
  /** The stream pins slice `stream.pinned`, which has `bytes`, and will play `played` of them. */
  pin(stream: Stream, state: State, ms: number, bytes: number, played: number): void;
  /** The stream releases slice `stream.released`. */
  release(stream: Stream, state: State, ms: number): void;
  leave(state: State): void;
}

interface Cursor<State> extends Stream {
  readonly order: number;
  state: State;
  pinMs: number;
  releaseMs: number;
  heapIndex: number;
}

/** Plays a trace as pins and releases: by time, then releases before pins, then in the order of the viewings. */
export function playBack<State>(trace: readonly Viewing[], sliceSize: number, listener: Listener<State>): void {
  const titles = numberSlices(trace, sliceSize);
  const waiting = trace.toSorted((a, b) => a.startMs - b.startMs);
  const active = new Heap<Cursor<State>>();
  const zero = waiting[0]?.startMs ?? 0;
  // One number carries the whole order: the time, then the kind, then the viewing as a fraction.
  const keyOf = (ms: number, isPin: boolean, order: number) => (ms - zero) * 2 + Number(isPin) + order / waiting.length;
  const needMs = ({ startMs, offset, bitrate }: Viewing, slice: number) =>
    startMs + Math.ceil((Math.max(0, slice * sliceSize - offset) * 8000) / bitrate);

  const step = (cursor: Cursor<State>): void => {
    const { viewing, state } = cursor;
    const endMs = viewing.startMs + viewing.watchMs;
    if (cursor.releaseMs <= cursor.pinMs) {
      listener.release(cursor, state, cursor.releaseMs);
      cursor.released++;
    } else {
      const from = cursor.pinned * sliceSize;
      const to = Math.min(from + sliceSize, cursor.titleBytes);
      const playedTo = viewing.offset + Math.floor((viewing.watchMs * viewing.bitrate) / 8000);
      const played = Math.max(0, Math.min(to, playedTo) - Math.max(from, viewing.offset));
      listener.pin(cursor, state, cursor.pinMs, to - from, played);
      const ms = Math.max(viewing.startMs, needMs(viewing, ++cursor.pinned) - PREFETCH_MS);
      cursor.pinMs = ms < endMs && to < cursor.titleBytes ? ms : Infinity;
    }
    const holding = cursor.released < cursor.pinned;
    cursor.releaseMs = holding ? Math.min(endMs, needMs(viewing, cursor.released + 1)) : Infinity;
    const ms = Math.min(cursor.pinMs, cursor.releaseMs);
    if (ms < Infinity) active.set(cursor, keyOf(ms, ms < cursor.releaseMs, cursor.order));
    else {
      active.delete(cursor);
      listener.leave(state);
    }
  };

  for (const [order, viewing] of waiting.entries()) {
    const key = keyOf(viewing.startMs, true, order);
    while (active.topKey < key) step(active.top as Cursor<State>);
    const { firstId, titleBytes } = titles.get(viewing.title) as Extent;
    const first = Math.floor(viewing.offset / sliceSize);
    const state = listener.join({ viewing, firstId, titleBytes, released: first, pinned: first }, viewing.startMs);
    step({
      viewing,
      firstId,
      titleBytes,
      released: first,
      pinned: first,
      order,
      state,
      pinMs: viewing.startMs,
      releaseMs: Infinity,
      heapIndex: -1,
    });
  }
  while (active.top) step(active.top);
}

interface Extent {
  firstId: number;
  titleBytes: number;
}

/** Gives each title its run of slice numbers. A title that grew has the largest size that the trace states. */
function numberSlices(trace: readonly Viewing[], sliceSize: number): Map<string, Extent> {
  const titles = new Map<string, Extent>();
  let reads = 0;
  for (const { title, titleBytes, watchMs, bitrate } of trace) {
    titles.set(title, { firstId: 0, titleBytes: Math.max(titleBytes, titles.get(title)?.titleBytes ?? 0) });
    reads += Math.min(titleBytes, ((watchMs + PREFETCH_MS) * bitrate) / 8000) / sliceSize;
  }
  if (reads > MAX_SLICE_READS) {
    const detail = `the trace reads ${Math.round(reads)} slices, past the limit of ${MAX_SLICE_READS}.`;
    throw new SlicecastError("invalid-trace", `${detail} Simulate a shorter period, or larger slices.`);
  }
  let next = 0;
  for (const extent of titles.values()) {
    extent.firstId = next;
    next += Math.ceil(extent.titleBytes / sliceSize);
  }
  return titles;
}
