// Follows the tables: what the stream says it holds, and checks 1.3, 1.5, 2.2 and 2.6.
import { codecOf } from "../../../adapters/mpegts/codecs.ts";
import {
  isScrambled,
  NULL_PID,
  PACKET_BYTES,
  PAT_PID,
  payloadAt,
  startsUnit,
  u8,
  u16,
} from "../../../adapters/mpegts/packet.ts";
import { PAT_TABLE, type Pat, PMT_TABLE, type Pmt, parsePat, parsePmt } from "../../../adapters/mpegts/psi.ts";
import { crc32, SectionReader, sectionBytes } from "../../../adapters/mpegts/sections.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Check, ProgramReport } from "../report.ts";
import type { StreamTime } from "../time/stream-time.ts";
import { type Faults, Repetition } from "./faults.ts";
import type { ServiceInformation } from "./service-information.ts";

const TABLE_INTERVAL: Seconds = 0.5;
const CAT_PID = 1;
const CAT_TABLE = 0x01;
/** The time offset table has a CRC although its header is the short kind. */
const TOT_TABLE = 0x73;
/** Cable systems put private sections, from this table id up, on the PMT's PID. */
const FIRST_PRIVATE_TABLE = 0xc0;
const MOST_PROGRAMS = 1024;
const FIXED_PIDS: Readonly<Record<number, string>> = {
  0: "PAT",
  1: "CAT",
  16: "NIT",
  17: "SDT",
  18: "EIT",
  20: "TDT",
};

function hasWords(view: DataView, at: number, words: Int32Array): boolean {
  let n = 0;
  while (n < words.length && words[n] === view.getInt32(at + 4 + 4 * n, true)) n++;
  return n === words.length;
}

export class Tables {
  hasCat = false;
  /** The programmes of the current PAT, each with its latest PMT. */
  readonly programs = new Map<number, ProgramReport>();
  readonly #patSections = new Map<number, Pat>();
  /** Each table's latest section: most are repeats, which need no parsing. */
  readonly #latest = new WeakMap<object, Buffer>();
  /** For a PID whose last packet was by itself a sound table: its words from the header to the stuffing. */
  readonly #sound = new Map<number, Int32Array>();
  readonly #readers = new Map<number, SectionReader>();
  /** By PID, and by number for the programmes whose PMTs share a PID. */
  readonly #repetitions = new Map<number, Repetition>();
  readonly #sharing = new Map<number, Repetition>();
  readonly #information: ServiceInformation;
  readonly #faults: Faults;
  readonly #time: StreamTime;
  readonly #onChange: () => void;

  constructor(faults: Faults, time: StreamTime, information: ServiceInformation, onChange: () => void) {
    this.#information = information;
    this.#faults = faults;
    this.#time = time;
    this.#onChange = onChange;
    this.#await(PAT_PID, 0);
  }

  /** The name of the table that a PID carries, if it carries one. */
  nameOf(pid: number): string | undefined {
    return pid !== PAT_PID && this.#repetitions.has(pid) ? "PMT" : FIXED_PIDS[pid];
  }

  read(pid: number, bytes: Uint8Array, view: DataView, at: number, offset: number): void {
    if (isScrambled(bytes, at)) {
      const check = this.#checkOf(pid);
      if (check) this.#faults.raise({ check, pid, offset, detail: `the ${this.nameOf(pid)} is scrambled` });
      return;
    }
    const sound = this.#sound.get(pid);
    if (sound && startsUnit(bytes, at) && hasWords(view, at, sound)) {
      this.#see(pid, offset);
      return;
    }
    this.#sound.delete(pid);
    const reader = this.#readers.get(pid) ?? new SectionReader();
    this.#readers.set(pid, reader);
    const taken = reader.read(bytes, at).map((section) => this.#take(pid, section, offset));
    const end = at + 5 + sectionBytes(bytes, at + 5);
    const isAlone =
      startsUnit(bytes, at) && payloadAt(bytes, at) === at + 4 && bytes[at + 4] === 0 && bytes[end] === 0xff;
    if (isAlone && end < at + PACKET_BYTES && taken.length === 1 && taken[0]) {
      this.#sound.set(
        pid,
        Int32Array.from({ length: (end - at) >> 2 }, (_, n) => view.getInt32(at + 4 + 4 * n, true)),
      );
    }
  }

