// Books what a stream needs, all of it or none, and refuses the stream that would not fit.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, roundUpTo, SECOND, STAMP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Clock } from "../../../adapters/time.ts";
import type { Target } from "../output/networks.ts";
import { Output } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import type { SpliceRules } from "../splice/strategy.ts";
import type { Item } from "./item.ts";
import { checkpointIn, type PlayOptions } from "./options.ts";
import type { ValidRequest } from "./request.ts";
import { type MemoryOptions, StreamMemory } from "./stream-memory.ts";

export interface AdmissionRequest {
  readonly request: ValidRequest;
  readonly play: PlayOptions;
  readonly items: readonly Item[];
  readonly target: Target;
}

export interface Admission {
  readonly output: Output;
  readonly memory: StreamMemory;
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

const meanOf = (items: readonly Item[]): number => Math.max(...items.map(({ title }) => title.bitrate));

/** A session that is resumed books what it had, since all of those fitted together. */
function peakOf(items: readonly Item[], play: PlayOptions): number {
  const checkpoint = checkpointIn(play);
  return checkpoint
    ? Math.max(checkpoint.bitrate, meanOf(items))
    : Math.max(...items.map(({ title }) => title.peakBitrate));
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
    // A playlist's breaks lie between its segments, and no recording ever had them.
    keepsBreaks: play.splicing === "keep-breaks" && !padTo && !items.some(({ title }) => title.hasSparseTables),
    isRestarted: checkpointIn(play) !== undefined,
    isPadded: padTo !== undefined,
    padTo,
    // Enough for a PCR, the tables and the wait for a slot to come before a packet.
    padSlack: padTo ? roundUpTo(STAMP, 10 * MILLISECOND + (6 * PACKET_BITS * SECOND) / padTo) : 0,
    bookedRate: padTo ?? play.delivery?.bandwidth ?? peakOf(items, play),
    limit: (play.limit?.duration ?? Number.POSITIVE_INFINITY) * SECOND,
  };
}

export function admit(
  asked: AdmissionRequest,
  { clock, pacers, ...memoryOptions }: MemoryOptions & { clock: Clock; pacers: Pacers },
): Admission {
  const { target, items } = asked;
  const { silent = false, sink, localPort, bandwidth } = asked.play.delivery ?? {};
  const rules = rulesOf(asked);
  const { bookedRate, padTo, padSlack } = rules;
  const undo: (() => void)[] = [];
  const unbook = (): void => {
    for (const step of undo.splice(0)) step();
  };
  let output: Output | undefined;
  try {
    // Memory grows for a peak when that comes. A stated rate that is too low must not leave the stream short of it.
    const usualRate = Math.max(padTo ?? bandwidth ?? 0, meanOf(items));
    const memory = new StreamMemory(
      items.map(({ title }) => title),
      usualRate,
      memoryOptions,
    );
    undo.push(() => memory.booking.release());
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
    return { output, memory, rules, unbook };
  } catch (error) {
    output?.stream.free();
    unbook();
    throw error;
  }
}
