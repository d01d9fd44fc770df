// The faults of its titles that a session has played. They are noted as they are queued, and count once they have left.
import { z } from "zod";
import type { Damage } from "../../../adapters/mpegts/timing/damage.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Leg } from "./run.ts";

const counts = { continuityErrors: z.int(), transportErrors: z.int(), syncLosses: z.int() };

export const sourceFaultsSchema = z.object({
  ...counts,
  latest: z
    .array(z.object({ item: z.int(), position: z.number(), ...counts }))
    .describe("The last 20 places. Faults in one block of the cache count at the first one's position"),
});
export type SourceFaults = z.infer<typeof sourceFaultsSchema>;

export const FAULT_KINDS = ["continuityErrors", "transportErrors", "syncLosses"] as const;
export type FaultCounts = Record<(typeof FAULT_KINDS)[number], number>;
export const noFaults = (): FaultCounts => ({ continuityErrors: 0, transportErrors: 0, syncLosses: 0 });

const FAULT_NAMES = {
  continuityErrors: ["continuity error", "continuity errors"],
  transportErrors: ["transport error", "transport errors"],
  syncLosses: ["loss of sync", "losses of sync"],
};

/** As "3 continuity errors, 1 loss of sync". */
export const describeFaults = (faults: FaultCounts): string =>
  FAULT_KINDS.filter((kind) => faults[kind] > 0)
    .map((kind) => `${faults[kind]} ${FAULT_NAMES[kind][faults[kind] === 1 ? 0 : 1]}`)
    .join(", ");

const MOST_PLACES = 20;

export class SourceFaultLog {
  /** Unset until there is one. It is replaced, never changed. */
  played: SourceFaults | undefined;
  #queued: { readonly leg: Leg; readonly position: Seconds; readonly damage: Damage }[] = [];
  readonly #order = new WeakMap<Leg, number>();
  #legs = 0;

  get isWaiting(): boolean {
    return this.#queued.length > 0;
  }

  /** Legs are played in the order in which they are first named here. */
  begin(leg: Leg): void {
    if (!this.#order.has(leg)) this.#order.set(leg, ++this.#legs);
  }

  queue(leg: Leg, position: Seconds, damage: Damage): void {
    this.#queued.push({ leg, position, damage });
  }

  /** The viewer has got this far. */
  reach(playhead: { readonly leg: Leg; readonly position: Seconds }): void {
    const rank = (leg: Leg): number => this.#order.get(leg) ?? 0;
    for (let next = this.#queued[0]; next; next = this.#queued[0]) {
      const { leg, position, damage } = next;
      if (leg === playhead.leg ? position > playhead.position : rank(leg) > rank(playhead.leg)) return;
      this.#queued.shift();
      const { continuityErrors, transportErrors, syncLosses } = damage;
      const place = {
        item: leg.item,
        position: Number(position.toFixed(3)),
        continuityErrors,
        transportErrors,
        syncLosses,
      };
      const before = this.played;
      this.played = {
        continuityErrors: continuityErrors + (before?.continuityErrors ?? 0),
        transportErrors: transportErrors + (before?.transportErrors ?? 0),
        syncLosses: syncLosses + (before?.syncLosses ?? 0),
        latest: [...(before?.latest ?? []), place].slice(-MOST_PLACES),
      };
    }
  }

  /** What was queued will not be played, except for the turn `kept`. */
  dropQueued(kept?: Leg["turn"]): void {
    this.#queued = this.#queued.filter(({ leg }) => leg.turn === kept);
  }
}
