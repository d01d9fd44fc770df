// Datagrams with their kernel timestamps, from the addon's receiver.
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import { hostOf } from "../../adapters/pcap/udp.ts";
import type { Seconds } from "../../adapters/time.ts";
import { type ListenAddress, loadAddon, type NativeReceiver } from "../../addon/addon.ts";

/**
 * `socket` is the address's place in the list. `payload` is valid only during the call. `time` counts from the start
 * of listening. `dropped` is how many of this socket's datagrams found no room here since its previous one.
 * `sender` is `HOST:PORT`.
 */
export type OnDatagram = (socket: number, payload: Buffer, time: Seconds, dropped: number, sender: string) => void;

/** The size of the addon's `Arrival`, whose fields `drain` reads. */
const HEADER_BYTES = 48;
const SENDER_AT = 16;
const AF_INET = 2;
const DRAIN_MS = 10;
/** A datagram that has just been sent may still be on its way through the kernel. */
const SETTLE_MS = 10;

export class Listener {
  /** The port of each address, which is news where 0 was asked for. */
  readonly ports: readonly number[];
  readonly #receiver: NativeReceiver;
  readonly #batch = Buffer.allocUnsafeSlow(1 << 18);
  readonly #queueBytes: number;
  readonly #onDatagram: OnDatagram;
  readonly #timer: NodeJS.Timeout;
  /** For each socket: its latest sender, and a digest of that address. */
  readonly #senders: { digest: number; name: string }[] = [];
  #closed: Promise<number[]> | undefined;

  constructor(addresses: readonly ListenAddress[], onDatagram: OnDatagram, queueBytes = 32 << 20) {
    const { Receiver } = loadAddon();
    try {
      this.#receiver = new Receiver(
        addresses.map(({ host, port, localaddr = "", sources = [] }) => ({ host, port, localaddr, sources })),
        queueBytes,
      );
    } catch (cause) {
      const { message } = cause as Error;
      const hasNoRoute = /^cannot join .*No such device$/.test(message);
      const advice = hasNoRoute ? ". No route leads to the group, so pick an interface with ?localaddr=ADDRESS." : "";
      throw new SlicecastError("destination-unusable", message + advice, { cause });
    }
    this.ports = [...this.#receiver.ports()];
    this.#queueBytes = queueBytes;
    this.#onDatagram = onDatagram;
    this.#timer = setInterval(() => this.#drain(), DRAIN_MS);
  }

  /** Hands over what has arrived and closes the sockets. Gives, for each, how many datagrams found no room here. */
  close(): Promise<number[]> {
    this.#closed ??= sleep(SETTLE_MS).then(() => {
      clearInterval(this.#timer);
      this.#receiver.stop();
      const dropped = [...this.#receiver.dropped()];
      this.#drain();
      this.#receiver.close();
      return dropped;
    });
    return this.#closed;
  }

  #senderAt(at: number, socket: number): string {
    const batch = this.#batch;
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
    const batch = this.#batch;
    // One queue's worth at most, so that a flood cannot hold the event loop for ever.
    for (let budget = this.#queueBytes; budget > 0; ) {
      const length = this.#receiver.drain(batch);
      if (length === 0) return;
      budget -= length;
      for (let at = 0; at < length; ) {
        const end = at + HEADER_BYTES + batch.readUInt16LE(at + 14);
        const payload = batch.subarray(at + HEADER_BYTES, end);
        const socket = batch.readUInt16LE(at + 12);
        const sender = this.#senderAt(at + SENDER_AT, socket);
        this.#onDatagram(socket, payload, batch.readDoubleLE(at), batch.readUInt32LE(at + 8), sender);
        at = (end + 7) & ~7;
      }
    }
  }
}
