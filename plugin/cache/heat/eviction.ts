import type { Seconds } from "../../../adapters/time.ts";
import { audience } from "./audience.ts";
import { frequency, readsAt } from "./frequency.ts";
import { Heap } from "./heap.ts";
import { lru } from "./lru.ts";
import { type Place, positionAt } from "./place.ts";
import type { HeatName, Policy } from "./policy.ts";
import { Protection } from "./protection.ts";
import type { Title } from "./title.ts";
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
  title: Title;
  placed: boolean;
  /** The bytes on offer, and the same stretch as positions in the title. */
  from: number;
  to: number;
  start: Seconds;
  end: Seconds;
  reads: number;
  readAt: Seconds;
  protected: boolean;
  index: number;
  heapIndex: number;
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
  readonly #unprotected = new Heap<Resident<T>>();
  readonly #protected = new Heap<Resident<T>>();
  #cursor = 0;

  constructor(options: EvictionOptions) {
    this.#policy = POLICIES[options.heat];
    this.#audience = options.audience;
    this.#protection = new Protection(options.protection, options.slots, (resident) => {
      resident.protected = false;
      if (resident.heapIndex >= 0) this.#unprotected.set(resident, this.#protected.delete(resident));
    });
  }

  /** The slice that covers bytes `[from, to)` of an object has got its first memory. It is not on offer yet. */
  admit(slice: T, place: Place, from: number, to: number, now: Seconds): Resident<T> {
    const resident: Resident<T> = {
      slice,
      cachedAt: now,
      place,
      title: this.#audience.hold(place.title),
      placed: !place.nominal,
      from,
      to,
      start: positionAt(place, from),
      end: positionAt(place, to),
      reads: 0,
      readAt: now,
      protected: true,
      index: this.#residents.length,
      heapIndex: -1,
    };
    this.#residents.push(resident);
    this.#protection.add(resident);
    return resident;
  }

  /** The object's place in a title has become known. */
  place(resident: Resident<T>, place: Place, now: Seconds): void {
    const title = this.#audience.hold(place.title);
    this.#audience.release(resident.title);
    resident.title = title;
    resident.place = place;
    resident.placed = !place.nominal;
    this.#span(resident, resident.from, resident.to);
    if (resident.heapIndex >= 0) this.#score(resident, now);
  }

  /** A reader has finished with `share` of the slice, 1 being all of it. */
  read(resident: Resident<T>, share: number, now: Seconds): void {
    resident.reads = readsAt(resident, now) + share;
    resident.readAt = now;
  }

  /** Bytes `[from, to)` of the object are unpinned and may go. This replaces the slice's earlier offer. */
  offer(resident: Resident<T>, from: number, to: number, now: Seconds): void {
    this.#span(resident, from, to);
    this.#score(resident, now);
  }

  /** Nothing of the slice may go. */
  withdraw(resident: Resident<T>): void {
    if (resident.heapIndex >= 0) this.#tier(resident).delete(resident);
  }

  /** The slice holds no memory any more. */
  remove(resident: Resident<T>): void {
    if (resident.index < 0) return;
    this.withdraw(resident);
    const last = this.#residents.pop() as Resident<T>;
    if (last !== resident) {
      this.#residents[resident.index] = last;
      last.index = resident.index;
    }
    resident.index = -1;
    this.#audience.release(resident.title);
  }

  /** The offer to take next. It stands until the caller removes, withdraws or replaces it. */
  coldest(now: Seconds): Resident<T> | undefined {
    this.#protection.expire(now);
    this.#audience.expire(now);
    if (!this.#policy.rank) this.#sweep(now);
    const tier = this.#unprotected.top ? this.#unprotected : this.#protected;
    // A slice may have warmed since it was scored, so the coldest must still be so by its present score.
    for (let top = tier.top; top; top = tier.top) {
      this.#score(top, now);
      if (tier.top === top) return top;
    }
    return undefined;
  }

  describe(resident: Resident<T>, now: Seconds): { heat: number; protected: boolean } {
    this.#protection.expire(now);
    this.#audience.expire(now);
    return { heat: this.#policy.heat(resident, now), protected: resident.protected };
  }

  #sweep(now: Seconds): void {
    const residents = this.#residents;
    for (let left = residents.length <= SMALL_CACHE ? residents.length : SWEEP; left > 0; left--) {
      if (++this.#cursor >= residents.length) this.#cursor = 0;
      const resident = residents[this.#cursor] as Resident<T>;
      if (resident.heapIndex >= 0) this.#score(resident, now);
    }
  }

  #score(resident: Resident<T>, now: Seconds): void {
    this.#tier(resident).set(resident, this.#policy.rank?.(resident) ?? this.#policy.heat(resident, now));
  }

  #span(resident: Resident<T>, from: number, to: number): void {
    resident.from = from;
    resident.to = to;
    resident.start = positionAt(resident.place, from);
    resident.end = positionAt(resident.place, to);
  }

  #tier(resident: Resident<T>): Heap<Resident<T>> {
    return resident.protected ? this.#protected : this.#unprotected;
  }
}
