// Books what a stream needs, all of it or none, and refuses the stream that would not fit.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, roundUpTo, SECOND, STAMP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Reserve } from "../../cache/cache.ts";
import type { Target } from "../output/networks.ts";
import { Output } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import type { Style } from "../splice/splicer.ts";
import type { Item } from "./item.ts";
import type { PlayExtras, ValidRequest } from "./request.ts";

export interface Application {
  readonly request: ValidRequest;
  readonly extras: PlayExtras;
  readonly items: readonly Item[];
  readonly target: Target;
}

export interface Booking {
  readonly outlet: Output;
  readonly reserve: Reserve;
  readonly style: Style;
  /** Gives back all but the outlet, which its session frees. */
  readonly unbook: () => void;
}

/** A mean rate is known no better than this. */
const SURE_EXCESS = 1.02;

function checkPadding(padTo: number, items: readonly Item[]): void {
  for (const { name, title, from, to } of items) {
    const needed = title.bitrate;
    // Padding drops the title's own nulls, and its head does not tell how many there are later.
    const isKnown =
      title.ruler.kind === "constant" || (title.ruler.kind === "variable" && from === 0 && to === undefined);
    if (isKnown && !title.hasNulls && needed > padTo * SURE_EXCESS) {
      const detail = `${JSON.stringify(name)} has a mean rate of ${formatBitrate(needed)}, and "padTo" is ${formatBitrate(padTo)}.`;
      throw new SlicecastError("rate-too-low", detail);
    }
  }
}

function styleOf({ request, extras, items, target }: Application): Style & { readonly padTo: number | undefined } {
  const padTo = extras.exact ? undefined : (request.padTo ?? target.padTo);
  if (padTo) checkPadding(padTo, items);
  const opaque = request.joins === "restamp" && items.find(({ title }) => title.start.format.isScrambled);
  if (opaque) {
    throw new SlicecastError(
      "invalid-request",
      `${JSON.stringify(opaque.name)} is scrambled, so its joins cannot be "restamp".`,
    );
  }
  return {
    joins: extras.exact ? "exact" : request.joins,
    keepsBreaks: extras.keepBreaks === true && !padTo,
    isRestarted: extras.resume !== undefined,
    isPadded: padTo !== undefined,
    padTo,
    // Enough for a PCR, the tables and the wait for a slot to come before a packet.
    padSlack: padTo ? roundUpTo(STAMP, 10 * MILLISECOND + (6 * PACKET_BITS * SECOND) / padTo) : 0,
    bookedRate: padTo ?? extras.bandwidth ?? Math.max(...items.map(({ title }) => title.bitrate)),
    limit: (extras.duration ?? Number.POSITIVE_INFINITY) * SECOND,
  };
}

/** A stream's reserve. One more block is being sent, and one is being fetched. */
export const blocksFor = (readAhead: Seconds, rate: number, blockBytes: number): number =>
  Math.ceil((readAhead * rate) / 8 / blockBytes) + 2;

export function admit(
  application: Application,
  { cache, pacers, readAhead }: { cache: Cache; pacers: Pacers; readAhead: Seconds },
): Booking {
  const { extras, target, items } = application;
  const style = styleOf(application);
  const { bookedRate, padTo, padSlack } = style;
  const undo: (() => void)[] = [];
  const unbook = (): void => {
    for (const step of undo.splice(0)) step();
  };
  let outlet: Output | undefined;
  try {
    // A stated bandwidth that is too low must not leave the stream short of memory.
    const readRate = Math.max(bookedRate, ...items.map(({ title }) => title.bitrate));
    const blocks = blocksFor(readAhead, readRate, cache.blockBytes);
    const reserve = cache.reserve(blocks);
    if (!reserve) {
      const needed = `${((blocks * cache.blockBytes) / 2 ** 20).toFixed(1)} MiB`;
      throw new SlicecastError(
        "no-capacity",
        `The stream needs ${needed} of memory for its read-ahead, and that is not free. Raise "memory".`,
      );
    }
    undo.push(() => reserve.release());
    undo.push(target.book(bookedRate));
    const { destination } = target;
    const silent = extras.silent === true || extras.exact === true;
    outlet = new Output(pacers.engine, cache.now, {
      destination,
      bookedRate,
      padTo,
      padSlack,
      silent,
      sink: extras.sink,
    });
    if (!extras.sink) undo.push(pacers.connect(outlet.stream, bookedRate, target, extras.localPort));
    return { outlet, reserve, style, unbook };
  } catch (error) {
    outlet?.stream.free();
    unbook();
    throw error;
  }
}
