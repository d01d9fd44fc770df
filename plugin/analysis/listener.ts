// Datagrams with their kernel timestamps, from the addon's receiver.
import { setTimeout as sleep } from "node:timers/promises";
import { hostOf } from "../../adapters/pcap/udp.ts";
import type { Seconds } from "../../adapters/time.ts";
import { ARRIVAL, type ListenAddress, Receiver } from "../../addon/addon.ts";

/**
 * `socket` is the address's place in the list. `payload` is valid only during the call. `time` counts from the start
 * of listening. `dropped` is how many of this socket's datagrams found no room here since its previous one.
 * `sender` is `HOST:PORT`.
 */
export type OnDatagram = (socket: number, payload: Buffer, time: Seconds, dropped: number, sender: string) => void;

const AF_INET = 2;
const DRAIN_MS = 10;
/** A datagram that has just been sent may still be on its way through the kernel. */
const SETTLE_MS = 10;

export class Listener {
  /** The port of each address, which is news where 0 was asked for. */
  readonly ports: readonly number[];
  readonly #receiver: Receiver;
  readonly #onDatagram: OnDatagram;
  readonly #timer: NodeJS.Timeout;
  /** For each socket: its latest sender, and a digest of that address. */
  readonly #senders: { digest: number; name: string }[] = [];
  #closed: Promise<number[]> | undefined;

  constructor(addresses: readonly ListenAddress[], onDatagram: OnDatagram, queueBytes = 32 << 20) {
    this.#receiver = new Receiver(addresses, queueBytes);
    this.ports = this.#receiver.ports;
    this.#onDatagram = onDatagram;
    this.#timer = setInterval(() => this.#drain(), DRAIN_MS);
  }

  /** Hands over what has arrived and closes the sockets. Gives, for each, how many datagrams found no room here. */
  close(): Promise<number[]> {
    this.#closed ??= sleep(SETTLE_MS).then(() => {
      clearInterval(this.#timer);
      this.#receiver.stop();
      const { dropped } = this.#receiver;
      this.#drain();
      this.#receiver.close();
      return dropped;
    });
    return this.#closed;
  }

  #senderAt(batch: Buffer, at: number, socket: number): string {
    const isV4 = batch.readUInt16LE(at) === AF_INET;
    let digest = 0;
    for (let word = 0; word < (isV4 ? 8 : 24); word += 4)
      digest = Math.imul(digest, 0x01000193) ^ batch.readInt32LE(at + word);
    const known = this.#senders[socket];
    if (known?.digest === digest) return known.name;
    const host = hostOf(isV4 ? batch.subarray(at + 4, at + 8) : batch.subarray(at + 8, at + 24));
    const name = `${host}:${batch.readUInt16BE(at + 2)}`;
    this.#senders[socket] = { digest, name };
    return name;
  }

  #drain(): void {
    this.#receiver.drain((socket, batch, from, to) => {
      const [time, dropped] = [batch.readDoubleLE(from + ARRIVAL.seconds), batch.readUInt32LE(from + ARRIVAL.dropped)];
      const sender = this.#senderAt(batch, from + ARRIVAL.sender, socket);
      this.#onDatagram(socket, batch.subarray(from, to), time, dropped, sender);
    });
  }
}
