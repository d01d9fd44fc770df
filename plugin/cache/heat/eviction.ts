// Heat: how soon each cached slice will be read again, and so which one is evicted next.
import type { Seconds } from "../../../adapters/time.ts";
import { audience } from "./audience.ts";
import { frequency, readsAt } from "./frequency.ts";
import { lru } from "./lru.ts";
import { type Place, positionAt } from "./place.ts";
import type { HeatName, Policy } from "./policy.ts";
import { Protection } from "./protection.ts";
import { Ranking, UNRANKED } from "./ranking.ts";
import type { TitleAudience } from "./title-audience.ts";
import { Usages } from "./usages.ts";
import type { Audience } from "./viewers.ts";

const POLICIES: Record<HeatName, Policy> = { audience, frequency, lru };

/** Slices scored afresh, in turn, at each eviction: this finds those that have cooled since they were offered. */
const SWEEP = 4;
/** Up to this many slices, all are scored at each eviction. */
const SMALL_CACHE = 64;

/** Eviction's record of one cached slice. Only `Eviction` writes its fields. */
export interface Resident<T> {
  readonly slice: T;
  readonly cachedAt: Seconds;
  place: Place;
  title: TitleAudience;
  /** The bytes on offer. */
  from: number;
  to: number;
  /** Its number among the usages and in the rankings; -1 once it is removed. */
  row: number;
}

export interface EvictionOptions {
  heat: HeatName;
  protection: Seconds;
  /** How many whole slices the memory holds. */
  slots: number;
  audience: Audience;
}

/**
 * Which cached slice goes next: the coldest unprotected one, else the coldest protected one.
 * The server's cache and the simulator both decide through this class.
 */
export class Eviction<T> {
  readonly #policy: Policy;
  readonly #audience: Audience;
  readonly #protection: Protection<Resident<T>>;
  readonly #residents: Resident<T>[] = [];
  readonly #usages = new Usages();
  /** The heat of those on offer. */
  readonly #unprotected = new Ranking();
  readonly #protected = new Ranking();
  #cursor = 0;

  constructor(options: EvictionOptions) {
    this.#policy = POLICIES[options.heat];
    this.#audience = options.audience;
    this.#protection = new Protection(options.protection, options.slots, ({ row }) => {
      if (row < 0) return;
      this.#usages.at(row).unprotect();
      this.#unprotected.set(row, this.#protected.set(row, UNRANKED));
    });
  }

  /** The slice that covers bytes `[from, to)` of an object has got its first memory. It is not on offer yet. */
  admit(slice: T, place: Place, from: number, to: number, now: Seconds): Resident<T> {
    const title = this.#audience.hold(place.title);
    const resident: Resident<T> = { slice, cachedAt: now, place, title, from, to, row: this.#residents.length };
    this.#residents.push(resident);
    this.#usages.push(title, !place.nominal, now);
    this.#span(resident, from, to);
    this.#protection.add(resident);
    return resident;
  }

  /** The object's place in a title has become known. */
  place(resident: Resident<T>, place: Place, now: Seconds): void {
    const title = this.#audience.hold(place.title);
    this.#audience.release(resident.title);
    resident.title = title;
    resident.place = place;
    this.#usages.at(resident.row).setTitle(title, !place.nominal);
    this.#span(resident, resident.from, resident.to);
    this.#rescore(resident.row, now);
  }

  /** A reader has finished with `share` of the slice, 1 being all of it. */
  read({ row }: Resident<T>, share: number, now: Seconds): void {
    const usage = this.#usages.at(row);
    usage.setReads(readsAt(usage, now) + share, now);
  }

  /** Bytes `[from, to)` of the object are unpinned and may go. This replaces the slice's earlier offer. */
  offer(resident: Resident<T>, from: number, to: number, now: Seconds): void {
    this.#span(resident, from, to);
    this.#score(resident.row, now);
  }

  /** Nothing of the slice may go. */
  withdraw({ row }: Resident<T>): void {
    this.#tier(row).set(row, UNRANKED);
  }

  /** The slice holds no memory any more. */
  remove(resident: Resident<T>): void {
    const { row } = resident;
    if (row < 0) return;
    this.withdraw(resident);
    const last = this.#residents.pop() as Resident<T>;
    if (last !== resident) {
      const tier = this.#tier(last.row);
      tier.set(row, tier.set(last.row, UNRANKED));
      this.#residents[row] = last;
      last.row = row;
    }
    this.#usages.at(row).remove();
    resident.row = -1;
    this.#audience.release(resident.title);
  }

  /** The offer to take next. It stands until the caller removes, withdraws or replaces it. */
  coldest(now: Seconds): Resident<T> | undefined {
    this.#protection.expire(now);
    this.#audience.expire(now);
    if (!this.#policy.rank) this.#sweep(now);
    const tier = this.#unprotected.leastKey === UNRANKED ? this.#protected : this.#unprotected;
    // A slice may have warmed since it was scored, so the coldest must still be so by its present score.
    while (tier.leastKey !== UNRANKED) {
      const row = tier.first;
      if (this.#score(row, now) === tier.leastKey) return this.#residents[row];
    }
    return undefined;
  }

  protectedSlices(now: Seconds): T[] {
    this.#protection.expire(now);
    return [...this.#protection].filter(({ row }) => row >= 0).map(({ slice }) => slice);
  }

  describe(resident: Resident<T>, now: Seconds): { heat: number; protected: boolean } {
    this.#protection.expire(now);
    this.#audience.expire(now);
    const usage = this.#usages.at(resident.row);
    return { heat: this.#policy.heat(usage, now), protected: usage.protected };
  }

  #sweep(now: Seconds): void {
    const rows = this.#residents.length;
    for (let left = rows <= SMALL_CACHE ? rows : SWEEP; left > 0; left--) {
      if (++this.#cursor >= rows) this.#cursor = 0;
      this.#rescore(this.#cursor, now);
    }
  }

  #rescore(row: number, now: Seconds): void {
    if (this.#tier(row).keyOf(row) !== UNRANKED) this.#score(row, now);
  }

  #score(row: number, now: Seconds): number {
    const usage = this.#usages.at(row);
    // NaN would equal no key, and `coldest` would never end.
    const key = (this.#policy.rank?.(usage) ?? this.#policy.heat(usage, now)) || 0;
    this.#tier(row).set(row, key);
    return key;
  }

  #span(resident: Resident<T>, from: number, to: number): void {
    resident.from = from;
    resident.to = to;
    this.#usages.at(resident.row).setStretch(positionAt(resident.place, from), positionAt(resident.place, to));
  }

  #tier(row: number): Ranking {
    return this.#usages.at(row).protected ? this.#protected : this.#unprotected;
  }
}
