// Books what a stream needs, all of it or none, and refuses the stream that would not fit.

import { formatBitrate } from "../../../adapters/bitrate.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, roundUpTo, SECOND, STAMP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Clock } from "../../../adapters/time.ts";
import type { Title } from "../../titles/title.ts";
import type { Item } from "../list/item.ts";
import type { Rates } from "../multiplex/capacity.ts";
import type { Multiplex } from "../multiplex/multiplex.ts";
import type { RateBooking, Target } from "../output/networks.ts";
import { Output } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import type { ProgramOptions } from "../program/options.ts";
import { PidMap } from "../program/pid-map.ts";
import type { Program } from "../program/program.ts";
import type { SpliceRules } from "../splice/strategy.ts";
import { checkpointIn, type PlayOptions } from "./options.ts";
import { checkPmts, programOf, sentShareOf } from "./program-request.ts";
import type { ValidRequest } from "./request.ts";
import { type MemoryOptions, StreamMemory } from "./stream-memory.ts";

export interface AdmissionRequest {
  readonly id: string;
  readonly request: ValidRequest;
  readonly play: PlayOptions;
  readonly items: readonly Item[];
  readonly target: Target;
  readonly multiplex: Multiplex | undefined;
  /** Set if it is to send one programme alone. */
  readonly programOptions: ProgramOptions | undefined;
}

export interface Admission {
  readonly output: Output;
  readonly pidMap: PidMap;
  readonly memory: StreamMemory;
  readonly rules: SpliceRules;
  /** Books for other items in place of the earlier ones, or throws and changes nothing. */
  readonly readmit: (items: readonly Item[]) => void;
  /** Gives back all but the output, which its session frees. */
  readonly unbook: () => void;
}

/** A mean rate is known no better than this. */
const SURE_EXCESS = 1.02;

/** How much of a title's rate is sent. */
type ShareOf = (title: Title) => number;
const whole: ShareOf = () => 1;

function checkPadding(padTo: number, items: readonly Item[], shareOf = whole): void {
  for (const { name, title, from, to } of items) {
    const needed = (title.payloadBitrate(from, to) ?? 0) * shareOf(title);
    if (needed > padTo * SURE_EXCESS) {
      const detail = `${JSON.stringify(name)} has a mean rate of ${formatBitrate(needed)}, and "padTo" is ${formatBitrate(padTo)}.`;
      throw new SlicecastError("rate-too-low", detail);
    }
  }
}

const meanOf = (items: readonly Item[], shareOf = whole): number =>
  Math.max(...items.map(({ title }) => title.bitrate * shareOf(title)));

/** A session that is resumed books what it had, since all of those fitted together. */
function peakOf(items: readonly Item[], play: PlayOptions, shareOf = whole): number {
  const checkpoint = checkpointIn(play);
  return checkpoint
    ? Math.max(checkpoint.bitrate, meanOf(items, shareOf))
    : Math.max(...items.map(({ title }) => title.peakBitrate * shareOf(title)));
}

type Rules = SpliceRules & { readonly padTo: number | undefined; bookedRate: number };

function checkJoins({ joins }: ValidRequest, items: readonly Item[]): void {
  const opaque = joins === "restamp" && items.find(({ title }) => title.start.format.isScrambled);
  if (!opaque) return;
  const detail = `${JSON.stringify(opaque.name)} is scrambled, so it cannot be restamped. Leave "joins" out, or set it to "flag".`;
  throw new SlicecastError("invalid-request", detail);
}

/** Memory grows for a peak when that comes. A stated rate that is too low must not leave the stream short of it. */
const usualRateOf = (items: readonly Item[], { padTo }: Rules, { delivery }: PlayOptions): number =>
  Math.max(padTo ?? delivery?.bandwidth ?? 0, meanOf(items));

const multiplexedRatesOf = (items: readonly Item[], peak: number): Rates => ({
  mean: Math.min(meanOf(items, sentShareOf), peak),
  peak,
});

function rulesOf({ request, play, items, target, multiplex, programOptions }: AdmissionRequest): Rules {
  const padTo = play.splicing === "exact" || multiplex ? undefined : (request.padTo ?? target.padTo);
  const shareOf = programOptions ? sentShareOf : undefined;
  if (padTo) checkPadding(padTo, items, shareOf);
  const bookedRate = padTo ?? play.delivery?.bandwidth ?? peakOf(items, play, shareOf);
  const isSlotted = padTo !== undefined || multiplex !== undefined;
  checkJoins(request, items);
  return {
    strategy: play.splicing === "exact" ? "exact" : request.joins,
    // A playlist's breaks lie between its segments, and no recording ever had them.
    keepsBreaks: play.splicing === "keep-breaks" && !isSlotted && !items.some(({ title }) => title.hasSparseTables),
    // In a multiplex its PIDs may have been another programme's.
    isRestarted: checkpointIn(play) !== undefined || multiplex !== undefined,
    isPadded: isSlotted,
    padTo,
    // Enough for a PCR, the tables and the wait for a slot to come before a packet.
    padSlack: isSlotted ? roundUpTo(STAMP, 10 * MILLISECOND + (6 * PACKET_BITS * SECOND) / bookedRate) : 0,
    bookedRate,
    limit: (play.limit?.duration ?? Number.POSITIVE_INFINITY) * SECOND,
  };
}

