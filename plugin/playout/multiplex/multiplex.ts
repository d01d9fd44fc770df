// multiplex/ puts the programmes of several sessions into one constant-rate transport stream. This file decides who
// may join, with which number and PIDs, and writes the tables. The addon gives out the slots.
import { formatBitrate } from "../../../adapters/bitrate.ts";
import { NIT_PID, writeNit } from "../../../adapters/dvb/nit.ts";
import { DEFAULT_NETWORK_ID } from "../../../adapters/dvb/sdt.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { PACKET_BITS, PAT_PID } from "../../../adapters/mpegts/packet.ts";
import { parsePat } from "../../../adapters/mpegts/psi.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Target } from "../output/networks.ts";
import { fixedPidsOf, type ProgramOptions } from "../program/options.ts";
import { describeProgram, type Program, pidsOf } from "../program/program.ts";
import { nextVersion, sectionsOn } from "../program/table-version.ts";
import { serviceOf, writePatOf, writeSdtOf } from "../program/tables.ts";
import type { Alarm } from "../scheduling/ticker.ts";
import { guaranteesOf, neededFor, type Rates } from "./capacity.ts";
import { Carrier, type CarrierOptions, type CarrierParts } from "./carrier.ts";
import { MultiplexedOutput } from "./multiplexed-output.ts";
import type { MultiplexInfo, MultiplexOptions, MultiplexState } from "./options.ts";

const MOST_PROGRAMS = 64;
const RESUME_TIMEOUT: Seconds = 5;
const TABLES_A_SECOND = 10.5;
/** Each programme's PMT, and the PCRs that may be added to it. */
const PROGRAM_OVERHEAD = (TABLES_A_SECOND + 33) * PACKET_BITS;

const withOverhead = ({ mean, peak }: Rates): Rates => ({
  mean: mean + PROGRAM_OVERHEAD,
  peak: peak + PROGRAM_OVERHEAD,
});

interface Member {
  readonly session: string;
  rates: Rates;
  readonly output: MultiplexedOutput;
  program: Program;
}

export class Multiplex {
  readonly name: string;
  readonly target: Target;
  readonly carrier: Carrier;
  readonly #parts: CarrierParts;
  readonly #members = new Set<Member>();
  /** The last PMT on each PID that a programme has left, for the version of the next one there. */
  readonly #leftPmts = new Map<number, string>();
  readonly #reserved = new Set<Program>();
  readonly #resumeAlarm: Alarm;
  /** The programmes that the process before had. Its tables stay until they are back, so that no receiver forgets them. */
  #awaited: readonly number[];
  #isClosing = false;
  #options: MultiplexOptions;

