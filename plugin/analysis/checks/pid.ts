// What is known of one PID, and the continuity rule.
import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import {
  counterOf,
  hasPayload,
  isDiscontinuity,
  NULL_PID,
  PACKET_BYTES,
  SYNC_BYTE,
} from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { PidReport } from "../report.ts";
import { ClockSource } from "../time/clock-selector.ts";
import type { Repetition } from "./faults.ts";
import type { PcrTrack } from "./pcr.ts";

export type Continuity = "continues" | "duplicate" | { readonly lost: number; readonly detail: string };

/** The end of a payload tells a true duplicate from another packet with the same counter. */
const tailOf = (view: DataView, at: number): number => view.getInt32(at + PACKET_BYTES - 4) >> 1;

/** In a packet's first four bytes: the priority, the PID and the scrambling, which last from packet to packet. */
const LASTING_BITS = 0x3fffc0;
const SYNC_AND_PAYLOAD = (SYNC_BYTE << 24) | 0x10;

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
  /** Of its last PES. */
  pesOffset = Infinity;
  dts: Ticks = 0;
  /** While a PMT lists it as audio or video: its packets (1.6) and its PTSs (2.5) must keep coming. */
  due: { readonly packet: Repetition; readonly pts: Repetition; seen: number } | undefined;
  /** While a PMT names it as its PCR PID: since when. */
  clockSince: Seconds | undefined;
  /** A PMT has listed it, and none does now. */
  isDropped = false;
  readonly dtsClock = new ClockSource("dts");
  readonly pid: number;
  #counter = -1;
  #repeats = 0;
  #tail = 0;

  constructor(pid: number) {
    this.pid = pid;
  }

  /** A PID that the tables have dropped may come back with another programme's counter and clock. */
  relist(): void {
    this.isDropped = false;
    this.#counter = -1;
    this.pcrs?.forget();
  }

  /** Whether a packet is the one that the counter expects. */
  expects(bytes: Uint8Array, at: number): boolean {
    // A packet without payload does not advance the counter (ISO 13818-1, 2.4.3.3).
    return counterOf(bytes, at) === ((this.#counter + (hasPayload(bytes, at) ? 1 : 0)) & 15);
  }

  /**
   * Takes the packets after the one at `from`, which has been read, while they only carry more of its payload with the
   * right counter. Nearly all packets are such, so this loop sets the analyser's speed. Returns how many it took.
   */
  skim(view: DataView, from: number, stride: number): number {
    const first = view.getInt32(from);
    const plain = (first & LASTING_BITS) | SYNC_AND_PAYLOAD;
    // The counter of null packets means nothing.
    const mask = this.pid === NULL_PID ? ~15 : ~0;
    const last = view.byteLength - PACKET_BYTES;
    let count = 0;
    for (let at = from + stride; at <= last; at += stride, count++) {
      if (((view.getInt32(at) ^ (plain | ((first + count + 1) & 15))) & mask) !== 0) break;
    }
    if (count === 0) return 0;
    this.#counter = (first + count) & 15;
    this.#repeats = 0;
    this.#tail = tailOf(view, from + count * stride);
    this.packets += count;
    if ((first & 0xc0) !== 0 && this.pid !== NULL_PID) this.scrambledPackets += count;
    this.offset += count * stride;
    return count;
  }

  follow(bytes: Uint8Array, view: DataView, at: number): Continuity {
    const tail = tailOf(view, at);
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
