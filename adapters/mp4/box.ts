// Boxes (ISO 14496-12, 4.2). Nothing is read outside a box, whatever its fields say.
import { SlicecastError } from "../errors.ts";

export const LONGEST_HEADER_BYTES = 16;
/** Sample tables and fragments hold their lists in one box each, so no real box has many children. */
const MOST_CHILDREN = 1 << 16;

export const damaged = (what: string): SlicecastError =>
  new SlicecastError("invalid-media", `It is a damaged MP4: ${what}. Make the file again from its source.`);

export interface Header {
  readonly type: string;
  /** With the header. */
  readonly size: number;
  readonly headerBytes: number;
}

/** A type as it can be shown in a message. */
export const printable = (type: string): string => `"${type.replace(/[^ !#-~]/g, "?")}"`;

/** The header at `at`, of a box that has `room` bytes before its parent's end. The size may exceed that. */
export function headerAt(bytes: Buffer, at: number, room: number): Header {
  const stated = at + 8 <= bytes.length ? bytes.readUInt32BE(at) : 1;
  const headerBytes = stated === 1 ? 16 : 8;
  if (headerBytes > Math.min(room, bytes.length - at)) throw damaged("it ends inside a box's header");
  const type = bytes.toString("latin1", at + 4, at + 8);
  const size = stated === 1 ? Number(bytes.readBigUInt64BE(at + 8)) : stated || room;
  if (size < headerBytes) throw damaged(`a ${printable(type)} box states a size of ${size} bytes`);
  return { type, size, headerBytes };
}

/** A box's contents, and a cursor that reads its fields in order. */
export class Box {
  readonly type: string;
  readonly bytes: Buffer;
  /** Where its header is. */
  readonly start: number;
  readonly end: number;
  at: number;
  version = 0;
  flags = 0;

  constructor(type: string, bytes: Buffer, start: number, at: number, end: number) {
    this.type = type;
    this.bytes = bytes;
    this.start = start;
    this.at = at;
    this.end = end;
  }

  /** As the parent of a file's or a segment's boxes. */
  static around(bytes: Buffer): Box {
    return new Box("file", bytes, 0, 0, bytes.length);
  }

  /** Passes over some bytes, and returns where they are. */
  skip(count: number): number {
    if (count > this.end - this.at) throw damaged(`a ${printable(this.type)} box is shorter than its fields`);
    this.at += count;
    return this.at - count;
  }

  /** An unsigned field of up to six bytes, or of eight. */
  uint(width: number): number {
    const at = this.skip(width);
    return width === 8 ? Number(this.bytes.readBigUInt64BE(at)) : this.bytes.readUIntBE(at, width);
  }

  int(width: number): number {
    const at = this.skip(width);
    return width === 8 ? Number(this.bytes.readBigInt64BE(at)) : this.bytes.readIntBE(at, width);
  }

  /** The width of a time or an offset, which depends on the version. */
  get wide(): number {
    return this.version === 1 ? 8 : 4;
  }

  /** Reads a full box's version and flags. */
  full(): this {
    this.version = this.uint(1);
    this.flags = this.uint(3);
    return this;
  }

  /** Checks that this many entries fit in the rest of the box. */
  fitting(count: number, entryBytes: number): number {
    if (count * entryBytes <= this.end - this.at) return count;
    throw damaged(`a ${printable(this.type)} box counts ${count} entries, and has no room for them`);
  }

  rest(): Buffer {
    return this.bytes.subarray(this.at, this.end);
  }

  /** The boxes from the cursor on. QuickTime ends some lists with four zeros. */
  children(): Box[] {
    const boxes: Box[] = [];
    for (let at = this.at; at + 8 <= this.end; ) {
      const { type, size, headerBytes } = headerAt(this.bytes, at, this.end - at);
      if (size > this.end - at) throw damaged(`a ${printable(type)} box runs past the end of what holds it`);
      if (boxes.length === MOST_CHILDREN) throw damaged(`a ${printable(this.type)} box holds too many others`);
      boxes.push(new Box(type, this.bytes, at, at + headerBytes, at + size));
      at += size;
    }
    return boxes;
  }

  all(type: string): Box[] {
    return this.children().filter((box) => box.type === type);
  }

  find(type: string): Box | undefined {
    return this.children().find((box) => box.type === type);
  }

  get(type: string): Box {
    const box = this.find(type);
    if (!box) throw damaged(`a "${type}" box is missing`);
    return box;
  }
}
