// Cuts one PID's PES packets into transport packets.
import { PACKET_BYTES, SYNC_BYTE } from "../mpegts/packet.ts";
import { PAYLOAD_BYTES, PCR_BYTES, type Pes } from "./pes.ts";
import type { Workspace } from "./workspace.ts";

const HAS_PAYLOAD = 0x10;
const HAS_ADAPTATION = 0x20;
const PCR_FLAG = 0x10;
const RANDOM_ACCESS_FLAG = 0x40;

/** Spreads PES packets over a multiple of 16 packets, so that the counter ends where it began. */
export function fillCounterCycle(all: readonly Pes[]): void {
  const missing = -all.reduce((sum, { packets }) => sum + packets, 0) & 15;
  for (let n = 0; n < missing; n++) (all[Math.floor(((n + 0.5) * all.length) / missing)] as Pes).packets++;
}

/** Writes at the workspace's end, where the room must have been reserved. */
export class Packetizer {
  /** Of the next packet with a payload. */
  counter: number;
  /** Where the packets are that have room for a PCR, which is written once all are placed. */
  readonly pcrs: number[] = [];
  readonly #space: Workspace;
  readonly #pid: number;
  readonly #all: readonly Pes[];
  #index = 0;
  /** How much of that PES has been written. */
  #bytes = 0;
  #packets = 0;

  constructor(space: Workspace, pid: number, all: readonly Pes[], counter: number) {
    this.#space = space;
    this.#pid = pid;
    this.#all = all;
    this.counter = counter;
  }

  /** Whether the next packet can take a PCR without its PES needing one packet more. */
  get hasRoomForPcr(): boolean {
    const pes = this.#all[this.#index];
    return pes !== undefined && (pes.packets - this.#packets) * PAYLOAD_BYTES - (pes.size - this.#bytes) >= PCR_BYTES;
  }

  /** A packet without payload does not advance the counter (ISO 13818-1, 2.4.3.3). */
  writePcrAlone(): void {
    this.#writeHeader(0, (this.counter - 1) & 15, 0, PCR_FLAG);
  }

  write(count: number, withPcr = false): void {
    const space = this.#space;
    for (let left = count, flags = withPcr ? PCR_FLAG : 0; left > 0; left--, flags = 0) {
      const pes = this.#all[this.#index] as Pes;
      const isStart = this.#packets === 0;
      // On the PCR's PID, only a packet with a PCR may mark random access (2.4.3.5).
      if (isStart && pes.isKey) flags = PCR_FLAG | RANDOM_ACCESS_FLAG;
      // Each later packet of the PES must be left a byte.
      const spare = pes.size - this.#bytes - (pes.packets - ++this.#packets);
      const size = Math.min(spare, flags ? PAYLOAD_BYTES - PCR_BYTES : PAYLOAD_BYTES);
      this.#writeHeader(isStart ? 0x40 : 0, HAS_PAYLOAD | this.counter, size, flags);
      space.bytes.copyWithin(space.end - size, pes.at + this.#bytes, pes.at + this.#bytes + size);
      this.counter = (this.counter + 1) & 15;
      this.#bytes += size;
      if (this.#packets < pes.packets) continue;
      this.#index++;
      this.#bytes = this.#packets = 0;
    }
  }

  #writeHeader(unitStart: number, control: number, payloadBytes: number, flags: number): void {
    const { bytes, end: at } = this.#space;
    const adaptationBytes = PAYLOAD_BYTES - payloadBytes;
    bytes[at] = SYNC_BYTE;
    bytes[at + 1] = unitStart | (this.#pid >> 8);
    bytes[at + 2] = this.#pid;
    bytes[at + 3] = adaptationBytes > 0 ? control | HAS_ADAPTATION : control;
    if (adaptationBytes > 0) {
      bytes[at + 4] = adaptationBytes - 1;
      bytes[at + 5] = flags;
      for (let n = at + 6; n < at + 4 + adaptationBytes; n++) bytes[n] = 0xff;
      if (flags) this.pcrs.push(at);
    }
    this.#space.end = at + PACKET_BYTES;
  }
}
