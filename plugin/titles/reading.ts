// A reading slides through a title and yields timed spans. It keeps their blocks pinned until its owner lets them go.
import { SECOND } from "../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Reserve } from "../cache/cache.ts";
import type { Frame } from "./source.ts";
import type { Span } from "./span.ts";

export interface ReadingOptions {
  readonly reserve: Reserve;
  /** A stream reads on, and waits through an outage. A probe does neither. */
  readonly isStream: boolean;
  /** A join may follow the title's end. */
  readonly isJoined?: boolean;
  /** Every packet is wanted as it is, padding too, and none added. */
  readonly isExact?: boolean;
}

export interface ScanOptions {
  /** About this much is fetched together. */
  readonly ahead: Seconds;
  readonly signal: AbortSignal;
  /** It is for a playing stream, and gets memory before seeks and starts. */
  readonly patient?: boolean | undefined;
}

let blockNumber = 0;

/** Numbers rise with every pin in the process, so they also order the blocks of one session's readings. */
export const nextBlockNumber = (): number => ++blockNumber;

export abstract class Reading {
  /** Every span has been made. */
  isComplete = false;
  /** Set if it is complete though the title goes on: the keyframe after a gap, where another reading must start. */
  resumesAt: Frame | undefined;
  /** It has all that a live source has sent so far. */
  isAtLiveEdge = false;
  error: unknown;
  /** Called when `advance` can get further. */
  onProgress: () => void = () => {};

  /** Timed, and not yet taken. The owner takes them from the front. */
  abstract readonly spans: Span[];
  abstract readonly skippedBytes: number;
  /** It waits for neither the origin nor the title's next part: only memory or a call of `advance` holds it back. */
  abstract readonly isIdle: boolean;
  abstract readonly holdsBlocks: boolean;

  /** Reads on until `spans` will last `wanted`, as far as memory allows. The owner has `inHand` to play before them. */
  abstract advance(wanted: Seconds, inHand: Seconds): void;
  /** Whether `spans` last this long, or are all that there can be for now. */
  abstract has(seconds: Seconds): boolean;
  /** Unpins the blocks before number `block`, but for those that `spans` or later ones need. */
  abstract releaseBefore(block: number): void;
  /** Stops reading, and unpins the blocks after number `block`. */
  abstract closeAfter(block: number): void;

  /** How long `spans` last. */
  get seconds(): Seconds {
    return this.spans.reduce((ticks, span) => ticks + span.end - span.start, 0) / SECOND;
  }

  /** For a stream that is on the air with only `inHand` left: puts its next blocks before all that is merely waiting. */
  hurryIfLow(_inHand: Seconds): void {}

  /** Asks for `wanted` seconds, and resolves once it `has` the `needed`. */
  async gather(needed: Seconds, wanted: Seconds, signal: AbortSignal): Promise<void> {
    const interrupt = (): void => this.onProgress();
    for (;;) {
      signal.throwIfAborted();
      this.advance(wanted, 0);
      if (this.has(needed)) return;
      if (this.error !== undefined) throw this.error;
      signal.addEventListener("abort", interrupt);
      await new Promise<void>((resolve) => {
        this.onProgress = resolve;
      });
      signal.removeEventListener("abort", interrupt);
    }
  }

  /** Hands spans to `visit` until it returns true or the reading ends, and then closes. */
  async visitAll({ ahead, signal }: ScanOptions, visit: (span: Span) => boolean): Promise<void> {
    try {
      for (let left = ahead; !this.isComplete; ) {
        await this.gather(Number.MIN_VALUE, Math.max(left, Number.MIN_VALUE), signal);
        left -= this.seconds;
        if (this.spans.splice(0).some(visit)) return;
        this.releaseBefore(Number.POSITIVE_INFINITY);
      }
    } finally {
      this.close();
    }
  }

  close(): void {
    this.closeAfter(-1);
  }
}