  #see(pid: number, offset: number): void {
    const repetition = this.#repetitions.get(pid);
    if (repetition) this.#time.when(offset, repetition.see);
  }

  /** Drops a section of which a packet was lost, so that the loss is not also a CRC error. */
  interrupt(pid: number): void {
    this.#readers.delete(pid);
  }

  checkRepetition(): void {
    for (const repetition of this.#repetitions.values()) repetition.expect(this.#time.now, this.#time.offset);
    for (const repetition of this.#sharing.values()) repetition.expect(this.#time.now, this.#time.offset);
    this.#information.checkRepetition();
  }

  #checkOf(pid: number): Check | undefined {
    if (pid === PAT_PID) return "1.3";
    if (pid === CAT_PID) return "2.6";
    return this.#repetitions.has(pid) ? "1.5" : undefined;
  }

  #await(pid: number, offset: number): void {
    const [check, what] = pid === PAT_PID ? (["1.3", "PAT"] as const) : (["1.5", "PMT"] as const);
    const repetition = new Repetition(this.#faults, { check, pid, what, limit: TABLE_INTERVAL });
    this.#repetitions.set(pid, repetition);
    this.#time.when(offset, repetition.expect);
  }

  /** True if the section is sound and is the one table that belongs on its PID. */
  #take(pid: number, section: Buffer, offset: number): boolean {
    const table = u8(section, 0);
    const check = this.#checkOf(pid);
    const expected = table === (pid === PAT_PID ? PAT_TABLE : pid === CAT_PID ? CAT_TABLE : PMT_TABLE);
    const hasCrc = (check && expected) || u8(section, 1) & 0x80 || table === TOT_TABLE;
    if (hasCrc && crc32(section) !== 0) {
      this.#faults.raise({ check: "2.2", pid, offset, detail: `bad CRC in a section of the ${this.nameOf(pid)}` });
    } else if (check && expected) {
      this.#see(pid, offset);
      if (pid === PAT_PID) this.#takePat(section, offset);
      else if (pid === CAT_PID) this.hasCat = true;
      else return this.#takePmt(pid, section, offset);
      return true;
    } else if (check && !(check === "1.5" && table >= FIRST_PRIVATE_TABLE)) {
      const detail = `table id 0x${table.toString(16)} on the PID of the ${this.nameOf(pid)}`;
      this.#faults.raise({ check, pid, offset, detail });
    } else if (!check) this.#information.take(pid, section, offset);
    return false;
  }

  #isRepeat(table: object | undefined, section: Buffer): boolean {
    return table !== undefined && this.#latest.get(table)?.equals(section) === true;
  }

  #takePat(section: Buffer, offset: number): void {
    const [number, lastNumber] = [u8(section, 6), u8(section, 7)];
    const pat = this.#isRepeat(this.#patSections.get(number), section) ? undefined : parsePat(section);
    if (!pat) return;
    this.#latest.set(pat, section);
    this.#patSections.set(number, pat);
    const listed = [...this.#patSections]
      .flatMap(([n, { programs }]) => (n <= Math.max(number, lastNumber) ? programs : []))
      .filter(({ number, pmtPid }) => number !== 0 && pmtPid > CAT_PID && pmtPid !== NULL_PID)
      .slice(0, MOST_PROGRAMS);
    const before = new Map(this.programs);
    this.programs.clear();
    this.#sound.clear();
    for (const { number, pmtPid } of listed) {
      const known = before.get(number);
      this.programs.set(number, known?.pmtPid === pmtPid ? known : { number, pmtPid, pcrPid: null, streams: [] });
      if (!this.#repetitions.has(pmtPid)) this.#await(pmtPid, offset);
    }
    const awaited = new Set([PAT_PID, ...listed.map(({ pmtPid }) => pmtPid)]);
    for (const pid of this.#repetitions.keys()) if (!awaited.has(pid)) this.#repetitions.delete(pid);
    this.#awaitSharing(offset);
    this.#onChange();
  }

  /** Where programmes share a PID, one's PMT must not pass for another's. */
  #awaitSharing(offset: number): void {
    const before = new Map(this.#sharing);
    const users = new Map<number, number>();
    for (const { pmtPid } of this.programs.values()) users.set(pmtPid, (users.get(pmtPid) ?? 0) + 1);
    this.#sharing.clear();
    for (const { number, pmtPid: pid } of this.programs.values()) {
      if (users.get(pid) === 1) continue;
      const rule = { check: "1.5" as const, pid, what: `PMT of programme ${number}`, limit: TABLE_INTERVAL };
      const repetition = before.get(number) ?? new Repetition(this.#faults, rule);
      this.#sharing.set(number, repetition);
      this.#time.when(offset, repetition.expect);
    }
  }

  /** True unless the PID carries other programmes' PMTs too. */
  #takePmt(pmtPid: number, section: Buffer, offset: number): boolean {
    const known = this.programs.get(u16(section, 3));
    if (known?.pmtPid !== pmtPid) return false;
    const sharing = this.#sharing.get(known.number);
    if (sharing) this.#time.when(offset, sharing.see);
    const pmt = this.#isRepeat(known, section) ? undefined : parsePmt(section);
    if (pmt) this.#list(pmtPid, pmt, section);
    return !sharing;
  }

  #list(pmtPid: number, pmt: Pmt, section: Buffer): void {
    const streams = pmt.streams.map((stream) => {
      const { kind, name } = codecOf(stream, pmt);
      return { pid: stream.pid, type: stream.type, kind, codec: name };
    });
    const program = { number: pmt.number, pmtPid, pcrPid: pmt.pcrPid === NULL_PID ? null : pmt.pcrPid, streams };
    this.#latest.set(program, section);
    this.programs.set(pmt.number, program);
    this.#onChange();
  }
}
