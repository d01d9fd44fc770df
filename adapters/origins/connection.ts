import type { Socket } from "node:net";
import type { SecureContext } from "node:tls";
import type { buildConnector as Connector, Dispatcher } from "undici";
import buildConnector from "undici/lib/core/connect.js";
import Client from "undici/lib/dispatcher/client.js";
import type { Fields, Sink } from "./exchange.ts";

/** Small enough to stay in the processor's cache between the kernel's copy and ours. */
const READ_BYTES = 256 << 10;
const HEAD_PIECE_BYTES = 1024;
/** The kernel waits ever longer between tries, so after an outage a new start connects sooner. */
const CONNECT_MS = 4000;
const KEEP_ALIVE_MS = 60_000;

export interface Receiver extends Pick<Sink, "write"> {
  head(status: number, headers: Fields): void;
}

/**
 * Makes connections whose sockets all read into one buffer. Node otherwise allocates one for each read, which
 * costs three times as much as all the rest of a fill.
 */
export function connectionFactory(secureContext: SecureContext | undefined): (origin: string) => Connection {
  const owners = new WeakMap<Socket, Connection>();
  const onread = {
    buffer: Buffer.allocUnsafeSlow(READ_BYTES),
    callback(this: Socket, length: number, buffer: Buffer) {
      owners.get(this)?.receive(buffer.subarray(0, length));
    },
  };
  const connect = buildConnector({ secureContext, onread, timeout: CONNECT_MS } as Connector.BuildOptions);
  return (origin) => {
    const connection: Connection = new Connection(origin, (options, callback) => {
      const socket = connect(options, callback) as unknown as Socket;
      owners.set(socket, connection);
      return socket;
    });
    return connection;
  };
}

/** One kept-alive HTTP/1.1 connection, which carries one request at a time and reconnects when it must. */
export class Connection {
  readonly #client: Dispatcher;
  #socket: Socket | undefined;
  /** What undici's next `read()` gets. */
  #unread: Buffer | undefined;
  #inBody = false;
  #paused = false;

  constructor(origin: string, connect: (...args: Parameters<Connector.connector>) => Socket) {
    this.#client = new Client(origin, {
      connect: (options, callback) => this.#adopt(connect(options, callback)),
      // The cache times every exchange by its progress.
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: KEEP_ALIVE_MS,
    });
  }

  get connected(): boolean {
    return this.#socket?.destroyed === false;
  }

  /** After a rejection the connection must be closed. */
  get(path: string, headers: Record<string, string>, receiver: Receiver, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = () => reject(signal.reason);
      signal.addEventListener("abort", abort, { once: true });
      this.#client.dispatch(
        { method: "GET", path, headers },
        {
          onConnect() {},
          onHeaders: (status, raw) => {
            if (status < 200 || signal.aborted) return true;
            this.#inBody = true;
            receiver.head(status, fieldsOf(raw));
            return true;
          },
          onData: (bytes) => {
            const pause = signal.aborted ? undefined : receiver.write(bytes);
            if (pause && !this.#paused) {
              this.#pause(true);
              pause.then(() => signal.aborted || this.#pause(false));
            }
            return true;
          },
          onComplete: () => {
            this.#inBody = false;
            this.#pause(false);
            signal.removeEventListener("abort", abort);
            resolve();
          },
          onError: reject,
        },
      );
    });
  }

  /** Hands undici what the socket has just read. undici parses it at once, and keeps only the pieces of a head. */
  receive(bytes: Buffer): void {
    let at = 0;
    for (; !this.#inBody && at < bytes.length && this.connected; at += HEAD_PIECE_BYTES) {
      this.#parse(Buffer.from(bytes.subarray(at, at + HEAD_PIECE_BYTES)));
    }
    if (at < bytes.length && this.connected) this.#parse(at > 0 ? bytes.subarray(at) : bytes);
  }

  async close(): Promise<void> {
    const closed = this.#client.destroy();
    // undici does not know of a socket that is still connecting.
    this.#socket?.destroy();
    await closed;
  }

  #parse(bytes: Buffer): void {
    this.#unread = bytes;
    this.#socket?.emit("readable");
    this.#unread = undefined;
  }

  #adopt(socket: Socket): void {
    this.#socket = socket;
    const read = socket.read.bind(socket);
    socket.read = (size) => {
      const bytes = this.#unread;
      this.#unread = undefined;
      // The socket's own `read` would start it again.
      return bytes ?? (this.#paused && size === undefined ? null : read(size));
    };
  }

  /** undici's own pause would keep a view of the shared buffer, so the socket is stopped under it. */
  #pause(paused: boolean): void {
    if (paused === this.#paused) return;
    this.#paused = paused;
    if (paused) this.#socket?.pause();
    else this.#socket?.resume();
  }
}

function fieldsOf(raw: Buffer[]): Fields {
  const fields: Record<string, string> = Object.create(null);
  for (let i = 0; i < raw.length; i += 2) {
    const name = (raw[i] as Buffer).toString("latin1").toLowerCase();
    const value = (raw[i + 1] as Buffer).toString("latin1").trim();
    // A cookie may hold commas, so each keeps a line of its own.
    fields[name] = name in fields ? fields[name] + (name === "set-cookie" ? "\n" : ", ") + value : value;
  }
  return fields;
}
