// A stream's own faults, counted in the pass that its bytes get anyway.
import { counterOf, hasPayload, hasTransportError, isDiscontinuity, NULL_PID, pidOf, SYNC_BYTE } from "../packet.ts";

export interface Damage {
  continuityErrors: number;
  transportErrors: number;
  syncLosses: number;
  /** Where the first of them is. */
  at: number;
}

export type DamageKind = Exclude<keyof Damage, "at">;

export function addDamage(damage: Damage | undefined, kind: DamageKind, at: number): Damage {
  const sum = damage ?? { continuityErrors: 0, transportErrors: 0, syncLosses: 0, at };
  sum[kind]++;
  sum.at = Math.min(sum.at, at);
  return sum;
}

/** A packet may be sent twice, and one without payload does not advance the counter (ISO 13818-1, 2.4.3.3). */
export const breaksContinuity = (last: number, bytes: Uint8Array, at: number): boolean =>
  ((counterOf(bytes, at) - last) & 15) > 1 && hasPayload(bytes, at) && !isDiscontinuity(bytes, at);

const UNSEEN = -1;
/** Each PID's last counter. Scans never overlap, so they share this. */
const counters = new Int8Array(NULL_PID).fill(UNSEEN);

/** Counts the faults of one scan. */
export class DamageCounter {
  damage: Damage | undefined;
  readonly #firsts: number[] = [];

  read(pid: number, bytes: Uint8Array, at: number): void {
    if (hasTransportError(bytes, at)) this.damage = addDamage(this.damage, "transportErrors", at);
    else if (pid !== NULL_PID) {
      const last = counters[pid] ?? UNSEEN;
      if (last === UNSEEN) this.#firsts.push(at);
      else if (breaksContinuity(last, bytes, at)) this.damage = addDamage(this.damage, "continuityErrors", at);
      counters[pid] = counterOf(bytes, at);
    }
  }

  /**
   * Reads on over packets that only continue a payload: in sync, with no fault, unit start or adaptation field, and on
   * none of `stopPids`. Returns the first other one. Nearly all packets are of this kind, so their fields are read inline.
   */
  readPlain(bytes: Uint8Array, from: number, end: number, stride: number, stopPids: readonly number[]): number {
    const [lasts, hasStops] = [counters, stopPids.length > 0];
    let at = from;
    for (; at < end && bytes[at] === SYNC_BYTE; at += stride) {
      const high = bytes[at + 1] as number;
      const control = bytes[at + 3] as number;
      const pid = ((high & 0x1f) << 8) | (bytes[at + 2] as number);
      if ((high & 0xc0) !== 0 || (control & 0x20) !== 0) break;
      if (pid === NULL_PID) continue;
      const last = lasts[pid] as number;
      if (last === UNSEEN || ((control - last) & 15) > 1 || (hasStops && stopPids.includes(pid))) break;
      lasts[pid] = control & 15;
    }
    return at;
  }

  /** Pairs: the index of each PID's first packet, and the counter of its last. */
  finish(bytes: Uint8Array): number[] {
    const ends: number[] = [];
    for (const at of this.#firsts) {
      ends.push(at, counters[pidOf(bytes, at)] ?? 0);
      counters[pidOf(bytes, at)] = UNSEEN;
    }
    return ends;
  }
}
