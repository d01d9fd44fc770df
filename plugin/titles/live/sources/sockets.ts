// The UDP sockets of all channels, on one receiving thread. Sources with the same address share a socket.
import { ARRIVAL, type ListenAddress, type OnArrival, Receiver } from "../../../../addon/addon.ts";

/** What may wait while the event loop is blocked: over 2 s of 250 channels. Only the part that is used takes memory. */
const QUEUE_BYTES = 256 << 20;
/** The smallest socket buffer that Linux gives by default holds this much of 80 Mb/s. */
const GATHER_MS = 24;

export interface DatagramSink {
  /** The datagram is valid only during the call. */
  take(batch: Buffer, from: number, to: number): void;
  /** So many found no room here before the next. */
  noteDropped?(datagrams: number): void;
}

interface Socket {
  readonly key: string;
  sinks: DatagramSink[];
}

export class Sockets {
  #receiver: Receiver | undefined;
  readonly #sockets: (Socket | undefined)[] = [];

  /** Throws if the address cannot be had. Returns what ends the listening. */
  listen({ host, port, localaddr, sources }: ListenAddress, sink: DatagramSink): () => void {
    const address = { host, port, localaddr, sources };
    const key = JSON.stringify(address);
    let index = this.#sockets.findIndex((socket) => socket?.key === key);
    if (index < 0) {
      index = this.#receiver?.add(address) ?? 0;
      this.#receiver ??= new Receiver([address], QUEUE_BYTES, GATHER_MS);
      this.#sockets[index] = { key, sinks: [] };
    }
    const socket = this.#sockets[index] as Socket;
    socket.sinks.push(sink);
    return () => {
      socket.sinks = socket.sinks.filter((other) => other !== sink);
      if (socket.sinks.length === 0) this.#remove(index);
    };
  }

  /** Hands every source what has come. */
  drain(): void {
    this.#receiver?.drain(this.#deliver);
  }

  readonly #deliver: OnArrival = (index, batch, from, to) => {
    const dropped = batch.readUInt32LE(from + ARRIVAL.dropped);
    for (const sink of this.#sockets[index]?.sinks ?? []) {
      if (dropped > 0) sink.noteDropped?.(dropped);
      sink.take(batch, from, to);
    }
  };

  #remove(index: number): void {
    this.#receiver?.remove(index);
    this.#sockets[index] = undefined;
    this.drain();
    if (this.#sockets.some(Boolean)) return;
    this.#receiver?.close();
    this.#receiver = undefined;
  }
}
