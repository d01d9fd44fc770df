import { monotonic, type Seconds } from "../../adapters/time.ts";
import type { Cache } from "../cache/cache.ts";
import type { Peer } from "./peer.ts";
import { type Pieces, roomSchema, writePieces } from "./protocol.ts";

const BYTES_A_CALL = 4 << 20;
const PIECES_A_CALL = 256;
const CALL_TIMEOUT: Seconds = 20;

/** Copies a cache to another edge, hottest first, until that one is full. */
export class CacheCopy {
  bytes = 0;
  readonly #cache: Cache;
  readonly #peer: Peer;
  readonly #heading: Omit<Pieces, "pieces">;
  readonly #given = new WeakSet<object>();
  #hasRoom = true;

  constructor(cache: Cache, peer: Peer, heading: Omit<Pieces, "pieces">) {
    this.#cache = cache;
    this.#peer = peer;
    this.#heading = heading;
  }

  /** Copies what has not been copied yet, for about `seconds` at most. */
  async run(seconds: Seconds, signal: AbortSignal): Promise<void> {
    const until = monotonic() + seconds;
    const hottest = this.#cache.transfer.hottest(this.#given);
    while (this.#hasRoom && monotonic() < until) {
      signal.throwIfAborted();
      const pieces: Pieces["pieces"][number][] = [];
      let bytes = 0;
      while (bytes < BYTES_A_CALL && pieces.length < PIECES_A_CALL) {
        const { value } = hottest.next();
        if (!value) break;
        pieces.push(value);
        bytes += value.bytes.length;
      }
      if (pieces.length === 0) return;
      const body = () => writePieces({ ...this.#heading, pieces });
      this.#hasRoom = (await this.#peer.call("cache", body, roomSchema, { signal, timeout: CALL_TIMEOUT })).hasRoom;
      this.bytes += bytes;
    }
  }
}
