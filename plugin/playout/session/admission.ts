// Books what a stream needs, all of it or none, and refuses the stream that would not fit.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { MILLISECOND, roundUpTo, SECOND, STAMP } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import type { Clock } from "../../../adapters/time.ts";
import type { Title } from "../../titles/title.ts";
import type { Multiplex } from "../multiplex/multiplex.ts";
import type { Target } from "../output/networks.ts";
import { Output } from "../output/output.ts";
import type { Pacers } from "../output/pacers.ts";
import type { ProgramOptions } from "../program/options.ts";
import { PidMap } from "../program/pid-map.ts";
import type { Program } from "../program/program.ts";
import type { SpliceRules } from "../splice/strategy.ts";
import type { Item } from "./item.ts";
import { checkpointIn, type PlayOptions } from "./options.ts";
import { programOf, sentShareOf } from "./program-request.ts";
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

type Rules = SpliceRules & { readonly padTo: number | undefined };

function rulesOf({ request, play, items, target, multiplex, programOptions }: AdmissionRequest): Rules {
  const padTo = play.splicing === "exact" || multiplex ? undefined : (request.padTo ?? target.padTo);
  const shareOf = programOptions ? sentShareOf : undefined;
  if (padTo) checkPadding(padTo, items, shareOf);
  const bookedRate = padTo ?? play.delivery?.bandwidth ?? peakOf(items, play, shareOf);
  const isSlotted = padTo !== undefined || multiplex !== undefined;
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

type Delivery = Pick<Admission, "output" | "pidMap">;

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
  undo.push(target.book(bookedRate));
  const { destination } = target;
  const output = new Output(pacers.engine, clock, {
    destination,
    bookedRate,
    padTo,
    padSlack,
    silent: silent || isExact,
    sink,
  });
  try {
    if (!sink) undo.push(pacers.connect(output.stream, bookedRate, target, localPort));
  } catch (error) {
    output.stream.free();
    throw error;
  }
  return { output, pidMap };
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
  const rates = { mean: Math.min(meanOf(items, sentShareOf), rules.bookedRate), peak: rules.bookedRate };
  const output = multiplex.join(id, program, rates, rules.padSlack);
  const pidMap = new PidMap(
    { program, tables: saved?.tables ?? multiplex.lastPmtOn(program.pmtPid) },
    { slot: output.membership },
  );
  undo.push(() => output.membership.leave(pidMap.stateWith()?.tables));
  return { output, pidMap };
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
    // Memory grows for a peak when that comes. A stated rate that is too low must not leave the stream short of it.
    const usualRate = Math.max(rules.padTo ?? asked.play.delivery?.bandwidth ?? 0, meanOf(items));
    const memory = new StreamMemory(
      items.map(({ title }) => title),
      usualRate,
      memoryOptions,
    );
    undo.push(() => memory.booking.release());
    const parts = { clock, pacers, undo };
    const delivery = multiplex ? multiplexedOutput(asked, multiplex, rules, parts) : ownOutput(asked, rules, parts);
    return { ...delivery, memory, rules, unbook };
  } catch (error) {
    unbook();
    throw error;
  }
}
