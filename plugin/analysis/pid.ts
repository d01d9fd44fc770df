// What is known of one PID, and the continuity rule.
import type { Ticks } from "../../adapters/mpegts/clock.ts";
import { counterOf, hasPayload, isDiscontinuity, PACKET_BYTES, u16 } from "../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Repetition } from "./faults.ts";
import type { PcrTrack } from "./pcr.ts";
import type { PidReport } from "./report.ts";
import { Witness } from "./timekeeper.ts";

export type Continuity = "continues" | "duplicate" | { readonly lost: number; readonly detail: string };

export class Pid {
  packets = 0;
  scrambledPackets = 0;
  lostPackets = 0;
  /** Of its last packet. */
  offset = 0;
  kind: PidReport["kind"] = "unlisted";
  name = "";
  firstScrambled: { offset: number; time: Seconds | null } | undefined;
  pcrs: PcrTrack | undefined;
  dts: Ticks | undefined;
  /** While a PMT lists it as audio or video: its packets (1.6) and its PTSs (2.5) must keep coming. */
  due: { readonly packet: Repetition; readonly pts: Repetition; seen: number } | undefined;
  readonly pcrWitness = new Witness("pcr");
  readonly dtsWitness = new Witness("dts");
  readonly pid: number;
  #counter = -1;
  #repeats = 0;
  /** The end of the last payload. It tells a true duplicate from another packet with the same counter. */
  #tail = 0;

  constructor(pid: number) {
    this.pid = pid;
  }

  /** Whether a packet is the one that the counter expects. */
  expects(bytes: Uint8Array, at: number): boolean {
    // A packet without payload does not advance the counter (ISO 13818-1, 2.4.3.3).
    return counterOf(bytes, at) === ((this.#counter + (hasPayload(bytes, at) ? 1 : 0)) & 15);
  }

  follow(bytes: Uint8Array, at: number): Continuity {
    const tail = (u16(bytes, at + PACKET_BYTES - 4) << 14) ^ u16(bytes, at + PACKET_BYTES - 2);
    const result = this.expects(bytes, at) ? "continues" : this.#explain(bytes, at, tail);
    this.#counter = counterOf(bytes, at);
    if (result === "continues") this.#repeats = 0;
    if (hasPayload(bytes, at)) this.#tail = tail;
    return result;
  }

  #explain(bytes: Uint8Array, at: number, tail: number): Continuity {
    if (this.#counter < 0 || isDiscontinuity(bytes, at)) return "continues";
    const counter = counterOf(bytes, at);
    if (counter === this.#counter) {
      // Fifteen lost packets and a muxer that failed to count look alike, so none is counted as lost.
      if (tail !== this.#tail) return { lost: 0, detail: `the counter stays at ${counter}, with another payload` };
      return ++this.#repeats === 1 ? "duplicate" : { lost: 0, detail: "a packet came more than twice" };
    }
    const expected = (this.#counter + (hasPayload(bytes, at) ? 1 : 0)) & 15;
    return { lost: (counter - expected) & 15, detail: `the counter is ${counter}, not ${expected}` };
  }
}
