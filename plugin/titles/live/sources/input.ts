// sources/ gets a channel's bytes: from UDP or RTP, over HTTP, or from code. `failover.ts` picks one source of a list.
// This file is what they share: it cuts their bytes into whole packets, and notes when the last came.
import { framePackets } from "../../../../adapters/mpegts/framing.ts";
import { NULL_PID, PACKET_BYTES, pidOf, SYNC_BYTE } from "../../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../../adapters/time.ts";

export interface PacketSink {
  /** Takes whole packets, which are valid only during the call. */
  write(bytes: Buffer, from: number, to: number): void;
  /** What is written next does not follow what has been. */
  interrupt(): void;
}

/** Summed over a channel's sources, each while it is in use. */
export const noCounts = () => ({ lostDatagrams: 0, repairedDatagrams: 0, droppedDatagrams: 0, syncLosses: 0 });
export type Counts = ReturnType<typeof noCounts>;

export interface LiveSource {
  /** Its URL without credentials. */
  readonly shown: string;
  readonly input: Input;
  /** Why nothing comes, where that is known. */
  readonly failure?: string | undefined;
  /** Called several times a second. One that is not `wanted` may hang up. */
  tick(now: Seconds, isWanted: boolean): void;
  close(): void;
}

const NOTHING: Buffer = Buffer.alloc(0);

export class Input {
  /** Set while it is the source in use. */
  sink: PacketSink | undefined;
  counts = noCounts();
  /** Since they were last reset: whether it has had packets other than null ones, and bytes that were none. */
  hasPackets = false;
  hasJunk = false;
  #carry = NOTHING;
  #isSynced = false;

  /** Takes bytes that are cut anywhere. */
  write(bytes: Buffer, from: number, to: number): void {
    let at = from;
    if (this.#carry.length === 0) while (at + PACKET_BYTES <= to && bytes[at] === SYNC_BYTE) at += PACKET_BYTES;
    if (at < to) this.#frame(Buffer.concat([this.#carry, bytes.subarray(from, to)]));
    else if (to > from) {
      this.#isSynced = true;
      this.#emit(bytes, from, to);
    }
  }

  /** Some bytes are missing here, so a packet that has begun has no end. */
  skip(): void {
    this.#carry = NOTHING;
  }

  interrupt(): void {
    this.skip();
    this.#isSynced = false;
    this.sink?.interrupt();
  }

  #emit(bytes: Buffer, from: number, to: number): void {
    // A multiplexer that has lost its input may go on with null packets.
    for (let at = from; at < to && !this.hasPackets; at += PACKET_BYTES)
      this.hasPackets = pidOf(bytes, at) !== NULL_PID;
    this.sink?.write(bytes, from, to);
  }

  #frame(bytes: Buffer): void {
    const input = { bytes, from: 0, to: bytes.length, synced: this.#isSynced };
    const { stretches, rest, synced, skipped } = framePackets(input, PACKET_BYTES);
    if (skipped > 0 && this.#isSynced) this.counts.syncLosses++;
    this.hasJunk ||= skipped > 0;
    this.#isSynced = synced;
    this.#carry = bytes.subarray(rest);
    for (let n = 0; n < stretches.length; n += 2) {
      const at = stretches[n] ?? 0;
      this.#emit(bytes, at, at + (stretches[n + 1] ?? 0) * PACKET_BYTES);
    }
  }
}
