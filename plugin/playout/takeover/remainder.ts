// What a splicer has yet to send, to and from its record.
import { SlicecastError } from "../../../adapters/errors.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { type Patch, RunFlag } from "../../../addon/addon.ts";
import type { Cursor, Wait } from "../../titles/source.ts";
import { Span, Stretch } from "../../titles/span.ts";
import { type ItemList, numberAfter } from "../list/item-list.ts";
import { patchOf } from "../program/pid-map.ts";
import { type Leg, partOf, Run } from "../splice/run.ts";
import type { Remainder } from "../splice/splicer.ts";
import { LastStamps } from "../splice/stamps.ts";
import { chooseAnchor, findAnchor } from "./anchor.ts";
import type { RemainderRecord, RunRecord } from "./record.ts";

/** A remainder that another process wrote, and what follows its runs. */
export interface Arrived extends Remainder {
  readonly reached: Leg;
  readonly anchor: { readonly run: Run; readonly cursor: Cursor } | undefined;
  readonly nextItem: number | undefined;
}

const toBase64 = (bytes: Uint8Array): string =>
  Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64");

/** An item's place in a list, which it joins if it is new. */
const placeIn = <T>(list: T[], item: T): number => (list.includes(item) ? list.indexOf(item) : list.push(item) - 1);

interface Trimmed {
  readonly runs: readonly Run[];
  readonly anchor?: Run;
  readonly nextItem?: number;
}

/** The runs up to the first anchor from number `from` on; or else up to the end of an item, if one ends there. */
function trim(runs: readonly Run[], from: number, isEntering: boolean): Trimmed | undefined {
  const point = chooseAnchor(runs, from, isEntering);
  const run = point && runs[point.run];
  if (point && run?.span) {
    const { index } = point;
    // The first run stays even if it is left empty, since the shaper is in it.
    const before = index > 0 || point.run === 0 ? [partOf(run, run.span.slice(0, index))] : [];
    return { runs: [...runs.slice(0, point.run), ...before], anchor: partOf(run, run.span.slice(index, index + 1)) };
  }
  const last = runs.findLastIndex((run, n) => n >= from && run.leg.turn !== (runs[n + 1] ?? run).leg.turn);
  return last < 0 ? undefined : { runs: runs.slice(0, last + 1), nextItem: numberAfter((runs[last] as Run).leg) };
}

/**
 * `reached` is the leg that the viewer is on, and `gapAt` is set while the list waits. Nothing if there is no telling
 * yet how the runs go on.
 */
export function writeRemainder(
  { queued, held, releasedAt, isEntering }: Remainder,
  items: ItemList,
  { reached, gapAt }: { reached: Leg; gapAt: number | undefined },
): RemainderRecord | undefined {
  const all = held?.runs ?? queued;
  const last = all.at(-1);
  const goesOn = gapAt !== undefined || (last && (last.flags & RunFlag.last || last.leg.scale !== 1));
  // The title does not lead to where a button has led, so nothing before that tells how it goes on.
  const from = held ? 0 : queued.findLastIndex(({ end }) => end <= releasedAt) + 1;
  const trimmed = trim(all, from, isEntering === true) ?? (goesOn ? { runs: all, nextItem: gapAt } : undefined);
  if (!trimmed) return undefined;
  const { runs, anchor, nextItem } = trimmed;
  const [patches, legs, turns] = [[] as Patch[], [reached], [] as Leg["turn"][]];
  const write = ({ span, start, end, flags, patch, leg, position }: Run): RunRecord => ({
    start,
    end,
    flags,
    position,
    patch: placeIn(patches, patch),
    leg: placeIn(legs, leg),
    packets: span && toBase64(span.packets()),
  });
  return {
    queued: (held ? queued : runs).map(write),
    held: held && {
      runs: runs.map(write),
      patch: placeIn(patches, held.outPoint.patch),
      end: held.outPoint.end,
      stamps: held.outPoint.stamps.entries(),
    },
    anchor: anchor && write(anchor),
    nextItem,
    legs: legs.map((leg) => {
      const { title } = items.of(leg);
      return { ...leg, turn: placeIn(turns, leg.turn), liveEnd: title.isLive ? title.duration : undefined };
    }),
    patches: patches.map((patch) => ({ ...patch, pids: [...patch.pids], tables: toBase64(patch.tables) })),
  };
}

function itemAt<T>(list: readonly T[], place: number): T {
  const item = list[place];
  if (item === undefined) throw new SlicecastError("invalid-request", "The stream's record is incomplete.");
  return item;
}

/**
 * Finds the anchor, and gives the runs with this edge's legs and positions. Their packets are taken to have the format
 * of their title's start.
 */
export async function readRemainder(record: RemainderRecord, items: ItemList, wait: Wait): Promise<Arrived> {
  const patches = record.patches.map(({ pids, tables, ...patch }) => {
    const routing = { ...patch, pids: Uint16Array.from(pids), tables: Buffer.from(tables, "base64") };
    return patchOf(routing, patch.rewrites, patch.offset, patch.clock);
  });
  const turns: Leg[] = [];
  const legs = record.legs.map(({ turn, scale, event, liveEnd, ...place }) => {
    turns[turn] ??= items.legOn(place);
    const leg = { ...turns[turn], scale, event };
    const { title } = items.of(leg);
    return { leg, title, shift: liveEnd === undefined || !title.isLive ? 0 : title.duration - liveEnd };
  });
  const { held, anchor, nextItem } = record;
  const packet = Buffer.from(anchor?.packets ?? "", "base64");
  let cursor: Cursor | undefined;
  if (anchor) {
    const { title, shift } = itemAt(legs, anchor.leg);
    const found = await findAnchor(title, packet, anchor.position + shift, wait);
    cursor = found.cursor;
    for (const one of legs) if (one.title === title && title.isLive) one.shift = found.position - anchor.position;
  }
  const read = ({ packets, start, end, flags, position, ...places }: RunRecord): Run => {
    const { leg, title, shift } = itemAt(legs, places.leg);
    const { format, extent, offset } = cursor && places.leg === anchor?.leg ? cursor : title.start;
    const bytes = Buffer.from(packets ?? "", "base64");
    const count = bytes.length / PACKET_BYTES;
    const stretch = new Stretch(bytes, 0, PACKET_BYTES, count, format, {
      extent,
      offset,
      block: 0,
      address: undefined,
    });
    const span = packets === undefined ? undefined : new Span(stretch, 0, count, start, end, "whole");
    return new Run(span, start, end, flags, itemAt(patches, places.patch), leg, position + shift);
  };
  return {
    queued: record.queued.map(read),
    held: held && {
      runs: held.runs.map(read),
      outPoint: { patch: itemAt(patches, held.patch), end: held.end, stamps: new LastStamps(new Map(held.stamps)) },
    },
    releasedAt: held ? 0 : (anchor?.start ?? record.queued.at(-1)?.end ?? 0),
    reached: itemAt(legs, 0).leg,
    anchor: anchor && cursor && { run: read(anchor), cursor },
    nextItem,
  };
}
