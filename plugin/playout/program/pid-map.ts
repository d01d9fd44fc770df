// How each item's packets reach the output: as they are, or mapped onto the session's programme.
import { z } from "zod";
import { type Ticks, wrapped } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { NULL_PID, PAT_PID } from "../../../adapters/mpegts/packet.ts";
import { listsSeveral, type Pmt, writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sectionPackets } from "../../../adapters/mpegts/sections.ts";
import type { Patch } from "../../../addon/addon.ts";
import { extendProgram, type Program, planProgram, programSchema, withAudio } from "./program.ts";
import { type Mapping, writeProgramTables, writeTables } from "./tables.ts";
import { ecmPidsOf, matchTracks, selectTracks } from "./tracks.ts";

/** How one format's packets reach the output. */
export interface Routing
  extends Pick<Patch, "pids" | "dropsUnlisted" | "keepsRate" | "tables" | "pcrPid" | "hasOtherClocks"> {
  /** The source's PAT and PMT are left out, and `tables` repeated in their place. */
  readonly replacesTables: boolean;
}

/** What another process needs to go on with the same PIDs and table versions. `tables` are their packets, in base64. */
export const programStateSchema = z.object({ program: programSchema, tables: z.base64() });
export type ProgramState = z.output<typeof programStateSchema>;

/** A programme's place in a multiplex, which writes the PAT and the SDT itself. */
export interface ProgramSlot {
  /** The PIDs of the other programmes. */
  takenPids(): number[];
  /** Called with the programme whenever it has other PIDs. */
  update(program: Program): void;
}

/** Written out, since objects that are spread from others get shapes of their own, which slows all that reads them. */
export const patchOf = (
  { pids, dropsUnlisted, keepsRate, tables, pcrPid, hasOtherClocks }: Omit<Routing, "replacesTables">,
  rewrites: boolean,
  offset: Ticks,
  clock: Ticks,
): Patch => ({
  rewrites,
  offset: wrapped(offset),
  clock: wrapped(clock),
  pcrPid,
  hasOtherClocks,
  pids,
  dropsUnlisted,
  keepsRate,
  tables,
});

const NO_TABLES = new Uint8Array(0);

const tablesOf = ({ pat, programs }: Pick<Format, "pat" | "programs">): Buffer =>
  Buffer.concat(
    pat && programs.length > 0
      ? [
          sectionPackets(PAT_PID, writePat(pat)),
          ...programs.map(({ pmtPid, pmt }) => sectionPackets(pmtPid, writePmt(pmt))),
        ]
      : [],
  );

const ownTables = new WeakMap<Format, Buffer>();

function ownTablesOf(format: Format): Buffer {
  const tables = ownTables.get(format) ?? tablesOf(format);
  ownTables.set(format, tables);
  return tables;
}

/** The source's own PIDs and tables. Where they are repeated and name no clock, the PMT is given one. */
function unmapped(format: Format, repeats: boolean): Routing {
  const { pat, programs, clock, lead } = format;
  const [main] = programs;
  const listed = main?.pmt.pcrPid ?? NULL_PID;
  const added = listed === NULL_PID && repeats ? (lead?.pid ?? NULL_PID) : listed;
  const pcrPid = clock.kind === "pcr" ? clock.pid : clock.kind === "dts" ? added : NULL_PID;
  const namesClock = !main || !repeats || pcrPid === listed || pcrPid === NULL_PID || format.isMultiplex;
  const tablePids = main && repeats ? [PAT_PID, ...programs.map(({ pmtPid }) => pmtPid)] : [];
  return {
    pids: Uint16Array.from(tablePids.flatMap((pid) => [pid, NULL_PID])),
    dropsUnlisted: false,
    keepsRate: false,
    tables: namesClock ? ownTablesOf(format) : tablesOf({ pat, programs: [{ ...main, pmt: { ...main.pmt, pcrPid } }] }),
    pcrPid,
    hasOtherClocks: true,
    replacesTables: repeats,
  };
}

function mappingOf(program: Program, pmt: Pmt): Mapping {
  const kept = selectTracks(pmt, program.options);
  const ecmPids = ecmPidsOf(pmt, kept).slice(0, program.ecmPids.length);
  return {
    pmt,
    tracks: matchTracks(kept, program.tracks),
    ecmPids: new Map(ecmPids.map((pid, n) => [pid, program.ecmPids[n] as number])),
  };
}

