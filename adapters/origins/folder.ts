import { type BigIntStats, constants, fstatSync } from "node:fs";
import { type FileHandle, open, realpath } from "node:fs/promises";
import { SlicecastError } from "../errors.ts";
import { unlessAborted } from "./abort.ts";
import { nameOf, type Origin, OriginError, type OriginRequest, type Sink } from "./exchange.ts";
import { pathOfKey, resolveLocally } from "./keys.ts";

const SCRATCH_BYTES = 256 << 10;
const MISSING = new Set(["ENOENT", "ENOTDIR", "ENAMETOOLONG", "ELOOP"]);

const tagOf = ({ ino, size, mtimeNs }: BigIntStats): string =>
  `"${[ino, size, mtimeNs].map((part) => part.toString(36)).join("-")}"`;

const missing = (key: string): OriginError =>
  new OriginError("refusal", key, "the folder has no such file", { code: "title-not-found" });

/** The regular files in a folder, read straight into the sink's memory. */
export class FolderOrigin implements Origin {
  readonly mirrors = 1;
  readonly #root: Buffer;

  /** `root` has no symbolic link in it. */
  constructor(root: string) {
    this.#root = Buffer.from(root.endsWith("/") ? root : `${root}/`);
  }

  async get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
    let file: FileHandle | undefined;
    try {
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      file = await open(await this.#locate(request.key), constants.O_NOFOLLOW | constants.O_NONBLOCK);
      signal.throwIfAborted();
      await send(file, request, sink, signal);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof SlicecastError) throw error;
      const name = nameOf(error);
      if (MISSING.has(name)) throw missing(request.key);
      throw new OriginError(name === "EACCES" ? "refusal" : "outage", request.key, `reading it failed (${name})`);
    } finally {
      await file?.close();
    }
  }

  resolve(key: string, _location: string | undefined, uri: string): string {
    return resolveLocally(key, uri);
  }

  async close(): Promise<void> {}

  /** File names are bytes, and need not be UTF-8. */
  async #locate(key: string): Promise<Buffer> {
    const name = Buffer.from(
      pathOfKey(key).replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16))),
      "latin1",
    );
    const path = await realpath(Buffer.concat([this.#root, name]), "buffer");
    if (path.subarray(0, this.#root.length).equals(this.#root)) return path;
    throw new OriginError("refusal", key, "a symbolic link leads out of the folder", { code: "title-not-allowed" });
  }
}

async function send(file: FileHandle, request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
  const { key, range, conditions, growing } = request;
  const stats = fstatSync(file.fd, { bigint: true });
  if (!stats.isFile()) throw missing(key);
  const length = Number(stats.size);
  const headers = { etag: tagOf(stats), "last-modified": stats.mtime.toUTCString(), date: new Date().toUTCString() };
  const head = { headers, length, mirror: 0, from: 0, to: 0 };
  if (conditions?.["if-none-match"] === headers.etag) return sink.head({ ...head, status: 304 });
  if (range && range.from >= length) return sink.head({ ...head, status: 416 });

  const [from, to] = [range?.from ?? 0, Math.min(range?.to ?? length, length)];
  sink.head({ ...head, status: 206, from, to });
  for (let at = from; at < to; ) {
    const into = sink.space() ?? Buffer.allocUnsafe(SCRATCH_BYTES);
    const { bytesRead } = await file.read(into, 0, Math.min(into.length, to - at), at);
    signal.throwIfAborted();
    // A file can be overwritten in place, so what was read counts only if it still is what it was.
    const after = fstatSync(file.fd, { bigint: true });
    if (bytesRead === 0 || (growing ? after.size < stats.size : tagOf(after) !== headers.etag)) {
      throw new OriginError("fault", key, 'the file keeps changing. If it is being recorded, list it in "growing"');
    }
    at += bytesRead;
    const pause = sink.write(into.subarray(0, bytesRead));
    if (pause) await unlessAborted(pause, signal);
  }
}
