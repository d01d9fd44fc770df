import type { Seconds } from "../../../adapters/time.ts";

/** An object holds `title` from `start` seconds on, beginning at its byte `from`. */
export interface Place {
  readonly title: string;
  readonly start: Seconds;
  readonly from: number;
  readonly bytesPerSecond: number;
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
