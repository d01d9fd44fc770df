// Moves the splice times of SCTE-35 sections with their stream, through `pts_adjustment`.
import { STAMP, type Ticks, wrapped } from "./clock.ts";
import { isScrambled, PACKET_BYTES, payloadAt, startsUnit, u8 } from "./packet.ts";
import { crc32, sectionBytes } from "./sections.ts";

const SPLICE_TABLE = 0xfc;
/** The field's 33 bits end five bytes after this one of the section. */
const ADJUSTMENT_AT = 4;
const ADJUSTMENT_BYTES = 5;
const CRC_BYTES = 4;

/** Patches the packets of one PID, in order. A section starts a packet, and may go on through several. */
export class CueShifter {
  /** What the rest of the open section is XORed with. */
  #changes: Uint8Array = new Uint8Array(0);

  /** A changed copy of the packet. */
  shift(bytes: Uint8Array, at: number, offset: Ticks): Buffer {
    const packet = Buffer.from(bytes.subarray(at, at + PACKET_BYTES));
    let from = payloadAt(packet, 0);
    if (startsUnit(packet, 0)) {
      from += 1 + u8(packet, from);
      this.#changes = changesFor(packet, from, offset);
    }
    const room = Math.max(0, PACKET_BYTES - from);
    this.#changes.subarray(0, room).forEach((change, n) => {
      packet[from + n] = u8(packet, from + n) ^ change;
    });
    this.#changes = this.#changes.subarray(room);
    return packet;
  }
}

/** A CRC is linear, so its change follows from the field's change and the section's length alone. */
function changesFor(packet: Buffer, section: number, offset: Ticks): Uint8Array {
  const fieldEnd = ADJUSTMENT_AT + ADJUSTMENT_BYTES;
  const length = sectionBytes(packet, section);
  const isCue = u8(packet, section) === SPLICE_TABLE && length >= fieldEnd + CRC_BYTES && !isScrambled(packet, 0);
  if (!isCue || section + fieldEnd > PACKET_BYTES) return new Uint8Array(0);
  const adjustment = packet.readUIntBE(section + ADJUSTMENT_AT, ADJUSTMENT_BYTES) % 2 ** 33;
  const shifted = Math.floor(wrapped(adjustment * STAMP + offset) / STAMP);
  const changes = Buffer.alloc(length);
  const unchanged = crc32(changes.subarray(0, -CRC_BYTES));
  changes.writeUIntBE(Number(BigInt(adjustment) ^ BigInt(shifted)), ADJUSTMENT_AT, ADJUSTMENT_BYTES);
  changes.writeInt32BE(crc32(changes.subarray(0, -CRC_BYTES)) ^ unchanged, length - CRC_BYTES);
  return changes;
}
