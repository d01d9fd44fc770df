// Cuts one PID's PES packets into transport packets.
import { SYNC_BYTE } from "../mpegts/packet.ts";
import { FLAGS_AND_PCR_BYTES, PAYLOAD_BYTES, type PacketPlanner, UNIT_START } from "./packet-plan.ts";
import { PCR_BYTES, type Pes } from "./pes.ts";

const HAS_PAYLOAD = 0x10;
const PCR_FLAG = 0x10;
const RANDOM_ACCESS_FLAG = 0x40;

/** Spreads PES packets over a multiple of 16 packets, so that the counter ends where it began. */
export function fillCounterCycle(all: readonly Pes[]): void {
  const missing = -all.reduce((sum, { packets }) => sum + packets, 0) & 15;
  for (let n = 0; n < missing; n++) (all[Math.floor(((n + 0.5) * all.length) / missing)] as Pes).packets++;
}

export class Packetizer {
  /** Of the next packet with a payload. */
  counter: number;
  /** In pairs: a packet with a PCR, and where the plan has its flags. PCRs are written once all packets are placed. */
  readonly pcrs: number[] = [];
  readonly #plan: PacketPlanner;
  readonly #header: number;
  readonly #all: readonly Pes[];
  #index = 0;
  /** How much of that PES has been written. */
  #bytes = 0;
  #packets = 0;

  constructor(plan: PacketPlanner, pid: number, all: readonly Pes[], counter: number) {
    this.#plan = plan;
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
    this.#plan.addRun(0, 0, this.#header | ((this.counter - 1) & 15), this.#addFlags(PCR_FLAG));
  }

  write(count: number, withPcr = false): void {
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
      const header = this.#header | (isStart ? UNIT_START : 0) | HAS_PAYLOAD | this.counter;
      this.#plan.addRun(pes.at + this.#bytes, size, header, flags ? this.#addFlags(flags) : -1);
      left -= packets;
      this.counter = (this.counter + packets) & 15;
      this.#bytes += size;
      this.#packets += packets;
      if (this.#packets < pes.packets) continue;
      this.#index++;
      this.#bytes = this.#packets = 0;
    }
  }

  #addFlags(flags: number): number {
    const { own, packets } = this.#plan;
    const at = own.end;
    own.reserve(FLAGS_AND_PCR_BYTES);
    own.bytes[at] = flags;
    own.end += FLAGS_AND_PCR_BYTES;
    this.pcrs.push(packets, at);
    return at;
  }
}
