// `replay --verify`: judges each title by what the relay sends, and by what it had to drop to send that.
import { join } from "node:path";
import { SlicecastError } from "../../../adapters/errors.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import type { AnalyserOptions } from "../../analysis/analyser.ts";
import { analyseFile, analyseUrl } from "../../analysis/inputs.ts";
import { verify } from "../../analysis/live.ts";
import type { Analysis, Fault, Report } from "../../analysis/report.ts";
import type { Input } from "./input.ts";

interface Options extends AnalyserOptions {
  readonly flow?: string;
  readonly signal: AbortSignal;
  /** Only a stretch of the title is played. */
  readonly isPartial: boolean;
}

type SyncErrors = Pick<Report, "faults" | "skippedBytes"> & { errors: Record<"1.1" | "1.2", number> };

/** The relay regains sync by itself, so only its input shows where that was lost. */
async function syncErrorsOf(
  input: Input,
  title: string,
  skippedBytes: number,
  options: Options,
): Promise<SyncErrors | undefined> {
  const { location, isRemote, isFolder } = input;
  const { flow, signal, isPartial } = options;
  if (skippedBytes === 0 && (isRemote || isPartial)) return undefined;
  if (!/\.m3u8?$/i.test(title)) {
    const path = isFolder ? join(location, title) : location;
    try {
      return await (isRemote ? analyseUrl(new URL(location), { signal }) : analyseFile(path, { flow, signal }));
    } catch (error) {
      if (!(error instanceof SlicecastError)) throw error;
    }
  }
  // It is not one transport stream that can be read again, so the relay's count is all that is known.
  if (skippedBytes < PACKET_BYTES) return undefined;
  const detail = `${skippedBytes} bytes of the input were dropped to regain sync`;
  const fault: Fault = { check: "1.1", pid: null, time: null, offset: 0, cause: "source", detail };
  return { errors: { "1.1": 1, "1.2": 0 }, faults: [fault], skippedBytes };
}

/** `send` plays the title to a destination. In a folder, a title that cannot be played fails by itself. */
export async function verifyTitle(
  input: Input,
  title: string,
  send: (destination: string) => Promise<{ skippedBytes: number } | undefined>,
  options: Options,
): Promise<Analysis> {
  let skippedBytes = 0;
  let unplayable: string | undefined;
  const play = async (destination: string) => {
    try {
      skippedBytes = (await send(destination))?.skippedBytes ?? 0;
    } catch (error) {
      if (!input.isFolder || !(error instanceof SlicecastError) || error.code.startsWith("invalid-")) throw error;
      unplayable = error.detail;
    }
  };
  const sent = await verify(title, play, options);
  if (unplayable) return { ...sent, unplayable };
  const found = await syncErrorsOf(input, title, skippedBytes, options);
  if (!found) return sent;
  const counts = { "1.1": found.errors["1.1"], "1.2": found.errors["1.2"] };
  return {
    ...sent,
    skippedBytes: found.skippedBytes,
    errors: { ...sent.errors, ...counts },
    causes: { ...sent.causes, source: { ...sent.causes.source, ...counts } },
    faults: [...found.faults.filter(({ check }) => check in counts), ...sent.faults],
  };
}
