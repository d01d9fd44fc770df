import { createCipheriv } from "node:crypto";
import { onTestFinished, vi } from "vitest";
import { createOrigin, type OriginOptions } from "../../adapters/origins/origin.ts";
import { monotonic } from "../../adapters/time.ts";
import { Cache, type CacheOptions, type Pin, type Version } from "../../plugin/cache/cache.ts";
import { type Content, type OriginBehaviour, startOrigin } from "./servers/origin.ts";

export const BLOCK = 256 << 10;

/** The same bytes for the same seed, with no stretch like another. */
export const noise = (length: number, seed = 0): Buffer =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));

type Settings = Partial<Omit<CacheOptions, "origin">> & Omit<OriginOptions, "origin">;

/** A cache that is closed when the test ends. `skip` moves its clock on. */
export function cacheOf(origin: OriginOptions["origin"], settings: Settings = {}) {
  let skipped = 0;
  const cache = new Cache({
    memory: 256 * BLOCK,
    sliceSize: 8 * BLOCK,
    protection: 10,
    heat: "audience",
    clock: () => monotonic() + skipped,
    ...settings,
    origin: createOrigin({ ...settings, origin }),
  });
  onTestFinished(() => cache.close());
  return {
    cache,
    skip: (seconds: number) => {
      skipped += seconds;
    },
    open: (key: string, options = {}) => cache.open(key, { deadline: cache.now(), ...options }),
    read: (version: Version, from = 0, to = version.length) => cache.read(version, from, to, { deadline: cache.now() }),
    /** Reads as a session does: through a sliding window of pins in a reserve of its own. */
    async stream(version: Version, { window = 4, from = 0, onBytes = (_bytes: Buffer) => {} } = {}) {
      const reserve = cache.reserve(window);
      if (!reserve) throw new Error("The stream does not fit.");
      const pins: Pin[] = [];
      const pieces = [];
      try {
        for (let offset = from; offset < version.length || pins.length > 0; pins.shift()?.release()) {
          for (; pins.length < window && offset < version.length; offset += cache.blockBytes) {
            pins.push(reserve.pin(version, offset, cache.now() + pins.length, true));
          }
          const bytes = Buffer.from(await bytesOf(pins[0] as Pin));
          pieces.push(bytes);
          await onBytes(bytes);
        }
        return Buffer.concat(pieces);
      } finally {
        for (const pin of pins) pin.release();
        reserve.release();
      }
    },
  };
}

/** An origin that is closed when the test ends. Its answers stay fresh for an hour unless `headers` say otherwise. */
export async function originOf(files: Record<string, Content>, behaviour: OriginBehaviour = {}) {
  const origin = await startOrigin(files, { headers: { "cache-control": "max-age=3600" }, ...behaviour });
  onTestFinished(() => origin.close());
  return origin;
}

export async function cacheWith(
  files: Record<string, Content>,
  behaviour: OriginBehaviour = {},
  settings: Settings = {},
) {
  const origin = await originOf(files, behaviour);
  return { origin, ...cacheOf(origin.url, settings) };
}

/** A view of the pinned block, once it is in. */
export async function bytesOf(pin: Pin): Promise<Buffer> {
  if (!pin.block && !pin.error) await new Promise<void>((resolve) => pin.onSettled(resolve));
  if (!pin.block) throw pin.error;
  return pin.block.chunk.subarray(pin.block.at, pin.block.at + pin.block.length);
}

/** Holds an origin's answers back until it is opened. */
export function gate() {
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { opened, open };
}

/** Waits for an assertion to hold, however busy the machine is. */
export const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 50_000, interval: 5 });
