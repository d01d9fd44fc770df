// From the bytes of a title, in order, to timed spans. The other files of this folder are its steps.
import { SECOND, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import type { Bytes } from "../../../adapters/mpegts/framing.ts";
import { PACKET_BITS, PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { addDamage, breaksContinuity, type Damage } from "../../../adapters/mpegts/timing/damage.ts";
import { MarkKind, type Scan, type ScanPlan, STRAIGHT, scanPackets } from "../../../adapters/mpegts/timing/scan.ts";
import { type Point, StrayFilter } from "../../../adapters/mpegts/timing/strays.ts";
import { TableFollower } from "../../../adapters/mpegts/timing/table-follower.ts";
import { LONGEST_STEP, ORDINARY_STEP, Timeline } from "../../../adapters/mpegts/timing/timeline.ts";
import type { Block } from "../../cache/cache.ts";
import type { Cursor, Extent, Source } from "../source.ts";
import { type Link, Span, Stretch, type Whence } from "../span.ts";
import { BlockFramer, type ScanTaker } from "./block-framer.ts";
import { withPcrs } from "./tail.ts";
import { Untimed } from "./untimed.ts";

/** With no reading for this long at the mean rate, none is coming. */
const CLOCK_TIMEOUT: Ticks = 2 * LONGEST_STEP;
/** The most that is copied out of blocks to wait for a reading. */
const MOST_DETACHED_PACKETS = (2 << 20) / PACKET_BYTES;
/** Tables that move the PIDs more often in one block are followed from the next. */
const MOST_RESCANS = 4;

export interface TimedSource extends Pick<Source, "noteBreak" | "noteBitrate"> {
  /** Packets may have been lost on the way, so a step of the clock that those left cannot account for is a break. */
  readonly isLossy?: boolean;
}

export class Timing implements ScanTaker {
  /** Timed, in order. The reader takes them from here. */
  readonly spans: Span[] = [];
  readonly #source: TimedSource;
  readonly #keepsPadding: boolean;
  readonly #framer: BlockFramer;
  readonly #strays: StrayFilter;
  readonly #untimed = new Untimed();
  #tables: TableFollower;
  #timeline: Timeline;
  /** When the last span ends, and the last block that any span has lain in. */
  #end: Ticks | undefined;
  #lastTimedBlock = 0;
  #packets = 0;
  #link: Link = "whole";
  #breaks = false;
  /** Each PID's last continuity counter, and faults that wait for the stretch that will show them. */
  readonly #counters = new Map<number, number>();
  #damage: Damage | undefined;
  /** What readings have timed since the source was last told a rate. */
  #measuredTicks: Ticks = 0;
  #measuredPackets = 0;

  constructor(source: TimedSource, { format, time, extent, offset }: Cursor, keepsPadding: boolean) {
    this.#source = source;
    this.#keepsPadding = keepsPadding;
    this.#framer = new BlockFramer(this, time !== undefined);
    this.#tables = new TableFollower(format);
    this.#timeline = new Timeline(0, format.ticksPerPacket, time);
    const place = offset === extent.from ? "head" : "middle";
    this.#strays = new StrayFilter(
      (point) => this.#mark(point),
      () => this.#timeline.ticksPerPacket,
      time === undefined ? place : { at: 0, reading: time, flagged: false },
    );
  }

  get plan(): ScanPlan {
    return this.#tables.plan;
  }

  get hasTimed(): boolean {
    return this.#end !== undefined;
  }

  get skippedBytes(): number {
    return this.#framer.skippedBytes;
  }

  /** The first block that is still needed here. */
  get firstBlock(): number {
    const first =
      this.spans.find(({ stretch }) => isInBlock(stretch))?.stretch ?? this.#untimed.stretches.find(isInBlock);
    return first?.block ?? Number.POSITIVE_INFINITY;
  }

  /** No block after this one is needed, here or by whoever took the spans. */
  get lastBlock(): number {
    return this.#untimed.stretches.findLast(isInBlock)?.block ?? this.#lastTimedBlock;
  }

  /** Takes the bytes `[from, to)` of an extent, which lie in `block`. */
  add(extent: Extent, block: Block, number: number, from: number, to: number): void {
    this.#framer.add(extent, block, number, from, to, () => {
      if (from !== extent.from || extent.duration === undefined || extent.isSeamless) return;
      this.#link = "gap";
      this.#counters.clear();
    });
    if (this.plan.clock.kind === "bitrate") this.#guessTo(this.#packets, false);
    else this.#waitWithin(CLOCK_TIMEOUT / this.#timeline.ticksPerPacket);
  }

  /** Lets go of the blocks in which packets wait for a reading. */
  detach(): void {
    this.#waitWithin(MOST_DETACHED_PACKETS);
    this.#untimed.detach();
  }

  /** The recording ends here. With `format`, what is added next is another. */
  finish(isJoined: boolean, format?: Format): void {
    this.#framer.finish();
    this.#strays.flush();
    this.#guessTo(this.#packets, isJoined);
    if (format) {
      this.#tables = new TableFollower(format);
      this.#counters.clear();
      this.#restart(format.ticksPerPacket);
    }
  }

  take(input: Bytes, scan: Scan, whence: Whence): void {
    this.#countDamage(input, scan);
    this.#takeScan(input, scan, whence, 0);
    // Junk has no stretch, so the packets after it show the loss.
    if (this.#damage) this.#damage.at = 0;
  }

  #countDamage({ bytes }: Bytes, { damage, counters }: Scan): void {
    if (damage) {
      const sum = this.#damage;
      this.#damage = { ...damage, syncLosses: damage.syncLosses + (sum?.syncLosses ?? 0) };
    }
    for (let n = 0; n < counters.length; n += 2) {
      const at = counters[n] ?? 0;
      const last = this.#counters.get(pidOf(bytes, at));
      if (last !== undefined && breaksContinuity(last, bytes, at))
        this.#damage = addDamage(this.#damage, "continuityErrors", at);
      this.#counters.set(pidOf(bytes, at), counters[n + 1] ?? 0);
    }
  }

  #takeScan(input: Bytes, scan: Scan, whence: Whence, rescans: number): void {
    const firstPacket = this.#packets;
    const from = this.#queueScan(input, scan, whence, rescans < MOST_RESCANS);
    const { marks } = scan;
    for (let n = 0; n < marks.length && firstPacket + (marks[n] ?? 0) < this.#packets; n += 3)
      this.#strays.push({
        at: firstPacket + (marks[n] ?? 0),
        reading: marks[n + 1] ?? 0,
        flagged: marks[n + 2] === MarkKind.flagged,
        endsLine: marks[n + 2] === MarkKind.lineEnd,
      });
    if (from === undefined) return;
    const [rest, skip] = [{ ...input, from, synced: true }, from - input.from];
    const { offset, address } = whence;
    const restWhence = {
      ...whence,
      offset: offset + skip,
      address: address === undefined ? undefined : address + skip,
    };
    this.#takeScan(rest, scanPackets(rest, this.plan), restWhence, rescans + 1);
  }

  /** Queues a scan's packets. If new tables make the rest of the scan useless, it stops at them and returns their index. */
  #queueScan(input: Bytes, { stretches, notable }: Scan, whence: Whence, mayStop: boolean): number | undefined {
    const tables = this.#tables;
    const { stride, key, cuePids } = tables.plan;
    let next = 0;
    for (let n = 0; n < stretches.length; n += 2) {
      let at = stretches[n] ?? 0;
      const end = at + (stretches[n + 1] ?? 0) * stride;
      for (let special = notable[next]; special !== undefined && special < end; special = notable[++next]) {
        const { format } = tables;
        const isCue = cuePids.includes(pidOf(input.bytes, special));
        if (!isCue && mayStop) tables.read(input.bytes, special, end);
        if (!isCue && format === tables.format && key === tables.plan.key) continue;
        this.#queue(input, whence, format, at, special);
        if (key !== tables.plan.key) return special;
        // A cue is a stretch of its own, so that it can be patched as a copy.
        at = isCue ? special + stride : special;
        this.#queue(input, whence, format, special, at);
      }
      this.#queue(input, whence, tables.format, at, end);
    }
    return undefined;
  }

  #queue({ bytes, from }: Bytes, whence: Whence, format: Format, at: number, end: number): void {
    if (at === end) return;
    const stretch = new Stretch(bytes, at, format.stride, (end - at) / format.stride, format, whence, at - from);
    stretch.link = this.#link;
    if (this.#damage && this.#damage.at < end) {
      stretch.damage = { ...this.#damage, at: stretch.offset + Math.max(0, this.#damage.at - at) };
      this.#damage = undefined;
    }
    this.#untimed.push(stretch);
    this.#link = "whole";
    this.#packets += stretch.count;
  }

  #mark({ at: packet, reading, flagged, endsLine }: Point): void {
    const isLoss = this.#source.isLossy === true && !endsLine && this.#timeline.isLoss(packet, reading);
    if (isLoss || this.#timeline.isBreak(this.plan.clock, reading, flagged)) {
      // A new recording may have frames before its first PCR.
      const { packet: from, time = 0 } = this.#timeline;
      const before = this.#untimed.countBeforeClock(packet - from, time, reading);
      // An encoder that restarts sends its new tables first, and they must not reach viewers as a change in the old stream.
      this.#guessTo(from + (this.#source.isLossy ? this.#untimed.countBeforeFormat(before) : before), true, "frayed");
      this.#restart(this.#timeline.ticksPerPacket);
    }
    const isFirst = this.#timeline.time === undefined;
    if (isFirst) this.#dropPadding(packet);
    const packets = packet - this.#timeline.packet;
    const start = this.#timeline.reach(packet, reading);
    if (start === undefined) return;
    this.#time(packets, start);
    if (!isFirst) this.#measure(packets, (this.#timeline.time ?? 0) - start);
  }

  #measure(packets: number, ticks: Ticks): void {
    this.#measuredPackets += packets;
    this.#measuredTicks += ticks;
    if (this.#measuredTicks < SECOND) return;
    this.#source.noteBitrate((this.#measuredPackets * PACKET_BITS * SECOND) / this.#measuredTicks);
    this.#measuredPackets = this.#measuredTicks = 0;
  }

  #restart(ticksPerPacket: number): void {
    this.#timeline = new Timeline(this.#timeline.packet, ticksPerPacket);
    this.#breaks = true;
  }

  /** Padding that no reading gives a time takes none. */
  #dropPadding(packet: number): void {
    const timeline = this.#timeline;
    if (this.#keepsPadding || this.plan.clock.kind === "bitrate") return;
    timeline.packet += this.#untimed.dropPadding(packet - timeline.packet, ORDINARY_STEP / timeline.ticksPerPacket);
  }

  /** Sees to it that no more than so many packets wait for a reading. */
  #waitWithin(packets: number): void {
    if (this.#untimed.count <= packets) return;
    this.#strays.flush();
    this.#dropPadding(this.#packets);
    if (this.#untimed.count > packets / 2) this.#guessTo(this.#packets, false);
  }

  /** Times the packets before `packet` at the mean rate. */
  #guessTo(packet: number, isJoined: boolean, link?: Link): void {
    this.#dropPadding(packet);
    const packets = packet - this.#timeline.packet;
    if (packets <= 0) return;
    const { kind, pid } = this.#untimed.stretches[0]?.format.clock ?? this.plan.clock;
    const isBeforeJoin = isJoined && kind === "pcr";
    const start = this.#timeline.guess(packet, isBeforeJoin);
    const needsPcrs = isBeforeJoin && !this.#keepsPadding && (this.#timeline.time ?? 0) - start > ORDINARY_STEP;
    const tail: Span[] = [];
    this.#time(packets, start, link, needsPcrs ? tail : this.spans);
    for (const span of withPcrs(tail, pid)) this.spans.push(span);
  }

  /** Makes spans of the next `packets` untimed packets, from `start` to the timeline's time. */
  #time(packets: number, start: Ticks, forced?: Link, spans = this.spans): void {
    const untimed = this.#untimed;
    const ticksPerPacket = ((this.#timeline.time ?? 0) - start) / packets;
    for (let done = 0, stretch = untimed.stretches[0]; stretch && done < packets; stretch = untimed.stretches[0]) {
      const { taken } = untimed;
      const count = Math.min(stretch.count - taken, packets - done);
      const end = start + (done + count) * ticksPerPacket;
      const link = this.#breaks ? "break" : (forced ?? stretch.link);
      if (this.#breaks && this.#end !== undefined)
        this.#source.noteBreak?.({
          offset: stretch.offset + taken * stretch.stride,
          jump: stepBetween(this.#end, start),
        });
      const last = spans.at(-1);
      if (link === "whole" && last?.stretch === stretch && Math.abs(last.timeOf(last.count + count) - end) < STRAIGHT) {
        last.count += count;
        last.end = end;
      } else {
        spans.push(new Span(stretch, taken, count, start + done * ticksPerPacket, end, link));
      }
      [this.#breaks, stretch.link] = [false, "whole"];
      this.#end = end;
      if (isInBlock(stretch)) this.#lastTimedBlock = stretch.block;
      done += count;
      untimed.take(count);
    }
  }
}

const isInBlock = ({ address }: Stretch): boolean => address !== undefined;
