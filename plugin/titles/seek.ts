// Finds the keyframe for a position, by interpolating and probing. Nothing is indexed beforehand.
import { SlicecastError } from "../../adapters/errors.ts";
import { SECOND, type Ticks, unwrapNear } from "../../adapters/mpegts/clock.ts";
import type { Format } from "../../adapters/mpegts/format.ts";
import { type Picture, PictureReader } from "../../adapters/mpegts/keyframes.ts";
import { pidOf, startsUnit } from "../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../adapters/mpegts/pes.ts";
import { LONGEST_STEP } from "../../adapters/mpegts/timing/timeline.ts";
import type { Seconds } from "../../adapters/time.ts";
import { jumpsUpTo } from "./file/breaks.ts";
import type { FileRuler } from "./file/file-title.ts";
import type { IndexPoint } from "./file/time-index.ts";
import { probeClock } from "./probe.ts";
import { type Cursor, readSpans } from "./reading.ts";
import type { Wait } from "./source.ts";
import type { Span } from "./span.ts";
import type { Title } from "./title.ts";

/** A frame of the lead PID, as a place to start from. */
export interface Frame extends Cursor {
  readonly time: Ticks;
  readonly picture: Picture;
  /** On the same timeline as `time`. Unset where it cannot be read. */
  readonly pts: Ticks | undefined;
  readonly position: Seconds;
  /** No frame was met before it. */
  readonly isFirst: boolean;
  /** No later frame is shown before this position. */
  readonly decodePosition: Seconds;
}

type OpenFrame = Omit<Frame, "picture"> & { picture: Picture };

/** How far before a position each try looks for a keyframe. The last is the limit. */
const LOOK_BACK: readonly Seconds[] = [2.2, 12, 60];
/** A keyframe's lead over the clock may differ from the head's by about this. */
const LEAD_DOUBT: Seconds = 0.3;
/** Fetched with the keyframe, so that play can start with no other request. */
const LOOK_AHEAD: Seconds = 1.5;
/** Seconds are fetched at the title's mean rate, and a variable one may be this much higher here. */
const PEAK_DOUBT = 2;
/** Probing stops this close before its goal: reading the rest is quicker than another round. */
const CLOSE_ENOUGH: Ticks = 3 * SECOND;
const CLOSE_ENOUGH_BYTES = 2 << 20;
/** A reading that is this far behind an earlier one lies past a break. */
const OUT_OF_ORDER: Ticks = SECOND;
const MOST_ROUNDS = 24;
/** Positions are reported to the millisecond, and a seek to one that was reported must land on it. */
const ROUNDING: Seconds = 0.001;

/** A place's position as its bytes tell it, which is the cache's measure too. */
export const byBytes = (title: Title, { extent, offset }: Pick<Cursor, "extent" | "offset">): Seconds =>
  extent.start + (offset - (extent.duration === undefined ? 0 : extent.from)) / title.bytesPerSecondOf(extent);

/** Gives each frame its position. Where the clock cannot, the first frame's comes from its place in the bytes. */
function positioner(title: Title, from: Cursor): (span: Span, offset: number, pts: Ticks) => Seconds {
  const { ruler } = title;
  if (ruler.kind === "broken") return (span, offset) => byBytes(title, { extent: span.stretch.extent, offset });
  if (ruler.kind !== "playlist") {
    return (span, offset, pts) => {
      // The reading may have met a break since it began.
      const { kind, zero, breaks } = title.ruler as FileRuler;
      const expected = zero + byBytes(title, { extent: span.stretch.extent, offset }) * SECOND;
      const time = unwrapNear(pts - jumpsUpTo(breaks, offset), expected);
      const isInsert = kind === "constant" && Math.abs(time - expected) > LONGEST_STEP;
      return ((isInsert ? expected : time) - zero) / SECOND;
    };
  }
  let base: { index: number; pts: Ticks; position: Seconds } | undefined;
  return ({ stretch: { extent } }, offset, pts) => {
    if (base?.index !== extent.index) {
      const isFromStart = extent.index !== from.extent.index || from.offset === extent.from;
      base = { index: extent.index, pts, position: isFromStart ? extent.start : byBytes(title, { extent, offset }) };
    }
    return base.position + (pts - base.pts) / SECOND;
  };
}

/** Hands the frames after `from` to `visit`, until it returns true. Without a lead PID, every span counts as one. */
export function readFrames(
  title: Title,
  from: Cursor,
  options: { ahead: Seconds; signal: AbortSignal },
  visit: (frame: Frame) => boolean,
): Promise<void> {
  const positionOf = positioner(title, from);
  let count = 0;
  const frameAt = (span: Span, n: number): OpenFrame => {
    const { bytes, extent, format } = span.stretch;
    const [offset, time] = [span.offsetOf(n), span.timeOf(n)];
    const stamps = format.lead && format.clock.kind !== "bitrate" ? stampsOf(bytes, span.at(n)) : undefined;
    const pts = stamps && unwrapNear(stamps.pts, time);
    const position = positionOf(span, offset, pts ?? time);
    const reordering =
      stamps && pts !== undefined && title.ruler.kind !== "broken" ? pts - unwrapNear(stamps.dts, time) : 0;
    return {
      extent,
      offset,
      format,
      time,
      pts,
      position,
      picture: "closed",
      isFirst: count++ === 0,
      decodePosition: position - reordering / SECOND,
    };
  };
  let [reader, readerLead] = [undefined as PictureReader | undefined, from.format.lead];
  let open: OpenFrame | undefined;
  return readSpans(title, from, options, (span) => {
    const { bytes, format } = span.stretch;
    const { lead } = format;
    if (!lead) return visit(frameAt(span, 0));
    if (!reader || lead !== readerLead) [reader, readerLead] = [new PictureReader(lead), lead];
    for (let n = 0; n < span.count; n++) {
      const at = span.at(n);
      if ((!open && !startsUnit(bytes, at)) || pidOf(bytes, at) !== lead.pid) continue;
      if (startsUnit(bytes, at)) open = frameAt(span, n);
      const picture = reader.read(bytes, at);
      if (!picture || !open) continue;
      open.picture = picture;
      if (visit(open)) return true;
      open = undefined;
    }
    return false;
  });
}

