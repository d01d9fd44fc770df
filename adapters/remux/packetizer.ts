// Cuts one PID's PES packets into transport packets.
import { PACKET_BYTES, SYNC_BYTE } from "../mpegts/packet.ts";
import { PAYLOAD_BYTES, UNIT_START } from "./packet-runs.ts";
import { PCR_BYTES, type Pes } from "./pes.ts";
import type { Workspace } from "./workspace.ts";

const HAS_PAYLOAD = 0x10;
const PCR_FLAG = 0x10;
const RANDOM_ACCESS_FLAG = 0x40;

/** Spreads PES packets over a multiple of 16 packets, so that the counter ends where it began. */
export function fillCounterCycle(all: readonly Pes[]): void {
  const missing = -all.reduce((sum, { packets }) => sum + packets, 0) & 15;
  for (let n = 0; n < missing; n++) (all[Math.floor(((n + 0.5) * all.length) / missing)] as Pes).packets++;
}

/** Plans packets at the workspace's end, where the room must have been reserved. */
export class Packetizer {
  /** Of the next packet with a payload. */
  counter: number;
  /** Where the packets are that have room for a PCR, which is written once all are placed. */
  readonly pcrs: number[] = [];
  readonly #space: Workspace;
  readonly #header: number;
  readonly #all: readonly Pes[];
  #index = 0;
  /** How much of that PES has been written. */
  #bytes = 0;
  #packets = 0;

  constructor(space: Workspace, pid: number, all: readonly Pes[], counter: number) {
    this.#space = space;
    this.#header = (SYNC_BYTE << 24) | (pid << 8);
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
    this.pcrs.push(this.#space.end);
    this.#space.addRun(0, 0, this.#header | ((this.counter - 1) & 15), PCR_FLAG);
    this.#space.end += PACKET_BYTES;
  }

  write(count: number, withPcr = false): void {
    const space = this.#space;
    for (let left = count, flags = withPcr ? PCR_FLAG : 0; left > 0; flags = 0) {
      const pes = this.#all[this.#index] as Pes;
      const isStart = this.#packets === 0;
      // On the PCR's PID, only a packet with a PCR may mark random access (2.4.3.5).
      if (isStart && pes.isKey) flags = PCR_FLAG | RANDOM_ACCESS_FLAG;
      // Each later packet of the PES must be left a byte.
      const packetsLeft = pes.packets - this.#packets;
      const spare = pes.size - this.#bytes - packetsLeft;
      const packets = flags ? 1 : Math.min(left, packetsLeft, 1 + Math.floor(spare / (PAYLOAD_BYTES - 1)));
      const size = Math.min(spare + packets, flags ? PAYLOAD_BYTES - PCR_BYTES : packets * PAYLOAD_BYTES);
      if (flags) this.pcrs.push(space.end);
      const header = this.#header | (isStart ? UNIT_START : 0) | HAS_PAYLOAD | this.counter;
      space.addRun(pes.at + this.#bytes, size, header, flags);
      space.end += packets * PACKET_BYTES;
      left -= packets;
      this.counter = (this.counter + packets) & 15;
      this.#bytes += size;
      this.#packets += packets;
      if (this.#packets < pes.packets) continue;
      this.#index++;
      this.#bytes = this.#packets = 0;
    }
  }
}
