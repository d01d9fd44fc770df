// Keeps a second sender's datagrams out of a stream, where they would look like loss.
import type { Seconds } from "../../../adapters/time.ts";

export interface Datagram {
  readonly bytes: Buffer;
  readonly time: Seconds;
  /** How many before it reached the machine but not the analyser. */
  readonly dropped: number;
}

/** A sender that is silent for this long has stopped, and another may take its place. */
const TAKEOVER_TIMEOUT: Seconds = 0.5;
const MOST_HELD = 4096;
const MOST_NAMED = 8;

export class Senders {
  /** Those that sent while the stream's own sender did, and how much. */
  readonly others = new Set<string>();
  otherDatagrams = 0;
  #current: string | number | undefined;
  #heardAt: Seconds = 0;
  #held: (Datagram & { sender: string | number })[] = [];
  readonly #take: (datagram: Datagram) => void;

  constructor(take: (datagram: Datagram) => void) {
    this.#take = take;
  }

  /** `sender` is an address, or RTP's SSRC. */
  push(datagram: Datagram, sender: string | number): void {
    this.#current ??= sender;
    if (sender === this.#current) {
      if (this.#held.length > 0) this.#discard();
      this.#heardAt = datagram.time;
      this.#take(datagram);
      return;
    }
    const count = this.#held.push({ ...datagram, bytes: Buffer.from(datagram.bytes), sender });
    if (datagram.time - this.#heardAt > TAKEOVER_TIMEOUT || count >= MOST_HELD) this.#handOver();
  }

  finish(): void {
    if (this.otherDatagrams > 0) this.#discard();
    else this.#handOver();
    this.#discard();
  }

  #discard(): void {
    for (const { sender } of this.#held.splice(0)) {
      this.otherDatagrams++;
      if (this.others.size >= MOST_NAMED) continue;
      this.others.add(typeof sender === "string" ? sender : `SSRC 0x${(sender >>> 0).toString(16)}`);
    }
  }

  #handOver(): void {
    const held = this.#held.splice(0);
    this.#current = held[0]?.sender;
    for (const datagram of held) this.push(datagram, datagram.sender);
  }
}
