// The packet from which another process can read a title for itself. It is known by its bytes, since two edges need not
// number a title's parts alike, and one that has another version of the title must not go on with it.
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, PACKET_BYTES, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../../adapters/mpegts/pes.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { RunFlag } from "../../../addon/addon.ts";
import type { Cursor, Wait } from "../../titles/source.ts";
import type { Span } from "../../titles/span.ts";
import type { Title } from "../../titles/title.ts";
import type { Point } from "../splice/out-point.ts";
import type { Run } from "../splice/run.ts";

/** Every run that packets were taken from or put into has one of these. */
const EDITED = RunFlag.rebase | RunFlag.announce | RunFlag.newClock;
/** Positions go by presentation times, so a packet lies only about there. It is sought this far to either side. */
const DOUBTS: readonly Seconds[] = [1.5, 12];
const LIVE_MARGIN: Seconds = 0.1;

const leadsTo = ({ span, leg, patch }: Run, next: Run): boolean =>
  span?.stretch.address !== undefined &&
  span.stretch.extent === next.span?.stretch.extent &&
  span.offsetOf(span.count) === next.span.offsetOf(0) &&
  leg === next.leg &&
  patch === next.patch;

/**
 * The first packet, from run number `from` on, after which the runs are what reading the title would give. `isEntering`
 * says that an in point may yet take packets out of what follows the last.
 */
export function chooseAnchor(runs: readonly Run[], from: number, isEntering: boolean): Point | undefined {
  // A long run stays marked though only its start was edited. Those at the end show by their offsets that they are whole.
  let whole = runs.length - (isEntering ? 0 : 1);
  while (!isEntering && whole > 0 && leadsTo(runs[whole - 1] as Run, runs[whole] as Run)) whole--;
  for (let run = from; run < runs.length; run++) {
    const { span, flags } = runs[run] as Run;
    if (!span || flags & RunFlag.renumber || (flags & EDITED && run < whole)) continue;
    const { bytes } = span.stretch;
    // Flags act at a run's first packet, so that stays with them.
    for (let index = flags & EDITED ? 1 : 0; index < span.count; index++) {
      const at = span.at(index);
      if (hasPcr(bytes, at) || (startsUnit(bytes, at) && stampsOf(bytes, at))) return { run, index };
    }
  }
  return undefined;
}

function indexOf(packet: Buffer, span: Span): number {
  const { bytes } = span.stretch;
  for (let n = 0; n < span.count; n++) {
    const at = span.at(n);
    const isLike = bytes[at + 1] === packet[1] && bytes[at + 3] === packet[3];
    if (isLike && packet.compare(bytes, at, at + PACKET_BYTES) === 0) return n;
  }
  return -1;
}

/** Where a title has this packet, which is at about a position. */
export async function findAnchor(
  title: Title,
  packet: Buffer,
  position: Seconds,
  wait: Wait,
): Promise<{ cursor: Cursor; position: Seconds }> {
  for (const doubt of DOUBTS) {
    const frame =
      position > doubt || title.isLive ? await title.keyframeAt(Math.max(0, position - doubt), wait) : undefined;
    // At a live title's end it would wait for packets that cannot be the one.
    const until = Math.min(
      position + doubt,
      title.isLive ? Math.max(position, title.duration) : Number.POSITIVE_INFINITY,
    );
    let reached = frame?.position ?? 0;
    let cursor: Cursor | undefined;
    await title.scan(frame ?? title.start, { ahead: position - reached, signal: wait.signal }, (span) => {
      const n = indexOf(packet, span);
      const { extent, format } = span.stretch;
      if (n >= 0) cursor = { extent, format, offset: span.offsetOf(n), time: span.timeOf(n) };
      reached += ((cursor?.time ?? span.end) - span.start) / SECOND;
      return cursor !== undefined || reached >= until - (title.isLive ? LIVE_MARGIN : 0);
    });
    if (cursor) return { cursor, position: reached };
  }
  if (title.isLive)
    throw new SlicecastError("position-out-of-range", "This edge does not have the viewer's place in the live title.");
  const detail = `This edge's copy of the title does not have the stream's next packet near ${position.toFixed(1)} s.`;
  throw new SlicecastError("title-changed", detail);
}
