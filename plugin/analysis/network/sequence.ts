// Loss, reordering and duplicates, by RTP's sequence numbers.
import type { RtpPacket } from "../../../adapters/rtp.ts";

const NUMBERS = 1 << 16;
/** A datagram further behind than this means that the sender started again. */
const MOST_BEHIND = 1024;
const [ARRIVED, LOST, REPAIRED] = [0, 1, 2];

export class Sequence {
  readonly counts = { lost: 0, reordered: 0, duplicates: 0, restarts: 0 };
  #ssrc: number | undefined;
  #highest = 0;
  /** Of those lost, how many FEC has rebuilt. */
  repaired = 0;
  /** What became of each of the latest numbers. */
  readonly #states = new Uint8Array(MOST_BEHIND);

  repair(sequence: number): void {
    if (this.#states[sequence % MOST_BEHIND] !== LOST) return;
    this.#states[sequence % MOST_BEHIND] = REPAIRED;
    this.repaired++;
  }

  /**
   * How many numbers a datagram skipped: 0 if it is the next, negative if it is late; nothing for a duplicate.
   * `dropped` of those skipped did arrive, and so are not lost.
   */
  follow({ ssrc, sequence }: RtpPacket, dropped: number): number | undefined {
    const ahead = ((sequence - this.#highest) << 16) >> 16;
    if (ssrc !== this.#ssrc || ahead <= -MOST_BEHIND) {
      if (this.#ssrc !== undefined) this.counts.restarts++;
      [this.#ssrc, this.#highest] = [ssrc, sequence];
      this.#states.fill(ARRIVED);
      return 0;
    }
    const state = this.#states[sequence % MOST_BEHIND];
    if (ahead <= 0 && state === ARRIVED) {
      this.counts.duplicates++;
      return undefined;
    }
    const lost = ahead > 0 ? Math.max(0, ahead - 1 - dropped) : -1;
    for (let back = 1; back < Math.min(ahead, MOST_BEHIND); back++) {
      this.#states[(sequence - back + NUMBERS) % MOST_BEHIND] = back <= lost ? LOST : ARRIVED;
    }
    this.#states[sequence % MOST_BEHIND] = ARRIVED;
    if (ahead <= 0 && state === REPAIRED) this.repaired--;
    this.counts.lost += lost;
    if (ahead > 0) this.#highest = sequence;
    else this.counts.reordered++;
    return ahead - 1;
  }
}
