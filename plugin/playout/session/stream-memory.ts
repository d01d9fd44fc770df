// A stream's booking of memory. It starts at what the mean rate needs, grows for a loud passage, and shrinks after it.
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Booking, Cache, Lease } from "../../cache/cache.ts";
import type { Wait } from "../../titles/source.ts";
import type { Title } from "../../titles/title.ts";

/** One more block is being sent, and one is being fetched. */
const SPARE_BLOCKS = 2;
/** A stream says that it is short of memory when its booking holds less than this share of the read-ahead. */
const ENOUGH_SHARE = 0.8;
/** Short segments each take a block, however little of it they fill. */
const MOST_SEGMENTS_A_SECOND = 2;

export const blocksFor = (readAhead: Seconds, rate: number, blockBytes: number): number =>
  Math.ceil((readAhead * rate) / 8 / blockBytes) + SPARE_BLOCKS;

export interface MemoryOptions {
  readonly cache: Cache;
  readonly readAhead: Seconds;
  /** False while what is unbooked is owed to others. */
  readonly mayGrow: () => boolean;
}

const sharingOf = (titles: readonly Title[]): Title["sharing"] =>
  titles.every(({ sharing }) => sharing?.id === titles[0]?.sharing?.id) ? titles[0]?.sharing : undefined;

function shortOf(blocks: number, { blockBytes }: Cache): SlicecastError {
  const needed = `${((blocks * blockBytes) / 2 ** 20).toFixed(1)} MiB`;
  const detail = `The stream needs ${needed} of memory for its read-ahead, and that is not free. Raise "memory".`;
  return new SlicecastError("no-capacity", detail);
}

export class StreamMemory {
  readonly booking: Booking;
  readonly #options: MemoryOptions;
  #leastBlocks: number;
  #sharing: Title["sharing"];
  #isShort = false;

  /** Throws if the read-ahead at `rate`, in bits a second, does not fit. */
  constructor(titles: readonly Title[], rate: number, options: MemoryOptions) {
    const { cache, readAhead } = options;
    const blocks = blocksFor(readAhead, rate, cache.blockBytes);
    this.#sharing = sharingOf(titles);
    const booking = cache.reserve(blocks, this.#sharing);
    if (!booking) throw shortOf(blocks, cache);
    this.booking = booking;
    this.#options = options;
    this.#leastBlocks = blocks;
  }

  /**
   * Books for other titles, and calls `bookRest`. If either throws, it needs what it did before. What it does not need goes
   * back as the stream plays.
   */
  rebook(titles: readonly Title[], rate: number, bookRest: () => void): void {
    const { cache, readAhead } = this.#options;
    const blocks = blocksFor(readAhead, rate, cache.blockBytes);
    // It never starts to share here, since the old titles may yet have to play.
    const sharing = sharingOf(titles)?.id === this.#sharing?.id ? this.#sharing : undefined;
    if (!this.booking.resize(Math.max(blocks, this.booking.blocks), sharing ?? null)) throw shortOf(blocks, cache);
    this.#sharing = sharing;
    bookRest();
    this.#leastBlocks = blocks;
  }

  /** It holds too little of the title, and could not grow. */
  get isShort(): boolean {
    return this.#isShort;
  }

  /** Memory beside the booking, for about `seconds` of the title. */
  lease(seconds: Seconds, wait: Wait): Promise<Lease> {
    const share = Math.min(1, seconds / this.#options.readAhead);
    return this.#options.cache.lease(share * (this.booking.blocks - SPARE_BLOCKS) + SPARE_BLOCKS, wait);
  }

  /** For a booking that is full with `held` of the title. Returns whether it has grown. */
  growIfLow(held: Seconds, title: Title): boolean {
    const { cache, readAhead, mayGrow } = this.#options;
    const { booking } = this;
    this.#isShort = held < ENOUGH_SHARE * readAhead;
    if (held >= readAhead || !mayGrow()) return false;
    const most =
      blocksFor(readAhead, title.peakBitrate, cache.blockBytes) + Math.ceil(readAhead * MOST_SEGMENTS_A_SECOND);
    // A step at most doubles it, since what it holds says little of what comes next.
    const wanted = Math.min(most, Math.ceil(booking.blocks * Math.min(2, readAhead / held)));
    const hasGrown = wanted > booking.blocks && (booking.resize(wanted) || booking.resize(booking.blocks + 1));
    if (hasGrown) this.#isShort = false;
    return hasGrown;
  }

  /** For a booking that has room for more than the stream wants. */
  shrink(): void {
    this.#isShort = false;
    if (this.booking.blocks > this.#leastBlocks) this.booking.resize(this.booking.blocks - 1);
  }
}
