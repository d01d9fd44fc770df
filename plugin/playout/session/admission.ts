// Books what a stream needs, all of it or none, and refuses the stream that would not fit.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, roundUpTo, SECOND, STAMP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import type { Booking, Cache } from "../../cache/cache.ts";
import type { Target } from "../output/networks.ts";
import { Output } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import type { SpliceRules } from "../splice/strategy.ts";
import type { Item } from "./item.ts";
import { checkpointIn, type PlayOptions } from "./options.ts";
import type { ValidRequest } from "./request.ts";

export interface AdmissionRequest {
  readonly request: ValidRequest;
  readonly play: PlayOptions;
  readonly items: readonly Item[];
  readonly target: Target;
}

export interface Admission {
  readonly output: Output;
  readonly reserve: Booking;
  readonly rules: SpliceRules;
  /** Gives back all but the output, which its session frees. */
  readonly unbook: () => void;
}

/** A mean rate is known no better than this. */
const SURE_EXCESS = 1.02;

function checkPadding(padTo: number, items: readonly Item[]): void {
  for (const { name, title, from, to } of items) {
    const needed = title.payloadBitrate(from, to);
    if (needed !== undefined && needed > padTo * SURE_EXCESS) {
      const detail = `${JSON.stringify(name)} has a mean rate of ${formatBitrate(needed)}, and "padTo" is ${formatBitrate(padTo)}.`;
      throw new SlicecastError("rate-too-low", detail);
    }
  }
}

function rulesOf({
  request,
  play,
  items,
  target,
}: AdmissionRequest): SpliceRules & { readonly padTo: number | undefined } {
  const padTo = play.splicing === "exact" ? undefined : (request.padTo ?? target.padTo);
  if (padTo) checkPadding(padTo, items);
  const opaque = request.joins === "restamp" && items.find(({ title }) => title.start.format.isScrambled);
  if (opaque) {
    throw new SlicecastError(
      "invalid-request",
      `${JSON.stringify(opaque.name)} is scrambled, so its joins cannot be "restamp".`,
    );
  }
  return {
    strategy: play.splicing === "exact" ? "exact" : request.joins,
    keepsBreaks: play.splicing === "keep-breaks" && !padTo,
    isRestarted: checkpointIn(play) !== undefined,
    isPadded: padTo !== undefined,
    padTo,
    // Enough for a PCR, the tables and the wait for a slot to come before a packet.
    padSlack: padTo ? roundUpTo(STAMP, 10 * MILLISECOND + (6 * PACKET_BITS * SECOND) / padTo) : 0,
    bookedRate: padTo ?? play.delivery?.bandwidth ?? Math.max(...items.map(({ title }) => title.bitrate)),
    limit: (play.limit?.duration ?? Number.POSITIVE_INFINITY) * SECOND,
  };
}

/** A stream's reserve. One more block is being sent, and one is being fetched. */
export const blocksFor = (readAhead: Seconds, rate: number, blockBytes: number): number =>
  Math.ceil((readAhead * rate) / 8 / blockBytes) + 2;

export function admit(
  asked: AdmissionRequest,
  { cache, clock, pacers, readAhead }: { cache: Cache; clock: Clock; pacers: Pacers; readAhead: Seconds },
): Admission {
  const { target, items } = asked;
  const { silent = false, sink, localPort } = asked.play.delivery ?? {};
  const rules = rulesOf(asked);
  const { bookedRate, padTo, padSlack } = rules;
  const undo: (() => void)[] = [];
  const unbook = (): void => {
    for (const step of undo.splice(0)) step();
  };
  let output: Output | undefined;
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
    output = new Output(pacers.engine, clock, {
      destination,
      bookedRate,
      padTo,
      padSlack,
      silent: silent || rules.strategy === "exact",
      sink,
    });
    if (!sink) undo.push(pacers.connect(output.stream, bookedRate, target, localPort));
    return { output, reserve, rules, unbook };
  } catch (error) {
    output?.stream.free();
    unbook();
    throw error;
  }
}