  /** `tables` are those that the destination had from the process before. */
  constructor(
    { name, options, tables }: { name: string; options: MultiplexOptions; tables: Uint8Array },
    target: Target,
    parts: CarrierParts,
    carrierOptions: CarrierOptions,
  ) {
    this.name = name;
    this.target = target;
    this.#options = options;
    this.#parts = parts;
    this.carrier = new Carrier(target, options.bitrate, parts, carrierOptions);
    const listed =
      sectionsOn(PAT_PID, tables)
        .map(parsePat)[0]
        ?.programs.filter(({ number }) => number !== 0) ?? [];
    this.#awaited = listed.map(({ number }) => number);
    this.carrier.setTables(listed.length > 0 ? tables : this.#tablesOf([], tables));
    this.#resumeAlarm = parts.ticker.alarm(() => {
      this.#awaited = [];
      this.#announce();
    });
    if (listed.length > 0) this.#resumeAlarm.set(parts.clock() + RESUME_TIMEOUT);
  }

  get options(): MultiplexOptions {
    return this.#options;
  }

  get isClosing(): boolean {
    return this.#isClosing;
  }

  /** What another process needs to go on with it. */
  get state(): Omit<MultiplexState, "isConfigured"> {
    return { name: this.name, options: this.#options, tables: Buffer.from(this.carrier.tables).toString("base64") };
  }

  /** The ids of the sessions that have joined. */
  get sessions(): string[] {
    return Array.from(this.#members, ({ session }) => session);
  }

  /** Takes other ids and names. The destination and the bit rate must be the same. */
  rename(options: MultiplexOptions): void {
    this.#options = options;
    this.#announce();
  }

  /** Its sessions are about to be stopped. The tables stay as they are, since another process may go on with them. */
  beginClose(): void {
    this.#isClosing = true;
    this.#resumeAlarm.cancel();
  }

  /** Assigns nobody the number or the PIDs of a programme that is still to be resumed. Returns what ends that. */
  reserve(program: Program): () => void {
    this.#reserved.add(program);
    return () => void this.#reserved.delete(program);
  }

  /** The PIDs that are reserved, and those of all programmes but one. */
  takenPids(but?: MultiplexedOutput): number[] {
    const joined = [...this.#members].flatMap(({ output, program }) => (output === but ? [] : program));
    return [...joined, ...this.#reserved].flatMap(pidsOf);
  }

  /** The options with a programme number, which is the lowest that is free unless they name one. */
  numbered(options: ProgramOptions): ProgramOptions {
    this.#checkFree(options.service?.number, fixedPidsOf(options.pids));
    let number = 1;
    const reserved = new Set(Array.from(this.#reserved, (program) => program.number));
    while (this.#memberNumbered(number) || reserved.has(number)) number++;
    return { ...options, service: { ...options.service, number: options.service?.number ?? number } };
  }

  lastPmtOn(pid: number): string | undefined {
    return this.#leftPmts.get(pid);
  }

  /** Books a programme, which the tables list from when its output starts. */
  join(session: string, program: Program, own: Rates, padSlack: number): MultiplexedOutput {
    this.#checkFree(program.number, pidsOf(program));
    const rates = withOverhead(own);
    const all = [...this.#members, { program, rates }];
    const name = JSON.stringify(this.name);
    if (all.length > MOST_PROGRAMS) {
      throw new SlicecastError(
        "no-capacity",
        `The multiplex ${name} has ${MOST_PROGRAMS} programmes, which is the most.`,
      );
    }
    this.#checkRoom(all);
    const output = new MultiplexedOutput(this.carrier.output, this.#parts, padSlack, {
      destination: this.target.destination,
      takenPids: () => this.takenPids(output),
      ownPids: () => pidsOf(member.program),
      update: (changed) => {
        member.program = changed;
        this.#announce();
      },
      rebook: (changed) => {
        const next = { ...member, rates: withOverhead(changed) };
        this.#checkRoom(Array.from(this.#members, (one) => (one === member ? next : one)));
        member.rates = next.rates;
        this.#announce();
      },
      onStart: () => this.#announce(),
      leave: (tables) => {
        this.#members.delete(member);
        if (tables && output.hasStarted) this.#leftPmts.set(member.program.pmtPid, tables);
        this.#announce();
      },
    });
    const member: Member = { session, rates, output, program };
    this.#members.add(member);
    return output;
  }

  toJSON(): MultiplexInfo {
    const { output } = this.carrier;
    output.poll();
    const programs = [...this.#members].map(({ session, program }) => ({
      session,
      name: program.options.service?.name,
      ...describeProgram(program),
    }));
    return {
      name: this.name,
      ...this.#settings,
      bookedBitrate: Math.round(this.#neededFor([...this.#members])),
      sentBytes: output.sentBytes,
      programs: programs.sort((a, b) => a.number - b.number),
      trouble: output.trouble,
    };
  }

  get #settings() {
    const { transportStreamId = 1, networkId = DEFAULT_NETWORK_ID, networkName = this.name } = this.#options;
    return { ...this.#options, transportStreamId, networkId, networkName };
  }

  #memberNumbered(number: number | undefined): Member | undefined {
    return [...this.#members].find(({ program }) => program.number === number);
  }

  #checkFree(number: number | undefined, pids: readonly number[]): void {
    const taken = new Set([...this.#members].flatMap(({ program }) => pidsOf(program)));
    const pid = pids.find((one) => taken.has(one));
    if (pid === undefined && !this.#memberNumbered(number)) return;
    const [what, field] = pid === undefined ? [`programme ${number}`, "service.number"] : [`PID ${pid}`, "pids"];
    throw new SlicecastError(
      "multiplex-conflict",
      `The multiplex ${JSON.stringify(this.name)} has ${what} already. Choose another, or leave "${field}" out.`,
    );
  }

  /** Throws unless `all` fit in place of the present programmes. */
  #checkRoom(all: readonly Pick<Member, "program" | "rates">[]): void {
    const name = JSON.stringify(this.name);
    const [booked, needed] = [this.#neededFor([...this.#members]), this.#neededFor(all)];
    if (needed > Math.max(booked, this.#options.bitrate)) {
      throw new SlicecastError(
        "no-capacity",
        `The multiplex ${name} has ${formatBitrate(booked)} of its ${formatBitrate(this.#options.bitrate)} booked, ` +
          `and this programme needs ${formatBitrate(needed - booked)} more.`,
      );
    }
  }

  #tablesOf(programs: readonly Program[], before: Uint8Array): Buffer {
    const stream = { ...this.#settings, programs: programs.toSorted((a, b) => a.number - b.number) };
    const services = stream.programs.map(serviceOf);
    const nit = nextVersion(before, NIT_PID, (version) => [writeNit({ ...stream, version, services })]);
    return Buffer.concat([writePatOf(stream, before, NIT_PID), writeSdtOf(stream, before), nit]);
  }

  #neededFor(members: readonly Pick<Member, "program" | "rates">[]): number {
    const programs = members.map(({ program }) => program);
    const tables = this.#tablesOf(programs, this.carrier.tables);
    return neededFor(members.map(({ rates }) => rates)) + tables.length * 8 * TABLES_A_SECOND;
  }

  /** Brings the tables and the guaranteed rates in line with the programmes that are on the air. */
  #announce(): void {
    const { carrier } = this;
    const onAir = [...this.#members].filter(({ output }) => output.hasStarted);
    const programs = onAir.map(({ program }) => program);
    if (this.#awaited.every((number) => programs.some((program) => program.number === number))) this.#awaited = [];
    if (this.#awaited.length === 0 && !this.#isClosing) carrier.setTables(this.#tablesOf(programs, carrier.tables));
    const capacity = this.#options.bitrate - carrier.tables.length * 8 * TABLES_A_SECOND;
    const guarantees = guaranteesOf(
      onAir.map(({ rates }) => rates),
      capacity,
    );
    for (const [n, { output }] of onAir.entries()) output.stream.guarantee(guarantees[n] as number);
  }
}
