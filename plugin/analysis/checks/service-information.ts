// DVB's tables about this multiplex: what they name, and checks 3.1, 3.5 and 3.8.
import { readNetworkName, readServiceNames } from "../../../adapters/dvb/names.ts";
import { u8 } from "../../../adapters/mpegts/packet.ts";
import type { StreamTime } from "../time/stream-time.ts";
import { type Faults, Repetition } from "./faults.ts";

const STUFFING_TABLE = 0x72;
/** By PID: the table that must recur, and the others that may share its PID (TR 101 290, 5.2.3). */
const RULES = new Map([
  [0x10, { check: "3.1" as const, what: "NIT", limit: 10, table: 0x40, others: [0x41, STUFFING_TABLE] }],
  [0x11, { check: "3.5" as const, what: "SDT", limit: 2, table: 0x42, others: [0x46, 0x4a, STUFFING_TABLE] }],
  [0x14, { check: "3.8" as const, what: "TDT", limit: 30, table: 0x70, others: [0x73, STUFFING_TABLE] }],
]);

export class ServiceInformation {
  networkName: string | null = null;
  readonly services = new Map<number, { name: string; provider: string }>();
  /** Only DVB has these tables, so each is due only in a stream that has its PID. */
  readonly #repetitions = new Map<number, Repetition>();
  readonly #latest = new Map<number, Buffer>();
  readonly #faults: Faults | undefined;
  readonly #time: StreamTime;

  /** Without `faults` it only reads the names. */
  constructor(time: StreamTime, faults: Faults | undefined) {
    this.#time = time;
    this.#faults = faults;
  }

  /** Takes a sound section of any PID. */
  take(pid: number, section: Buffer, offset: number): void {
    const rule = RULES.get(pid);
    const table = u8(section, 0);
    if (!rule) return;
    if (table === rule.table && !this.#latest.get(pid)?.equals(section)) {
      this.#latest.set(pid, section);
      if (rule.what === "NIT") this.networkName = readNetworkName(section) ?? this.networkName;
      if (rule.what === "SDT")
        for (const { number, ...names } of readServiceNames(section)) this.services.set(number, names);
    }
    if (!this.#faults) return;
    const repetition = this.#repetitions.get(pid) ?? new Repetition(this.#faults, { ...rule, pid });
    this.#repetitions.set(pid, repetition);
    this.#time.when(offset, table === rule.table ? repetition.see : repetition.expect);
    if (table === rule.table || rule.others.includes(table)) return;
    const detail = `table id 0x${table.toString(16)} on the PID of the ${rule.what}`;
    this.#faults.raise({ check: rule.check, pid, offset, detail });
  }

  checkRepetition(): void {
    for (const repetition of this.#repetitions.values()) repetition.expect(this.#time.now, this.#time.offset);
  }
}