function between(low: IndexPoint, high: IndexPoint, time: Ticks): number {
  const share = Math.min(1, Math.max(0, (time - low.time) / (high.time - low.time || 1)));
  return Math.floor(low.offset + (high.offset - low.offset) * share);
}

/**
 * A place in a file at or shortly before `time`, or before a break that is in the way and has not been met yet. Each
 * round probes a guess and both its sides at once.
 */
async function probeFor(title: Title, from: Cursor, ruler: FileRuler, time: Ticks, wait: Wait): Promise<IndexPoint> {
  const { extent, format } = from;
  const [first, last] = [ruler.landmarks[0], ruler.landmarks.at(-1)] as [IndexPoint, IndexPoint];
  if (time <= first.time) return first;
  const end = { offset: extent.to, time: first.time + title.duration * SECOND };
  if (ruler.kind === "constant") return { offset: between(first, end, time), time };
  let low = ruler.landmarks.findLast((mark) => mark !== last && mark.time <= time) ?? first;
  let high = ruler.landmarks.find((mark) => mark.time > time) ?? end;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const width = high.offset - low.offset;
    if (time - low.time <= CLOSE_ENOUGH || width <= CLOSE_ENOUGH_BYTES) break;
    const guess = between(low, high, time - CLOSE_ENOUGH / 2);
    const doubt = Math.min(guess - low.offset, high.offset - guess);
    const offsets = [
      guess,
      guess - doubt / 12,
      guess + doubt / 12,
      guess - doubt / 2,
      guess + doubt / 2,
      low.offset + width / 2,
    ];
    const samples = await Promise.all(
      offsets.map((offset) => probeClock(title.cache, extent, format, Math.floor(offset), wait.deadline)),
    );
    wait.signal.throwIfAborted();
    for (const { at, reading } of samples.flat()) {
      if (at <= low.offset || at >= high.offset) continue;
      const mark = { offset: at, time: unwrapNear(reading - jumpsUpTo(ruler.breaks, at), (low.time + high.time) / 2) };
      if (mark.time < low.time - OUT_OF_ORDER || mark.time > high.time) high = { offset: at, time: high.time };
      else if (mark.time <= time) low = mark;
      else high = mark;
    }
    if (high.offset - low.offset === width) break;
  }
  return low;
}

/** Where to start reading to pass `position`, and how many seconds before it that is. */
async function approach(title: Title, position: Seconds, wait: Wait): Promise<{ from: Cursor; early: Seconds }> {
  const { ruler } = title;
  const from = await title.cursorAt(Math.max(0, position), wait);
  if (ruler.kind === "playlist") return { from, early: position - from.extent.start };
  if (ruler.kind === "broken") {
    const offset = Math.floor(Math.max(0, position) * title.bytesPerSecondOf(from.extent));
    return { from: { ...from, offset }, early: 0 };
  }
  const time = (ruler.landmarks[0] as IndexPoint).time + position * SECOND;
  const found = await probeFor(title, from, ruler, time, wait);
  return { from: { ...from, offset: found.offset }, early: (time - found.time) / SECOND };
}

/** The longest time between two keyframes that earlier seeks have met in a file. */
const longestGops = new WeakMap<Format, Seconds>();

function lookBacksFor({ ruler, start }: Title): readonly Seconds[] {
  // A segment nearly always starts with a keyframe.
  if (ruler.kind === "playlist") return [-ROUNDING, ...LOOK_BACK];
  const first = (longestGops.get(start.format) ?? Number.POSITIVE_INFINITY) + LEAD_DOUBT;
  return first < (LOOK_BACK[1] ?? 0) ? [first, ...LOOK_BACK.slice(1)] : LOOK_BACK;
}

/** The last keyframe at or before a position; if there is none, the title's first. */
export async function findKeyframe(title: Title, position: Seconds, wait: Wait): Promise<Frame> {
  const goal = position + ROUNDING;
  const { ruler, start } = title;
  for (const back of lookBacksFor(title)) {
    const { from, early } = await approach(title, position - back, wait);
    const isStart = from.offset === from.extent.from && from.extent.start >= position - back;
    let found: Frame | undefined;
    const ahead = Math.min((early + back + LOOK_AHEAD) * (title.ruler.kind === "variable" ? PEAK_DOUBT : 1), 20);
    await readFrames(title, from, { ahead, signal: wait.signal }, (frame) => {
      if (title.ruler !== ruler) return true;
      if (frame.picture !== "dependent" && (frame.position <= goal || (isStart && !found))) {
        if (found)
          longestGops.set(start.format, Math.max(longestGops.get(start.format) ?? 0, frame.position - found.position));
        found = frame;
      }
      return frame.decodePosition > (isStart && !found ? goal + (LOOK_BACK.at(-1) ?? 0) : goal);
    });
    // A break has been met, so the position may lie elsewhere.
    if (title.ruler !== ruler) return findKeyframe(title, Math.min(position, title.duration), wait);
    if (found) return found;
    if (isStart) break;
  }
  throw new SlicecastError("no-keyframe", `The title has no keyframe within a minute of ${position.toFixed(3)} s.`);
}
