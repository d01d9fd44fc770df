import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cursor, Frame, Mark, Wait } from "../../titles/source.ts";
import type { Title } from "../../titles/title.ts";
import { InPoint } from "../splice/in-point.ts";
import type { Run } from "../splice/run.ts";

/** Where a reading starts, and what of it is let in. */
export interface Entry {
  readonly cursor: Cursor;
  readonly position: Seconds;
  readonly inPoint?: InPoint;
  readonly continues?: Run;
}

/** A recording whose clock steps back lasts longer than it first seems to. A search at its end brings that to light. */
export async function findTrueDuration(title: Title, wait: Wait): Promise<void> {
  await title.keyframeAt(title.duration, wait).catch((error: unknown) => {
    if (!(error instanceof SlicecastError)) throw error;
  });
}

export const isPastEnd = ({ duration, isLive }: Title, position: Seconds): boolean =>
  position > duration + 0.001 && !isLive;

/** One title of a session, between its cue points. */
export class Item {
  /** As the caller gave it. */
  readonly name: string;
  readonly title: Title;
  readonly from: Seconds;
  readonly to: Seconds | undefined;
  /** The keyframe at `from`, kept for a loop; null if the title has none. */
  #first: Frame | null | undefined;

  constructor(title: Title, { title: name, from = 0, to }: { title: string; from?: Seconds; to?: Seconds }) {
    this.name = name;
    this.title = title;
    this.from = from;
    this.to = to;
    this.check(from);
  }

  get duration(): Seconds {
    return Math.max(0, Math.min(this.to ?? this.title.duration, this.title.duration) - this.from);
  }

  /** Where a viewer begins who asks for no position. */
  get start(): Seconds {
    return this.from > 0 ? this.from : (this.title.window?.live ?? 0);
  }

  /** Throws if the title does not reach to a position. */
  check(position: Seconds): void {
    if (isPastEnd(this.title, position)) {
      const detail = `${position} s is past the end of the title, which lasts ${this.title.duration.toFixed(3)} s.`;
      throw new SlicecastError("position-out-of-range", detail);
    }
  }

  /** A position outside the cue points counts as the nearer one. */
  bounded(position: Seconds): Seconds {
    return Math.max(this.from, Math.min(position, this.to ?? this.title.duration, this.title.duration));
  }

  /** Where an earlier process left off. A live title's positions mean nothing to this one, but its places do. */
  resumeAt({ position, time, segment }: { position: Seconds; time?: string; segment?: Mark }): Seconds {
    const { title } = this;
    const byMark = segment && title.positionOfMark?.(segment);
    const byTime = time && title.isLive ? title.positionAt?.(Date.parse(time)) : undefined;
    return this.bounded(byMark ?? byTime ?? (title.hasFixedPositions ? position : title.start.extent.start));
  }

  /** At the keyframe for a position; without one, at the item's start. */
  async entryAt(position: Seconds | undefined, wait: Wait): Promise<Entry> {
    if (position === undefined) return this.#entryAtStart(wait);
    const frame = await this.title.keyframeAt(position, wait);
    return position === 0 && frame.isFirst && !this.title.isLive ? this.#whole(frame) : enterAt(frame);
  }

  /** A title that starts in the middle of a GOP is played whole all the same, as it is when it comes first. */
  async #entryAtStart(wait: Wait): Promise<Entry> {
    const { title, from } = this;
    if (title.isLive) return this.entryAt(this.start || title.start.extent.start, wait);
    if (this.#first === undefined) {
      this.#first = await title.keyframeAt(from, wait).catch((error: unknown) => {
        if (from === 0 && error instanceof SlicecastError && error.code === "no-keyframe") return null;
        throw error;
      });
    }
    const first = this.#first;
    return first && from > 0 ? enterAt(first) : this.#whole(first?.isFirst ? first : undefined);
  }

  #whole(keyframe: Frame | undefined): Entry {
    return { cursor: this.title.start, position: 0, inPoint: new InPoint(keyframe, "start") };
  }
}

export const enterAt = (frame: Frame): Entry => ({
  cursor: frame,
  position: Math.max(0, frame.position),
  inPoint: new InPoint(frame),
});
