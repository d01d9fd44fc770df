// The receiver, with types. receiver.cpp is the other side.
import { SlicecastError } from "../../adapters/errors.ts";
import { loadBinary } from "../load.ts";

export interface ListenAddress {
  /** A local IP address, or a multicast group to join. */
  readonly host: string;
  /** Zero takes a free one. */
  readonly port: number;
  /** An address of the interface to join on. */
  readonly localaddr?: string;
  /** Makes the join source-specific. */
  readonly sources?: readonly string[];
}

interface NativeReceiver {
  add(address: Required<ListenAddress>): number;
  remove(socket: number): void;
  /** Moves whole arrivals, laid out as in receiver.h, and returns the bytes written. */
  drain(into: Uint8Array): number;
  ports(): Float64Array;
  dropped(): Float64Array;
  stop(): void;
  close(): void;
}

export interface ReceiverExports {
  Receiver: new (addresses: Required<ListenAddress>[], queueBytes: number, gatherMs?: number) => NativeReceiver;
}

/** Where the fields of an `Arrival` lie, from the start of its datagram. */
export const ARRIVAL = { seconds: -48, dropped: -40, socket: -36, bytes: -34, sender: -32 } as const;
const HEADER_BYTES = -ARRIVAL.seconds;

/** The datagram is `batch[from, to)`, and is valid only during the call. */
export type OnArrival = (socket: number, batch: Buffer, from: number, to: number) => void;

const complete = ({ host, port, localaddr = "", sources = [] }: ListenAddress) => ({ host, port, localaddr, sources });

function listening<T>(open: () => T): T {
  try {
    return open();
  } catch (cause) {
    const { message } = cause as Error;
    const hasNoRoute = /^cannot join .*No such device$/.test(message);
    const advice = hasNoRoute ? ". No route leads to the group, so pick an interface with ?localaddr=ADDRESS." : "";
    throw new SlicecastError("destination-unusable", message + advice, { cause });
  }
}

/** Receives UDP on a thread of its own, into a queue. A socket is known by its place among the addresses. */
export class Receiver {
  readonly #native: NativeReceiver;
  readonly #queueBytes: number;
  readonly #batch = Buffer.allocUnsafeSlow(1 << 18);

  /** The thread lets datagrams gather for `gatherMs` between two rounds. */
  constructor(addresses: readonly ListenAddress[], queueBytes: number, gatherMs?: number) {
    const exports = loadBinary() as ReceiverExports;
    this.#native = listening(() => new exports.Receiver(addresses.map(complete), queueBytes, gatherMs));
    this.#queueBytes = queueBytes;
  }

  get ports(): number[] {
    return [...this.#native.ports()];
  }

  /** For each socket, the datagrams that have found no room here. */
  get dropped(): number[] {
    return [...this.#native.dropped()];
  }

  add(address: ListenAddress): number {
    return listening(() => this.#native.add(complete(address)));
  }

  /** Its datagrams that are queued stay, so drain them before the next `add`. */
  remove(socket: number): void {
    this.#native.remove(socket);
  }

  /** Hands over one queue's worth at most, so that a flood cannot hold the event loop for ever. */
  drain(onArrival: OnArrival): void {
    const batch = this.#batch;
    for (let budget = this.#queueBytes; budget > 0; ) {
      const length = this.#native.drain(batch);
      if (length === 0) return;
      budget -= length;
      for (let from = HEADER_BYTES; from <= length; ) {
        const to = from + batch.readUInt16LE(from + ARRIVAL.bytes);
        onArrival(batch.readUInt16LE(from + ARRIVAL.socket), batch, from, to);
        from = ((to + 7) & ~7) + HEADER_BYTES;
      }
    }
  }

  /** Queues what the kernel still holds, and receives no more. */
  stop(): void {
    this.#native.stop();
  }

  close(): void {
    this.#native.close();
  }
}
