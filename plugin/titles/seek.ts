// Finds frames and keyframes in a title of any kind.
import { SlicecastError } from "../../adapters/errors.ts";
import { unwrapNear } from "../../adapters/mpegts/clock.ts";
import type { Lead } from "../../adapters/mpegts/format.ts";
import { type Picture, PictureReader } from "../../adapters/mpegts/keyframes.ts";
import { pidOf, startsUnit } from "../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../adapters/mpegts/pes.ts";
import type { Seconds } from "../../adapters/time.ts";
import { readSpans } from "./cached-reading.ts";
import type { ScanOptions } from "./reading.ts";
import type { Cursor, Frame, Positioner, Seekable, Wait } from "./source.ts";
import type { Span } from "./span.ts";

type OpenFrame = Omit<Frame, "picture"> & { picture: Picture };

export const LONGEST_GOP: Seconds = 60;
/** How far before a position each try looks for a keyframe. */
export const LOOK_BACK = [2.2, 12, LONGEST_GOP] as const;
/** Fetched with the keyframe, so that play can start with no other request. */
const LOOK_AHEAD: Seconds = 1.5;
/** Positions are reported to the millisecond, and a seek to one that was reported must land on it. */
export const ROUNDING: Seconds = 0.001;

/** Hands the frames after `from` to `visit`, until it returns true. */
export function readFrames(
  source: Seekable,
  from: Cursor,
  options: ScanOptions,
  visit: (frame: Frame) => boolean,
): Promise<void> {
  return readSpans(source, from, options, frameFinder(source.positioner(from), visit));
}

/** Takes spans in order, and hands their frames to `visit`. Without a lead PID, every span counts as one. */
export function frameFinder(positionOf: Positioner, visit: (frame: Frame) => boolean): (span: Span) => boolean {
  let count = 0;
  const frameAt = (span: Span, n: number): OpenFrame => {
    const { bytes, extent, format } = span.stretch;
    const [offset, time] = [span.offsetOf(n), span.timeOf(n)];
    const stamps = format.lead && format.clock.kind !== "bitrate" ? stampsOf(bytes, span.at(n)) : undefined;
    const pts = stamps && unwrapNear(stamps.pts, time);
    const dts = stamps ? unwrapNear(stamps.dts, time) : time;
    const { position, decodePosition } = positionOf({ extent, offset }, { pts: pts ?? time, dts });
    return { extent, offset, format, time, pts, position, picture: "closed", isFirst: count++ === 0, decodePosition };
  };
  let reader: PictureReader | undefined;
  let readerLead: Lead | undefined;
  let open: OpenFrame | undefined;
  return (span) => {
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
  };
}

/**
 * The last keyframe at or before a position; if there is none, the title's first. `gop` is the longest time between two
 * keyframes that the search met.
 */
export async function searchKeyframe(
  source: Seekable,
  position: Seconds,
  lookBacks: readonly Seconds[],
  wait: Wait,
): Promise<{ frame: Frame; gop: Seconds }> {
  const goal = position + ROUNDING;
  const { revision } = source;
  for (const back of lookBacks) {
    const { from, early } = await source.approach(position - back, wait);
    const isStart = from.offset === from.extent.from && from.extent.start >= position - back;
    let [found, gop] = [undefined as Frame | undefined, 0];
    const ahead = Math.min((early + back + LOOK_AHEAD) * source.rateDoubt, 20);
    await readFrames(source, from, { ...wait, ahead }, (frame) => {
      if (source.revision !== revision) return true;
      if (frame.picture !== "dependent" && (frame.position <= goal || (isStart && !found))) {
        if (found) gop = Math.max(gop, frame.position - found.position);
        found = frame;
      }
      return frame.decodePosition > (isStart && !found ? goal + LONGEST_GOP : goal);
    });
    // A break has been met, so the position may lie elsewhere.
    if (source.revision !== revision)
      return searchKeyframe(source, Math.min(position, source.duration), lookBacks, wait);
    if (found) return { frame: found, gop };
    if (isStart) break;
  }
  throw new SlicecastError("no-keyframe", `The title has no keyframe within a minute of ${position.toFixed(3)} s.`);
}
