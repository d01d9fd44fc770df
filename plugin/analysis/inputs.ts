// Analyses what is stored: a file, a capture or a URL.
import { readSync } from "node:fs";
import { open } from "node:fs/promises";
import { unescape as percentDecode } from "node:querystring";
import { SlicecastError } from "../../adapters/errors.ts";
import { looksLike } from "../../adapters/mpegts/sync.ts";
import { isCapture, startsCapture } from "../../adapters/pcap/capture.ts";
import type { Seconds } from "../../adapters/time.ts";
import { Analyser, type AnalyserOptions } from "./analyser.ts";
import type { Analysis } from "./report.ts";

export interface InputOptions extends AnalyserOptions {
  /** Stop after this much of the stream. */
  readonly duration?: Seconds;
  readonly flow?: string;
  readonly fec?: boolean;
  /** Ends the reading early. What has been read is still reported. */
  readonly signal?: AbortSignal;
}

/** Whole packets of each of the three sizes, so that pieces of a sound file need no joining. */
const PIECE_BYTES = 2 * 153_408;
const PIECES_IN_A_TURN = 512;
/** With a duration, the time is looked at after each of these. */
const STEP_BYTES = 188 * 16;
const MOST_JUNK_BYTES = 16 << 20;

/** Takes a piece, which is valid only during the call, and says whether it wants another. */
type Take = (piece: Uint8Array) => boolean;

/** Pieces stay in the core's cache between the read and the analysis, which a read on another thread would lose. */
async function readFile(path: string, take: Take): Promise<void> {
  const file = await open(path);
  const buffer = new Uint8Array(PIECE_BYTES);
  try {
    const isRegular = (await file.stat()).isFile();
    for (let count = 1; ; count++) {
      // A pipe may block for ever, and signals are seen only between turns of the event loop.
      const takesTurn = !isRegular || count % PIECES_IN_A_TURN === 0;
      const length = takesTurn ? (await file.read(buffer)).bytesRead : readSync(file.fd, buffer, 0, PIECE_BYTES, null);
      if (length === 0 || !take(length < PIECE_BYTES ? buffer.subarray(0, length) : buffer)) return;
    }
  } finally {
    await file.close();
  }
}

async function analysePieces(source: string, read: (take: Take) => Promise<void>, options: InputOptions) {
  const { duration, signal } = options;
  const analyser = new Analyser(options);
  const isOver = () => duration !== undefined && analyser.time.least >= duration;
  let head: Buffer | undefined;
  await read((piece) => {
    head ??= Buffer.from(piece.subarray(0, 64));
    if (analyser.bytes === 0 && startsCapture(head)) {
      throw new SlicecastError("invalid-capture", `${source} is a capture, which is read only from a regular file`);
    }
    if (duration === undefined) analyser.push(piece);
    else
      for (let at = 0; at < piece.length && !isOver(); at += STEP_BYTES)
        analyser.push(piece.subarray(at, at + STEP_BYTES));
    return !isOver() && !signal?.aborted && (analyser.packets > 0 || analyser.bytes < MOST_JUNK_BYTES);
  }).catch((error) => {
    if (!signal?.aborted || !head) throw error;
  });
  const report = analyser.finish();
  if (report.packets > 0) return { source, ...report };
  const seems = looksLike(head ?? Buffer.alloc(0));
  throw new SlicecastError("not-transport-stream", `${source} is not a transport stream: it looks like ${seems}`);
}

async function analyseCapture(path: string, options: InputOptions): Promise<Analysis> {
  const { duration = Infinity, signal } = options;
  const { chooseFlow, readFlow } = await import("../../adapters/pcap/flows.ts");
  const { DeliveryAnalyser } = await import("./delivery.ts");
  const flow = await chooseFlow(path, options.flow);
  const analyser = new DeliveryAnalyser({ ...options, fec: options.fec || flow.fecKeys.length > 0 });
  for await (const { datagrams } of readFlow(path, flow, { withFec: true })) {
    for (const { payload, time, isFec } of datagrams) {
      if (isFec) analyser.pushFec(payload);
      else if (analyser.elapsed < duration) analyser.push(payload, time);
    }
    if (analyser.elapsed >= duration || signal?.aborted) break;
  }
  return { source: `${path} ${flow.name}`, ...analyser.finish() };
}

/** A transport stream or a capture, told apart by content. */
export async function analyseFile(path: string, options: InputOptions = {}): Promise<Analysis> {
  try {
    if (await isCapture(path)) return await analyseCapture(path, options);
    if (options.flow) throw new SlicecastError("invalid-option", `--flow is for captures, and ${path} is not one`);
    return await analysePieces(path, (take) => readFile(path, take), options);
  } catch (cause) {
    if (!(cause instanceof Error && "syscall" in cause)) throw cause;
    throw new SlicecastError("title-not-found", `${path} cannot be read: ${cause.message}`, { cause });
  }
}

export async function analyseUrl(url: URL, options: InputOptions = {}): Promise<Analysis> {
  // A password or a signed query stays out of reports and errors.
  const source = url.origin + url.pathname;
  const credentials = Buffer.from(percentDecode(`${url.username}:${url.password}`)).toString("base64");
  const headers: Record<string, string> = url.username ? { authorization: `Basic ${credentials}` } : {};
  try {
    const response = await fetch(source + url.search, { headers, signal: options.signal });
    const read = async (take: Take) => {
      for await (const piece of response.body ?? []) if (!take(piece)) return;
    };
    if (response.ok) return await analysePieces(source, read, options);
    await response.body?.cancel();
    const code = response.status === 404 ? "title-not-found" : "origin-failed";
    throw new SlicecastError(code, `${source} answered with status ${response.status}`);
  } catch (error) {
    if (error instanceof SlicecastError) throw error;
    const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    throw new SlicecastError("origin-failed", `${source} cannot be read: ${message || code}`);
  }
}
