// The PIDs and tables of a session's output, which stay those of its first item.

import { type Ticks, wrapped } from "../../../adapters/mpegts/clock.ts";
import { codecOf } from "../../../adapters/mpegts/codecs.ts";
import type { Format, Program } from "../../../adapters/mpegts/format.ts";
import { NULL_PID, PAT_PID } from "../../../adapters/mpegts/packet.ts";
import { type ElementaryStream, type Pat, type Pmt, writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sectionPackets } from "../../../adapters/mpegts/sections.ts";
import type { Patch } from "../../../addon/addon.ts";

/** How one format's packets reach the output. */
export interface Routing extends Pick<Patch, "pids" | "tables" | "pcrPid" | "hasOtherClocks"> {
  /** The source's PAT and PMT are left out, and `tables` repeated in their place. */
  readonly replacesTables: boolean;
}

/** Written out, since objects that are spread from others get shapes of their own, which slows all that reads them. */
export const patchOf = (
  { pids, tables, pcrPid, hasOtherClocks }: Omit<Routing, "replacesTables">,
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
  tables,
});

const tablesOf = (pat: Pat | undefined, programs: readonly Program[]): Buffer =>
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
  const tables = ownTables.get(format) ?? tablesOf(format.pat, format.programs);
  ownTables.set(format, tables);
  return tables;
}

const tablePidsOf = ({ programs }: Format): [number, number][] =>
  programs.length > 0 ? [PAT_PID, ...programs.map(({ pmtPid }) => pmtPid)].map((pid) => [pid, NULL_PID]) : [];

const codecsOf = (pmt: Pmt): string =>
  pmt.streams
    .map((stream) => `${stream.pid} ${stream.type} ${codecOf(stream, pmt).name}`)
    .sort()
    .join();

/** The PIDs below this are the standards' own. */
const FIRST_FREE_PID = 0x20;

interface Output {
  readonly pat: Pat;
  readonly pmtPid: number;
  /** Every PID that an item has had so far, with what it carried. */
  readonly places: { readonly pid: number; readonly use: string }[];
  pmt: Pmt;
  isMapped: boolean;
}

function useOf(stream: ElementaryStream, pmt: Pmt): string {
  const { kind, name } = codecOf(stream, pmt);
  return kind === "data" ? name : kind;
}

/** Gives each stream the next PID that has carried its kind. One that has none gets a new PID, its own if that is free. */
function placeStreams(pmt: Pmt, output: Output): Map<ElementaryStream, number> {
  const free = [...output.places];
  const isTaken = (pid: number): boolean =>
    pid < FIRST_FREE_PID ||
    pid === output.pmtPid ||
    pid === output.pmt.pcrPid ||
    output.places.some((place) => place.pid === pid);
  const placeFor = (stream: ElementaryStream): number => {
    const use = useOf(stream, pmt);
    const index = free.findIndex((place) => place.use === use);
    if (index >= 0) return free.splice(index, 1)[0]?.pid ?? NULL_PID;
    let { pid } = stream;
    while (pid < NULL_PID && isTaken(pid)) pid++;
    if (pid < NULL_PID) output.places.push({ pid, use });
    return pid;
  };
  return new Map(pmt.streams.map((stream) => [stream, placeFor(stream)]));
}

export class PidMap {
  /** The first item's tables, and the PMT that the output has now. */
  #output: Output | undefined;

  /**
   * `isOther`: this is another recording than the last, and not a new PMT in the same one.
   * `repeats`: the output must repeat its tables and have PCRs, whatever the source does.
   */
  route(format: Format, isOther: boolean, repeats: boolean): Routing {
    const { pat, programs, clock, lead } = format;
    const [main] = programs;
    const output = this.#output;
    if (output && main && !format.isMultiplex && (isOther || output.isMapped))
      return this.#map(format, main, output, repeats);

    const listed = main?.pmt.pcrPid ?? NULL_PID;
    const added = listed === NULL_PID && repeats ? (lead?.pid ?? NULL_PID) : listed;
    const pcrPid = clock.kind === "pcr" ? clock.pid : clock.kind === "dts" ? added : NULL_PID;
    const namesClock = !main || !repeats || pcrPid === listed || pcrPid === NULL_PID || format.isMultiplex;
    const base = main && (namesClock ? main : { ...main, pmt: { ...main.pmt, pcrPid } });
    const places = base?.pmt.streams.map((stream) => ({ pid: stream.pid, use: useOf(stream, base.pmt) })) ?? [];
    this.#output =
      pat && base && !format.isMultiplex
        ? { pat, pmtPid: base.pmtPid, places, pmt: base.pmt, isMapped: false }
        : undefined;
    const tables = namesClock || !base ? ownTablesOf(format) : tablesOf(pat, [base]);
    return {
      pids: Uint16Array.from(repeats ? tablePidsOf(format).flat() : []),
      tables,
      pcrPid,
      hasOtherClocks: true,
      replacesTables: repeats,
    };
  }

  #map(format: Format, { pmt }: Program, output: Output, repeats: boolean): Routing {
    const { pmtPid, places } = output;
    const matches = placeStreams(pmt, output);
    const streams = [...matches].filter(([, pid]) => pid !== NULL_PID).map(([stream, pid]) => ({ ...stream, pid }));
    const next = { ...output.pmt, descriptors: pmt.descriptors, streams, version: (output.pmt.version + 1) & 31 };
    if (codecsOf(next) !== codecsOf(output.pmt)) output.pmt = next;
    const tables = tablesOf(output.pat, [{ pmtPid, pmt: output.pmt }]);
    const { pcrPid } = output.pmt;
    const isSame = tables.equals(ownTablesOf(format)) && [...matches].every(([stream, pid]) => stream.pid === pid);
    output.isMapped = !isSame;
    if (isSame && !repeats)
      return { pids: new Uint16Array(0), tables, pcrPid, hasOtherClocks: true, replacesTables: false };

    // Later pairs overrule earlier ones. Whatever else the source has on one of the output's PIDs is left out.
    const pids = new Map<number, number>([
      ...[pmtPid, pcrPid, pmt.pcrPid, ...places.map(({ pid }) => pid)].map((pid) => [pid, NULL_PID] as const),
      ...tablePidsOf(format),
      ...[...matches].map(([stream, pid]) => [stream.pid, pid] as const),
    ]);
    return { pids: Uint16Array.from([...pids].flat()), tables, pcrPid, hasOtherClocks: false, replacesTables: true };
  }
}
