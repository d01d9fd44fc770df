// AES-128 (RFC 8216, 5.2). What is decrypted is a derived object, which no request can name.
import { createDecipheriv, createHash } from "node:crypto";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Encryption } from "../../../adapters/hls/segment-tags.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Cache, Recipe, Version } from "../../cache/cache.ts";
import { Findings } from "../findings.ts";
import type { Wait } from "../source.ts";
import { type Bytes, checkSize, wholeOf } from "./segment.ts";
import { isDamage, type Snapshot } from "./snapshot.ts";

const KEY_BYTES = 16;
const BASE64_URI = /^data:[^,]*;base64,/i;

/** By playlist. So its sessions share one request, even for a key that the origin lets nobody cache. */
const keys = new Findings<Buffer>(256);

/** No message quotes the key or its URI, which may hold it. */
async function fetchKey(
  cache: Cache,
  { version: playlist }: Snapshot,
  uri: string,
  { deadline }: Wait,
): Promise<Buffer> {
  const checked = (length: number): void => {
    if (length === KEY_BYTES) return;
    const detail = `${titleOfKey(playlist.key)} names a key of ${length} bytes. An AES-128 key is ${KEY_BYTES} bytes of binary, not text.`;
    throw new SlicecastError("invalid-playlist", detail);
  };
  if (BASE64_URI.test(uri)) {
    const key = Buffer.from(uri.replace(BASE64_URI, ""), "base64");
    checked(key.length);
    return key;
  }
  // A live encoder may put a new key under an old name.
  const version = await cache.open(cache.resolve(playlist, uri), { deadline, maxAge: 0, staleIfError: true });
  checked(version.length);
  return cache.read(version, 0, KEY_BYTES, { deadline });
}

function ivOf(sequence: number): Buffer {
  const iv = Buffer.alloc(KEY_BYTES);
  iv.writeBigUInt64BE(BigInt(sequence), 8);
  return iv;
}

/** The cache keeps the recipe, so it is made here, where it holds on to no playlist. */
function decrypt(
  cache: Cache,
  { version, from, to }: Bytes,
  key: Buffer,
  iv: Uint8Array,
  wait: Wait,
): Promise<Version> {
  const name = `clear ${from}-${to} ${createHash("sha256").update(key).update(iv).digest("base64url")}`;
  const make: Recipe["make"] = async (read) => {
    const cipher = await read(version, from, to);
    try {
      const decipher = createDecipheriv("aes-128-cbc", key, iv);
      return Buffer.concat([decipher.update(cipher), decipher.final()]);
    } catch {
      const detail = `${titleOfKey(version.key)} cannot be decrypted: its key is the wrong one, or it is cut short.`;
      throw new SlicecastError("invalid-media", detail);
    }
  };
  return cache.derive(version, name, { make }, wait);
}

export async function decrypted(
  cache: Cache,
  snapshot: Snapshot,
  bytes: Bytes,
  { uri, iv, sequence }: Encryption & { sequence: number },
  wait: Wait,
): Promise<Bytes> {
  const key = await unlessAborted(
    keys.of(snapshot.version, [uri], () => fetchKey(cache, snapshot, uri, wait)),
    wait.signal,
  );
  try {
    return wholeOf(await decrypt(cache, checkSize(bytes), key, iv ?? ivOf(sequence), wait));
  } catch (error) {
    if (isDamage(error)) keys.forget(snapshot.version, [uri]);
    throw error;
  }
}
