/** Time in ticks of the 27 MHz system clock. PTS and DTS are scaled to it as they are read. */
export type Ticks = number;

export const SECOND: Ticks = 27_000_000;
export const MILLISECOND: Ticks = 27_000;
/** One unit of the 90 kHz clock of PTS, DTS and RTP. */
export const STAMP: Ticks = 300;
/** The clock starts again at zero after about 26.5 hours. */
export const WRAP: Ticks = 2 ** 33 * STAMP;

export const wrapped = (time: Ticks): Ticks => ((time % WRAP) + WRAP) % WRAP;

/** The signed step from one reading of the clock to another, by the shorter way round. */
export const stepBetween = (from: Ticks, to: Ticks): Ticks => wrapped(to - from + WRAP / 2) - WRAP / 2;

/** Places a reading of the clock on an unwrapped timeline, as close as possible to `near`. */
export const unwrapNear = (reading: Ticks, near: Ticks): Ticks => near + stepBetween(near, reading);

export const roundUpTo = (unit: Ticks, time: Ticks): Ticks => Math.ceil(time / unit) * unit;
