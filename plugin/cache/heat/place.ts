import type { Seconds } from "../../../adapters/time.ts";

export interface BlockBytes {
  /** Its bytes are `chunk[at, at + length)`. */
  readonly chunk: Buffer;
  readonly at: number;
  /** In the object. A growing object's last block is another, longer one at a later pin. */
  readonly offset: number;
  readonly length: number;
}

/** An object holds `title` from `start` seconds on, beginning at its byte `from`. */
export interface Place {
  readonly title: string;
  readonly start: Seconds;
  readonly from: number;
  readonly bytesPerSecond: number;
  /** Of the whole title, where the object is only a part of it. */
  readonly duration?: Seconds;
  /** For reports, where the rate varies: the true position at one end of a cached block, if its bytes tell it. */
  readonly positionOf?: ((block: BlockBytes, side: "start" | "end") => Seconds | undefined) | undefined;
  /** Set where nothing is known of the object's timeline. */
  readonly nominal?: boolean;
}

/** The place of a plain HTTP object: a title of its own, at 3.75 Mb/s. */
export const nominalPlace = (key: string): Place => ({
  title: key,
  start: 0,
  from: 0,
  bytesPerSecond: 468_750,
  nominal: true,
});

export const positionAt = (place: Place, offset: number): Seconds =>
  Math.max(0, place.start + (offset - place.from) / place.bytesPerSecond);
