// One viewer's way through a channel's window. It makes spans of the times that the channel has found.
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { nextBlockNumber, Reading } from "../reading.ts";
import type { Cursor, Extent, Frame } from "../source.ts";
import { Span, Stretch } from "../span.ts";
import type { RingBlock } from "./window/ring.ts";
import type { RowHead } from "./window/span-table.ts";
import type { Window } from "./window/window.ts";

/** A viewer with less than this is told as soon as more has come. The others come back in time by themselves. */
const RUNNING_LOW: Seconds = 1.25;
/** At the live edge a splice makes do with this much, since more would come only as the stream runs dry. */
const LEAST_SIGHT: Seconds = 0.6;

/** How one viewer sees the channel's format. */
export interface FormatView {
  format(format: Format): Format;
  frame(frame: Frame): Frame;
}

export class ChannelReading extends Reading {
  readonly spans: Span[] = [];
  readonly skippedBytes = 0;
  readonly #window: Window;
  readonly #view: FormatView;
  readonly #extent: Extent;
  readonly #start: number;
  /** The blocks that it has pinned, and their numbers. */
  readonly #blocks: RingBlock[] = [];
  readonly #numbers: number[] = [];
  #offset: number;
  /** The block that it is in, with the row there and the packets that the row's head describes. */
  #block: RingBlock | undefined;
  #row = 0;
  #stretch: Stretch | undefined;
  #head: RowHead | undefined;
  readonly #wake = (): void => this.onProgress();

  constructor(window: Window, view: FormatView, { extent, offset }: Cursor) {
    super();
    this.#window = window;
    this.#view = view;
    this.#extent = extent;
    this.#start = this.#offset = offset;
  }

  get isIdle(): boolean {
    return !this.isAtLiveEdge;
  }

  get holdsBlocks(): boolean {
    return this.#blocks.length > 0;
  }

  advance(wanted: Seconds, inHand: Seconds): void {
    if (this.isComplete) return;
    const window = this.#window;
    this.error = window.error;
    this.isAtLiveEdge = false;
    let { seconds } = this;
    // The running sum can round above `this.seconds`, which `has` goes by. Stopping there would leave `gather` waiting.
    while ((seconds < wanted || this.seconds < wanted) && this.error === undefined) {
      const span = this.#nextSpan();
      if (span instanceof Span) {
        this.spans.push(span);
        seconds += (span.end - span.start) / SECOND;
        continue;
      }
      const keyframe = span === "gap" ? window.keyframeAfter(this.#offset) : undefined;
      this.resumesAt = keyframe && this.#view.frame(keyframe);
      this.isComplete = keyframe !== undefined;
      this.isAtLiveEdge = !this.isComplete;
      if (this.isAtLiveEdge && inHand + seconds < RUNNING_LOW) window.onceChanged(this.#wake);
      return;
    }
  }

  has(seconds: Seconds): boolean {
    if (this.isComplete || (this.error !== undefined && this.spans.length > 0)) return true;
    return this.seconds >= Math.min(seconds, this.isAtLiveEdge ? LEAST_SIGHT : seconds);
  }

  releaseBefore(block: number): void {
    const first = Math.min(block, this.spans[0]?.stretch.block ?? this.#stretch?.block ?? block);
    for (; (this.#numbers[0] ?? first) < first; this.#numbers.shift())
      this.#window.ring.unpin(this.#blocks.shift() as RingBlock);
  }

  closeAfter(block: number): void {
    this.isComplete = true;
    this.spans.length = 0;
    this.#stretch = undefined;
    this.#window.forget(this.#wake);
    for (; (this.#numbers.at(-1) ?? block) > block; this.#numbers.pop())
      this.#window.ring.unpin(this.#blocks.pop() as RingBlock);
  }

  /** A gap is a break in the source, or bytes that have left the window. */
  #nextSpan(): Span | "gap" | "live-edge" {
    const { ring, index } = this.#window;
    if (this.#offset < ring.from) return "gap";
    if (this.#offset >= (index?.timedTo ?? 0)) return "live-edge";
    const block = ring.blockAt(this.#offset) as RingBlock;
    if (block !== this.#block) this.#enter(block);
    const { spans: table } = block;
    const packet = (this.#offset - block.offset) / PACKET_BYTES;
    let head = table.heads.get(this.#row) ?? this.#head;
    while (table.packetsTo(this.#row) <= packet) head = table.heads.get(++this.#row) ?? head;
    const row = this.#row;
    const [first, to, start, end] = [
      table.packetsTo(row - 1),
      table.packetsTo(row),
      table.startOf(row),
      table.endOf(row),
    ];
    const link = packet === first && this.#offset > this.#start ? (table.heads.get(row)?.link ?? "whole") : "whole";
    if (link === "break") return "gap";
    if (head !== this.#head) this.#describe(block, head as RowHead);
    this.#offset = block.offset + to * PACKET_BYTES;
    const time = start + ((end - start) * (packet - first)) / (to - first);
    return new Span(this.#stretch as Stretch, packet, to - packet, time, end, link);
  }

  #enter(block: RingBlock): void {
    block.pins++;
    this.#blocks.push(block);
    this.#numbers.push(nextBlockNumber());
    this.#block = block;
    this.#row = 0;
  }

  #describe({ memory, offset }: RingBlock, head: RowHead): void {
    const whence = { extent: this.#extent, offset, block: this.#numbers.at(-1) as number, address: memory.address };
    const count = this.#window.ring.blockBytes / PACKET_BYTES;
    this.#stretch = new Stretch(memory.chunk, memory.at, PACKET_BYTES, count, this.#view.format(head.format), whence);
    this.#stretch.damage = head.damage;
    this.#head = head;
  }
}
