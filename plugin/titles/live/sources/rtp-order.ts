// Puts an RTP stream's datagrams in order, and has its FEC repair those that are missing.
import { FecDecoder, parseFec } from "../../../../adapters/fec.ts";
import { parseRtp, RTP_HEADER_BYTES } from "../../../../adapters/rtp.ts";
import type { Seconds } from "../../../../adapters/time.ts";
import type { Input } from "./input.ts";

/** How long a missing datagram is waited for, to the next tick. Its parity may come two matrices later, but viewers must not run dry. */
const REORDER_TIMEOUT: Seconds = 0.05;
const REPAIR_TIMEOUT: Seconds = 0.65;
/** A longer step, either way, means that the sender has started again. */
const LONGEST_STEP = 3000;
/** So does a stream whose every datagram has been too late for this long. */
const RESTART_TIMEOUT: Seconds = 0.05;
const PLAIN_HEADER = 0x80;

interface Held {
  readonly payload: Buffer;
  readonly isRepaired: boolean;
  /** The first tick that found it waiting. */
  since?: Seconds;
}

export class RtpOrder {
  readonly #input: Input;
  /** Those that came early, by sequence number. */
  readonly #held = new Map<number, Held>();
  /** Made only once parity is expected, since it copies every datagram. */
  #decoder: FecDecoder | undefined;
  #ssrc: number | undefined;
  #next = 0;
  /** How many datagrams in a row have been too late, and since when. */
  #behind = 0;
  #behindSince: Seconds | undefined;
  #isBehindForGood = false;

  constructor(input: Input) {
    this.#input = input;
  }

  /** Takes a datagram, which must be RTP. */
  addMedia(batch: Buffer, from: number, to: number): void {
    const sequence = batch.readUInt16BE(from + 2);
    const ssrc = batch.readInt32BE(from + 8);
    const step = ((sequence - this.#next) << 16) >> 16;
    if (ssrc !== this.#ssrc || Math.abs(step) > LONGEST_STEP || (step < 0 && this.#isBehindForGood))
      this.#restart(ssrc, sequence);
    if (((sequence - this.#next) & 0x8000) !== 0) this.#behind++;
    else if (this.#behind > 0) [this.#behind, this.#behindSince, this.#isBehindForGood] = [0, undefined, false];
    if (sequence === this.#next && batch[from] === PLAIN_HEADER && this.#held.size === 0) {
      this.#next = (sequence + 1) & 0xffff;
      this.#input.write(batch, from + RTP_HEADER_BYTES, to);
    } else this.#hold(batch.subarray(from, to), false);
    this.#decoder?.addMedia(batch.subarray(from, to));
  }

  addParity(datagram: Buffer): void {
    const packet = parseFec(datagram);
    if (!packet) return;
    this.expectParity().addParity(packet);
  }

  expectParity(): FecDecoder {
    this.#decoder ??= new FecDecoder((repaired) => this.#hold(repaired, true));
    return this.#decoder;
  }

  /** Gives up on what has been waited for long enough. */
  tick(now: Seconds): void {
    if (this.#behind > 1) this.#behindSince ??= now;
    this.#isBehindForGood = now - (this.#behindSince ?? now) > RESTART_TIMEOUT;
    const latest = now - (this.#decoder ? REPAIR_TIMEOUT : REORDER_TIMEOUT);
    for (const [sequence, held] of this.#held) {
      held.since ??= now;
      while (held.since < latest && this.#held.has(sequence)) this.#giveUpNext();
    }
  }

  #restart(ssrc: number, sequence: number): void {
    while (this.#held.size > 0) this.#giveUpNext();
    if (this.#ssrc !== undefined) this.#input.interrupt();
    this.#ssrc = ssrc;
    this.#next = sequence;
  }

  #hold(datagram: Buffer, isRepaired: boolean): void {
    const rtp = parseRtp(datagram);
    if (!rtp || ((rtp.sequence - this.#next) & 0xffff) > LONGEST_STEP || this.#held.has(rtp.sequence)) return;
    this.#held.set(rtp.sequence, { payload: Buffer.from(rtp.payload), isRepaired });
    this.#release();
    // What is held must stay well within one step, or a fast stream would seem to have started again.
    while (this.#held.size > LONGEST_STEP / 2) this.#giveUpNext();
  }

  #giveUpNext(): void {
    this.#input.counts.lostDatagrams++;
    this.#input.skip();
    this.#next = (this.#next + 1) & 0xffff;
    this.#release();
  }

  #release(): void {
    for (let held = this.#held.get(this.#next); held; held = this.#held.get(this.#next)) {
      this.#held.delete(this.#next);
      this.#next = (this.#next + 1) & 0xffff;
      if (held.isRepaired) this.#input.counts.repairedDatagrams++;
      this.#input.write(held.payload, 0, held.payload.length);
    }
  }
}
