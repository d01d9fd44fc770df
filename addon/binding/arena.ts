// The arena, with types. arena.cpp is the other side.
import { loadBinary } from "../load.ts";

export interface NativeArena {
  view(from: number, length: number): ArrayBuffer;
  isolate(address: number, bytes: number): boolean;
  renew(address: number, bytes: number): void;
  send(address: number, bytes: number, socket: number, head: string, givesPages: boolean, hasMore: boolean): number;
  close(): void;
}

export interface ArenaExports {
  Arena: new (bytes: number) => NativeArena;
}

/** An external buffer of 4 GiB or more aborts Node 20, so JavaScript sees the arena in pieces. */
export const CHUNK_BYTES = 2 ** 30;

export class Arena {
  readonly native: NativeArena;
  readonly chunks: readonly Buffer[];

  constructor(bytes: number) {
    this.native = new (loadBinary() as ArenaExports).Arena(bytes);
    this.chunks = Array.from({ length: Math.ceil(bytes / CHUNK_BYTES) }, (_, n) =>
      Buffer.from(this.native.view(n * CHUNK_BYTES, Math.min(CHUNK_BYTES, bytes - n * CHUNK_BYTES))),
    );
  }

  /** Readies whole pages for being given to sockets. False if they could not be renewed afterwards. */
  isolate(address: number, bytes: number): boolean {
    return this.native.isolate(address, bytes);
  }

  /**
   * Puts `head` and then some bytes on a stream socket, as far as it has room, and returns how many of both it took.
   * Pages that are given, in place of a copy, must be renewed before they are written again.
   */
  send(address: number, bytes: number, socket: number, head: string, givesPages: boolean, hasMore: boolean): number {
    return this.native.send(address, bytes, socket, head, givesPages, hasMore);
  }

  /** Puts new pages in the place of some, which stay as they are for the sockets that have them. */
  renew(address: number, bytes: number): void {
    this.native.renew(address, bytes);
  }

  /** Gives the pages back. Views stay valid, and read zeros. */
  close(): void {
    this.native.close();
  }
}
