// From the bytes of a title, in order, to timed spans.
import { stepBetween, type Ticks } from "../../adapters/mpegts/clock.ts";
import { type Format, withPmt } from "../../adapters/mpegts/format.ts";
import type { Bytes } from "../../adapters/mpegts/framing.ts";
import { PACKET_BYTES, pidOf, SYNC_BYTE } from "../../adapters/mpegts/packet.ts";
import { stampsOf } from "../../adapters/mpegts/pes.ts";
import { parsePmt } from "../../adapters/mpegts/psi.ts";
import { SectionReader } from "../../adapters/mpegts/sections.ts";
import { SYNC_RUN } from "../../adapters/mpegts/sync.ts";
import { compacted, pmtVersionAt, type Scan, STRAIGHT, scanPackets } from "../../adapters/mpegts/timing/scan.ts";
import { Timeline } from "../../adapters/mpegts/timing/timeline.ts";
import type { Block } from "../cache/cache.ts";
import type { Break, Extent } from "./source.ts";
import { type Link, Span, Stretch, type Whence } from "./span.ts";

/** A block's scan, kept for every viewer of that block. */
interface Memo {
  readonly from: number;
  readonly to: number;
  readonly synced: boolean;
  readonly key: string;
  readonly scan: Scan;
}

const scanKeyOf = ({ stride, clock, programs: [main], cuePids }: Format): string =>
  [stride, clock.kind, clock.pid, main?.pmtPid, main?.pmt.number, ...cuePids].join();

export class Timing {
  /** Timed, in order. The reader takes them from here. */
  readonly spans: Span[] = [];
  skippedBytes = 0;
  readonly #onBreak: (met: Break) => void;
  /** When the last span ends. */
  #end: Ticks | undefined;
  #format: Format;
  #scanKey: string;
  #timeline: Timeline;
  /** Stretches that wait for the clock's next reading; of the first, `#timed` packets have theirs. */
  readonly #untimed: Stretch[] = [];
  #timed = 0;
  #packets = 0;
  #link: Link = "whole";
  #breaks = false;
  /** The end of the last block, where that was not a whole packet; or how much of the next to pass over. */
  #carry = new Uint8Array(PACKET_BYTES);
  #carried = 0;
  #carriedFrom: Extent | undefined;
  #carriedOffset = 0;
  #lastBlock = 0;
  #owed = 0;
  #synced: boolean;

  /** With `time`, the first byte starts a packet, which has that time. */
  constructor(format: Format, time: Ticks | undefined, onBreak: (met: Break) => void) {
    this.#onBreak = onBreak;
    this.#format = format;
    this.#scanKey = scanKeyOf(format);
    this.#timeline = new Timeline(0, format.ticksPerPacket, time);
    this.#synced = time !== undefined;
  }

  get format(): Format {
    return this.#format;
  }

