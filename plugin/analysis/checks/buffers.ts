// Check 3.3: gives each packet its time on its programme's own clock, and passes it to a model of the decoder.
import { stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { hasPcr, isDiscontinuity, PACKET_BYTES, PAT_PID, pcrOf, pidOf } from "../../../adapters/mpegts/packet.ts";
import { LONGEST_STEP } from "../../../adapters/mpegts/timing/timeline.ts";
import type { BufferReport, ProgramReport } from "../report.ts";
import { Decoder } from "./decoder.ts";
import type { Faults } from "./faults.ts";

/** The programmes of one PCR PID. A packet's time is known only once the next PCR has come. */
interface Clock {
  last?: { pcr: Ticks; offset: number };
  flagged?: boolean;
  waiting: { decoder: Decoder; packet: Buffer; offset: number }[];
  decoders: Decoder[];
}

const MOST_WAITING = 1 << 18;

export class Buffers {
  #clocks = new Map<number, Clock>();
  readonly #routes = new Map<number, { clock: Clock; decoder: Decoder }>();
  readonly #decoders = new Map<number, Decoder>();
  readonly #faults: Faults;
  #waiting = 0;

  constructor(faults: Faults) {
    this.#faults = faults;
  }

  /** A PID that several programmes share, such as the PAT's, is timed by the first. */
  relist(programs: Iterable<ProgramReport>): void {
    const clocks = new Map<number, Clock>();
    const before = new Map(this.#routes);
    this.#routes.clear();
    for (const { pcrPid, pmtPid, streams } of programs) {
      if (pcrPid === null) continue;
      const clock = clocks.get(pcrPid) ?? { waiting: [], ...this.#clocks.get(pcrPid), decoders: [] };
      clocks.set(pcrPid, clock);
      const tables = [PAT_PID, pmtPid].map((pid) => ({ pid, kind: "table" as const, codec: "" }));
      for (const { pid, kind, codec } of [...tables, ...streams]) {
        if (this.#routes.has(pid) || (kind !== "video" && kind !== "audio" && kind !== "table")) continue;
        const known = this.#decoders.get(pid);
        const raise = (detail: string, offset: number) => this.#faults.raise({ check: "3.3", pid, offset, detail });
        const decoder = known?.codec === codec ? known : new Decoder(pid, kind, codec, raise);
        if (before.get(pid)?.clock.waiting !== clock.waiting) decoder.reset();
        this.#decoders.set(pid, decoder);
        this.#routes.set(pid, { clock, decoder });
        clock.decoders.push(decoder);
      }
    }
    for (const [pid, clock] of this.#clocks) if (!clocks.has(pid)) this.#release(clock);
    this.#clocks = clocks;
  }

  read(bytes: Uint8Array, at: number, offset: number): void {
    const pid = pidOf(bytes, at);
    const own = this.#clocks.get(pid);
    if (own && isDiscontinuity(bytes, at)) own.flagged = true;
    if (own && hasPcr(bytes, at)) this.#readPcr(own, pcrOf(bytes, at), offset);
    const route = this.#routes.get(pid);
    if (!route?.clock.last) return;
    route.clock.waiting.push({
      decoder: route.decoder,
      packet: Buffer.from(bytes.subarray(at, at + PACKET_BYTES)),
      offset,
    });
    if (++this.#waiting > MOST_WAITING) for (const clock of this.#clocks.values()) this.#restart(clock);
  }

  /** The PIDs of which something could be measured. */
  report(): BufferReport[] {
    return [...this.#decoders.values()]
      .map(({ report }) => report)
      .filter(({ transportBytes, leastLeadMs }) => transportBytes !== null || leastLeadMs !== null)
      .sort((a, b) => a.pid - b.pid);
  }

  #readPcr(clock: Clock, pcr: Ticks, offset: number): void {
    const { last, flagged } = clock;
    const step = last && !flagged ? stepBetween(last.pcr, pcr) : -1;
    clock.flagged = false;
    // Equal PCRs share the next interval.
    if (step === 0) return;
    if (!last || step < 0 || step > LONGEST_STEP) {
      this.#restart(clock);
      clock.last = { pcr, offset };
      return;
    }
    const perByte = step / (offset - last.offset);
    for (const { decoder, packet, offset } of this.#release(clock)) {
      if (!clock.decoders.includes(decoder)) continue;
      const from = last.pcr + (offset - last.offset) * perByte;
      decoder.take(packet, from, from + PACKET_BYTES * perByte, offset);
    }
    clock.last = { pcr: last.pcr + step, offset };
  }

  #release(clock: Clock): Clock["waiting"] {
    this.#waiting -= clock.waiting.length;
    return clock.waiting.splice(0);
  }

  #restart(clock: Clock): void {
    this.#release(clock);
    clock.last = undefined;
    for (const decoder of clock.decoders) decoder.reset();
  }
}