/** From the source's PIDs to the programme's. Every other PID is left out. */
function pidsFor({ pcrPid }: Program, { pmt, tracks, ecmPids }: Mapping, { pat }: Format): Uint16Array {
  const pids = new Map([...Array.from(tracks, ([source, track]) => [source.pid, track.pid] as const), ...ecmPids]);
  const hasOwnPcrPid = !pmt.streams.some(({ pid }) => pid === pmt.pcrPid) && !pids.has(pmt.pcrPid);
  if (hasOwnPcrPid && pmt.pcrPid !== NULL_PID && ![...pids.values()].includes(pcrPid)) pids.set(pmt.pcrPid, pcrPid);
  // A multiplex's null packets belong to none of its programmes.
  if (!listsSeveral(pat)) pids.set(NULL_PID, NULL_PID);
  return Uint16Array.from([...pids].flat());
}

export class PidMap {
  /** Unset while the session sends its title's own PIDs and tables. */
  #program: Program | undefined;
  readonly #slot: ProgramSlot | undefined;
  readonly #isConstant: boolean;
  /** The last format that was routed, and how. */
  #last: { readonly format?: Format; readonly routing: Pick<Routing, "tables"> | Routing };

  /** `isConstant`: every item has a constant rate, which the output should keep. */
  constructor(
    state?: Partial<ProgramState>,
    { slot, isConstant = false }: { slot?: ProgramSlot; isConstant?: boolean } = {},
  ) {
    this.#isConstant = isConstant;
    this.#program = state?.program;
    this.#slot = slot;
    this.#last = { routing: { tables: state?.tables ? Buffer.from(state.tables, "base64") : NO_TABLES } };
  }

  get program(): Program | undefined {
    return this.#program;
  }

  /** `tables` are those that the output has now. */
  stateWith(tables: Uint8Array = this.#last.routing.tables): ProgramState | undefined {
    return this.#program && { program: this.#program, tables: Buffer.from(tables).toString("base64") };
  }

  /** From now on, routes keep these audio languages. `formats` are the items'. False if none has a PMT. */
  selectAudio(audio: readonly string[], formats: readonly Format[]): boolean {
    const known = this.#last.format ? [this.#last.format, ...formats] : formats;
    const program = this.#program ?? planProgram({}, known);
    if (!program) return false;
    this.#take(withAudio(program, audio, known, this.#slot?.takenPids()));
    this.#last = { routing: this.#last.routing };
    return true;
  }

  /**
   * `isOther`: this is another recording than the last, and not a new PMT in the same one.
   * `repeats`: the output must repeat its tables and have PCRs, whatever the source does.
   * `before`: the tables that go out just before this format's.
   */
  route(format: Format, isOther: boolean, repeats: boolean, before: Uint8Array = NO_TABLES): Routing {
    const last = this.#last;
    const pmt = format.programs[0]?.pmt;
    if (!this.#program && pmt && isOther && last.format && !last.format.isMultiplex && !format.isMultiplex) {
      if (!ownTablesOf(format).equals(ownTablesOf(last.format))) this.#program = planProgram({}, [last.format]);
    }
    if (!this.#program || !pmt) {
      const routing = unmapped(format, repeats);
      if (pmt) this.#last = { format, routing };
      return routing;
    }
    if (format === last.format && before === last.routing.tables && "pids" in last.routing) return last.routing;
    const program = this.#take(extendProgram(this.#program, pmt, this.#slot?.takenPids()));
    const mapping = mappingOf(program, pmt);
    const write = this.#slot ? writeProgramTables : writeTables;
    const routing = {
      pids: pidsFor(program, mapping, format),
      dropsUnlisted: true,
      keepsRate: this.#isConstant && !repeats && !listsSeveral(format.pat),
      tables: write(program, mapping, before.length > 0 ? before : last.routing.tables),
      pcrPid: program.pcrPid,
      hasOtherClocks: false,
      replacesTables: true,
    };
    this.#last = { format, routing };
    return routing;
  }

  #take(program: Program): Program {
    if (program !== this.#program) this.#slot?.update(program);
    this.#program = program;
    return program;
  }
}