  /** The first block that is still needed here. */
  get firstBlock(): number {
    return (this.spans[0]?.stretch ?? this.#untimed[0])?.block ?? Number.POSITIVE_INFINITY;
  }

  /** How long the packets that wait for a reading would last at the mean rate. */
  get untimedTicks(): Ticks {
    return (this.#packets - this.#timeline.packet) * this.#timeline.ticksPerPacket;
  }

  /** Takes the bytes `[from, to)` of an extent, which lie in `block`. */
  add(extent: Extent, block: Block, number: number, from: number, to: number): void {
    this.#lastBlock = number;
    const toIndex = block.at - block.offset;
    const end = to + toIndex;
    let at = this.#carried > 0 ? this.#stitch(block.chunk, from + toIndex, end) : from + toIndex + this.#owed;
    if (from === extent.from && extent.duration !== undefined && !extent.isSeamless && this.#link === "whole")
      this.#link = "gap";
    if (this.#carried === 0) {
      const input = { bytes: block.chunk, from: at, to: end, synced: this.#synced };
      const whence = { extent, offset: at - toIndex, block: number, address: block.address + at - block.at };
      at = this.#take(input, this.#scanOf(block, input), whence);
      this.#keep(block.chunk.subarray(at, end), extent, at - toIndex);
    }
    this.#owed = Math.max(0, at - end);
  }

  /** Times all that waits at the mean rate, because no reading is coming. */
  guess(): void {
    this.#guessTo(this.#packets, false);
  }

  /** The recording ends here. With `format`, what is added next is another. */
  finish(isJoined: boolean, format?: Format): void {
    if (this.#carried > 0) {
      const input = { bytes: this.#carry.slice(), from: 0, to: this.#carried, synced: this.#synced, final: true };
      this.#take(input, scanPackets(input, this.#format), this.#whenceOfCarry());
    }
    this.#guessTo(this.#packets, isJoined);
    [this.#carried, this.#owed, this.#synced] = [0, 0, false];
    if (format) {
      this.#adopt(format);
      this.#restart(format.ticksPerPacket);
    }
  }

  #adopt(format: Format): void {
    this.#format = format;
    this.#scanKey = scanKeyOf(format);
  }

  #scanOf(block: Block, input: Bytes): Scan {
    const { from, to, synced } = input;
    const memo = block.memo as Memo | undefined;
    if (memo?.from === from && memo.to === to && memo.synced === synced && memo.key === this.#scanKey) return memo.scan;
    const scan = compacted(scanPackets(input, this.#format));
    // A reader that starts inside a block scans it in a way that no other will.
    if (!memo || this.#packets > 0) block.memo = { from, to, synced, key: this.#scanKey, scan } satisfies Memo;
    return scan;
  }

  /** Takes the packets that start in the carry, as copies. Returns where the new block's own packets start. */
  #stitch(chunk: Uint8Array, from: number, to: number): number {
    const carried = this.#carried;
    const { stride } = this.#format;
    const next = from + stride - carried;
    // No more is copied than it takes to be sure of the sync.
    const lookedAt = Math.min(
      to,
      this.#synced && next >= from && chunk[next] === SYNC_BYTE ? next + 1 : from + (SYNC_RUN + 1) * stride,
    );
    const bytes = Buffer.concat([this.#carry.subarray(0, carried), chunk.subarray(from, lookedAt)]);
    const input = { bytes, from: 0, to: bytes.length, synced: this.#synced, startsBefore: carried };
    const whence = this.#whenceOfCarry();
    const rest = this.#take(input, scanPackets(input, this.#format), whence);
    this.#carried = 0;
    if (rest < carried) this.#keep(bytes.subarray(rest), whence.extent, whence.offset + rest);
    return from + rest - carried;
  }

  #keep(bytes: Uint8Array, extent: Extent, offset: number): void {
    if (bytes.length > this.#carry.length) this.#carry = new Uint8Array(bytes.length);
    this.#carry.set(bytes);
    this.#carried = bytes.length;
    this.#carriedFrom = extent;
    this.#carriedOffset = offset;
  }

  #whenceOfCarry(): Whence {
    return {
      extent: this.#carriedFrom as Extent,
      offset: this.#carriedOffset,
      block: this.#lastBlock,
      address: undefined,
    };
  }

  #take(input: Bytes, scan: Scan, whence: Whence): number {
    const firstPacket = this.#packets;
    const { stretches, marks, notable } = scan;
    const { stride } = this.#format;
    for (let n = 0; n < stretches.length; n += 2) {
      let at = stretches[n] ?? 0;
      const end = at + (stretches[n + 1] ?? 0) * stride;
      for (const special of notable) {
        if (special < at || special >= end) continue;
        const isCue = this.#format.cuePids.includes(pidOf(input.bytes, special));
        const format = isCue ? this.#format : this.#formatAfter(input.bytes, special, end);
        if (!isCue && format === this.#format) continue;
        this.#queue(input, whence, at, special);
        this.#adopt(format);
        // A cue is a stretch of its own, so that it can be patched as a copy.
        at = isCue ? special + stride : special;
        this.#queue(input, whence, special, at);
      }
      this.#queue(input, whence, at, end);
    }
    for (let n = 0; n < marks.length; n += 3)
      this.#mark(firstPacket + (marks[n] ?? 0), marks[n + 1] ?? 0, marks[n + 2] === 1);
    this.skippedBytes += scan.skipped;
    this.#synced = scan.synced;
    return scan.rest;
  }

  /** The format once the PMT that starts at `at` is in force. One that goes on past `end` is met again later. */
  #formatAfter(bytes: Uint8Array, at: number, end: number): Format {
    const format = this.#format;
    const main = format.programs[0];
    if (!main || pmtVersionAt(main.pmt.number, bytes, at) === main.pmt.version) return format;
    const reader = new SectionReader();
    for (let next = at; next < end; next += format.stride) {
      const [section] = pidOf(bytes, next) === main.pmtPid ? reader.read(bytes, next) : [];
      const pmt = section && parsePmt(section);
      if (section) return pmt?.number === main.pmt.number ? withPmt(format, pmt) : format;
    }
    return format;
  }

  #queue({ bytes, from }: Bytes, whence: Whence, at: number, end: number): void {
    if (at === end) return;
    const { stride } = this.#format;
    const count = (end - at) / stride;
    const stretch = new Stretch(bytes, at, stride, count, this.#format, whence, at - from);
    stretch.link = this.#link;
    this.#untimed.push(stretch);
    this.#link = "whole";
    this.#packets += count;
  }

  #mark(packet: number, reading: Ticks, flagged: boolean): void {
    if (this.#timeline.isBreak(this.#format.clock, reading, flagged)) {
      this.#guessTo(this.#firstOfClock(packet, reading), true, "frayed");
      this.#restart(this.#timeline.ticksPerPacket);
    }
    const from = this.#timeline.packet;
    const start = this.#timeline.reach(packet, reading);
    if (start !== undefined) this.#time(packet - from, start);
  }

  #restart(ticksPerPacket: number): void {
    this.#timeline = new Timeline(this.#timeline.packet, ticksPerPacket);
    this.#breaks = true;
  }

  /** A new recording may have frames before its first PCR. They are those whose timestamps are nearer to it. */
  #firstOfClock(last: number, reading: Ticks): number {
    const old = this.#timeline.time ?? 0;
    let packet = this.#timeline.packet - this.#timed;
    for (const stretch of this.#untimed) {
      for (let n = 0; n < stretch.count && packet < last; n++, packet++) {
        const stamps = packet > this.#timeline.packet && stampsOf(stretch.bytes, stretch.at + n * stretch.stride);
        if (stamps && Math.abs(stepBetween(reading, stamps.dts)) < Math.abs(stepBetween(old, stamps.dts)))
          return packet;
      }
    }
    return last;
  }

  #guessTo(packet: number, isJoined: boolean, link?: Link): void {
    const from = this.#timeline.packet;
    if (packet > from)
      this.#time(packet - from, this.#timeline.guess(packet, isJoined && this.#format.clock.kind === "pcr"), link);
  }

  /** Makes spans of the next `packets` untimed packets, from `start` to the timeline's time. */
  #time(packets: number, start: Ticks, forced?: Link): void {
    const ticksPerPacket = ((this.#timeline.time ?? 0) - start) / packets;
    for (let done = 0, stretch = this.#untimed[0]; stretch && done < packets; stretch = this.#untimed[0]) {
      const count = Math.min(stretch.count - this.#timed, packets - done);
      const end = start + (done + count) * ticksPerPacket;
      const link = this.#breaks ? "break" : (forced ?? stretch.link);
      if (this.#breaks && this.#end !== undefined)
        this.#onBreak({ offset: stretch.offset + this.#timed * stretch.stride, jump: stepBetween(this.#end, start) });
      const last = this.spans.at(-1);
      if (link === "whole" && last?.stretch === stretch && Math.abs(last.timeOf(last.count + count) - end) < STRAIGHT) {
        last.count += count;
        last.end = end;
      } else {
        this.spans.push(new Span(stretch, this.#timed, count, start + done * ticksPerPacket, end, link));
      }
      [this.#breaks, stretch.link] = [false, "whole"];
      this.#end = end;
      done += count;
      this.#timed = (this.#timed + count) % stretch.count;
      if (this.#timed === 0) this.#untimed.shift();
    }
  }
}
