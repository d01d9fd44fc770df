// Which pacer takes a new stream, and which sockets change pacer. Fewer pacers wake less and send larger batches.

/** Another pacer is put to work past this load. */
const SPILL_LOAD = 0.65;
/** Sockets move only this far above or below it, so that they do not move back and forth. */
const MARGIN = 0.08;

/** One socket's streams, which change pacer only together. Their work is in any unit. */
export interface Share {
  readonly pacer: number;
  readonly work: number;
}

export interface Loads {
  /** The work of each pacer. */
  readonly work: readonly number[];
  /** The work that fills one. */
  readonly full: number;
  /** The operator has said how many to use, so all of them share the load. */
  readonly usesAll: boolean;
}

const lightestOf = (work: readonly number[]): number => work.indexOf(Math.min(...work));

/** `ofHost` already sends to the stream's host. A host that two pacers share makes both wake twice as often. */
export function pacerFor(added: number, { work, full, usesAll }: Loads, ofHost?: number): number {
  if (!usesAll && ofHost !== undefined && (work[ofHost] ?? 0) + added <= (SPILL_LOAD + 2 * MARGIN) * full)
    return ofHost;
  const withRoom = usesAll ? -1 : work.findIndex((own) => own > 0 && own + added <= SPILL_LOAD * full);
  return withRoom < 0 ? lightestOf(work) : withRoom;
}

/** One move that relieves the busiest pacer, or else lets a pacer sleep. It has no shares if all is well. */
export function nextMove<T extends Share>(
  shares: Iterable<T>,
  { work, full, usesAll }: Loads,
): { shares: T[]; to: number } {
  const sharesOf = (pacer: number): T[] => [...shares].filter((share) => share.pacer === pacer);
  const most = Math.max(...work);
  if (most > (SPILL_LOAD + MARGIN) * full) {
    let excess = (most - Math.min(...work)) / 2;
    const fits = (share: T): boolean => {
      if (share.work > excess) return false;
      excess -= share.work;
      return true;
    };
    return { shares: excess > MARGIN * full ? sharesOf(work.indexOf(most)).filter(fits) : [], to: lightestOf(work) };
  }
  const [light, next] = work
    .map((own, pacer) => ({ own, pacer }))
    .filter(({ own }) => own > 0)
    .sort((a, b) => a.own - b.own);
  const fitInOne = !usesAll && light && next && light.own + next.own <= (SPILL_LOAD - MARGIN) * full;
  return fitInOne ? { shares: sharesOf(light.pacer), to: next.pacer } : { shares: [], to: 0 };
}
