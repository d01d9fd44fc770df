// How much of a carrier its programmes take, and how much each is sure of.

/** In bits a second. */
export interface Rates {
  readonly mean: number;
  /** The highest that is known, over a second. */
  readonly peak: number;
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);
const excessOf = ({ mean, peak }: Rates): number => Math.max(0, peak - mean);

/**
 * All the means, and room for the peaks. Programmes seldom peak together, so their peaks add up as independent swings
 * do: one variable programme takes its whole peak, and four like it only twice its swing between them.
 */
export const neededFor = (programs: readonly Rates[]): number =>
  sum(programs.map(({ mean }) => mean)) + Math.hypot(...programs.map(excessOf));

/** The rate that each programme gets whatever the others do: its mean, and a share of the rest up to its peak. */
export function guaranteesOf(programs: readonly Rates[], capacity: number): number[] {
  const spare = Math.max(0, capacity - sum(programs.map(({ mean }) => mean)));
  const share = Math.min(1, spare / Math.max(1, sum(programs.map(excessOf))));
  return programs.map((rates) => rates.mean + share * excessOf(rates));
}