interface OutputParts {
  readonly clock: Clock;
  readonly pacers: Pacers;
  /** Takes what gives each booking back. */
  readonly undo: (() => void)[];
}

interface Delivery extends Pick<Admission, "output" | "pidMap"> {
  /** Books another rate, or throws and changes nothing. */
  rebook(rate: number, items: readonly Item[]): void;
}

/** A socket of its own, booked on its network and on a pacer; or a sink. */
function ownOutput(asked: AdmissionRequest, rules: Rules, { clock, pacers, undo }: OutputParts): Delivery {
  const { target, play, items, programOptions } = asked;
  const { silent = false, sink, localPort } = play.delivery ?? {};
  const { bookedRate, padTo, padSlack } = rules;
  const isExact = rules.strategy === "exact";
  const pidMap = new PidMap(
    checkpointIn(play)?.program ?? { program: isExact ? undefined : programOf(programOptions, items) },
    { isConstant: items.every(({ title }) => title.peakBitrate <= title.bitrate * SURE_EXCESS) },
  );
  const network = target.book(bookedRate);
  undo.push(network.release);
  const { destination } = target;
  const output = new Output(pacers.engine, clock, {
    destination,
    bookedRate,
    padTo,
    padSlack,
    silent: silent || isExact,
    rtp: checkpointIn(play)?.takeover?.stream?.output.rtp,
    sink,
  });
  let pacer: RateBooking | undefined;
  try {
    pacer = sink ? undefined : pacers.connect(output.stream, bookedRate, target, localPort);
    if (pacer) undo.push(pacer.release);
  } catch (error) {
    output.stream.free();
    throw error;
  }
  const rebook = (rate: number): void => {
    network.resize(rate);
    try {
      pacer?.resize(rate);
    } catch (error) {
      network.resize(rules.bookedRate);
      throw error;
    }
  };
  return { output, pidMap, rebook };
}

function multiplexedOutput(
  asked: AdmissionRequest,
  multiplex: Multiplex,
  rules: Rules,
  { undo }: OutputParts,
): Delivery {
  const { id, play, items, programOptions = {} } = asked;
  const saved = checkpointIn(play)?.program;
  const program =
    saved?.program ?? (programOf(multiplex.numbered(programOptions), items, multiplex.takenPids()) as Program);
  const output = multiplex.join(id, program, multiplexedRatesOf(items, rules.bookedRate), rules.padSlack);
  const pidMap = new PidMap(
    { program, tables: saved?.tables ?? multiplex.lastPmtOn(program.pmtPid) },
    { slot: output.membership },
  );
  undo.push(() => output.membership.leave(pidMap.stateWith()?.tables));
  return { output, pidMap, rebook: (rate, next) => output.membership.rebook(multiplexedRatesOf(next, rate)) };
}

function readmission(
  asked: AdmissionRequest,
  rules: Rules,
  delivery: Delivery,
  memory: StreamMemory,
): Admission["readmit"] {
  const { request, play, programOptions } = asked;
  const shareOf = programOptions ? sentShareOf : whole;
  const admitted = new WeakSet(asked.items);
  // A peak that has come to light in an item that already plays is no reason to refuse another.
  const rateOf = (item: Item): number =>
    Math.min(
      item.title.peakBitrate * shareOf(item.title),
      admitted.has(item) ? rules.bookedRate : Number.POSITIVE_INFINITY,
    );
  return (items) => {
    const added = items.filter((item) => !admitted.has(item));
    if (rules.padTo) checkPadding(rules.padTo, added, shareOf);
    if (programOptions) checkPmts(added);
    checkJoins(request, added);
    const rate = rules.padTo ?? play.delivery?.bandwidth ?? Math.max(...items.map(rateOf));
    memory.rebook(
      items.map(({ title }) => title),
      usualRateOf(items, rules, play),
      () => delivery.rebook(rate, items),
    );
    rules.bookedRate = rate;
    for (const item of added) admitted.add(item);
  };
}

export function admit(
  asked: AdmissionRequest,
  { clock, pacers, ...memoryOptions }: MemoryOptions & { clock: Clock; pacers: Pacers },
): Admission {
  const { items, multiplex } = asked;
  const rules = rulesOf(asked);
  const undo: (() => void)[] = [];
  const unbook = (): void => {
    for (const step of undo.splice(0)) step();
  };
  try {
    const memory = new StreamMemory(
      items.map(({ title }) => title),
      usualRateOf(items, rules, asked.play),
      memoryOptions,
    );
    undo.push(() => memory.booking.release());
    const parts = { clock, pacers, undo };
    const delivery = multiplex ? multiplexedOutput(asked, multiplex, rules, parts) : ownOutput(asked, rules, parts);
    const readmit = readmission(asked, rules, delivery, memory);
    return { output: delivery.output, pidMap: delivery.pidMap, memory, rules, readmit, unbook };
  } catch (error) {
    unbook();
    throw error;
  }
}
