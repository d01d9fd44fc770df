import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { type PlayRequest, type SessionInfo, sessionSchema } from "../playout/session/request.ts";
import { type SetupRecord, setupRecordSchema } from "../rtsp/session/setup-record.ts";
import type { Delivery } from "./webhook.ts";

const FORMAT_VERSION = 1;

export interface SavedSession {
  /** Checked when it is played again, so that one request that is no longer valid costs only its own session. */
  request: PlayRequest;
  session: SessionInfo;
  /** When `session` was last true, in milliseconds since the epoch. */
  seenAt: number;
  /** For one that was set up over RTSP. */
  rtsp?: SetupRecord | undefined;
}

export interface State {
  sessions: SavedSession[];
  events: Delivery[];
}

const fileSchema = z.object({
  sessions: z.array(
    z.object({
      request: z.custom<PlayRequest>((value) => value instanceof Object),
      session: sessionSchema,
      seenAt: z.number(),
      rtsp: setupRecordSchema.optional(),
    }),
  ),
  events: z.array(z.object({ id: z.string(), type: z.string(), sessionId: z.string(), body: z.string() })),
});

const unusable = (path: string, why: string) => new SlicecastError("invalid-option", `stateFile: ${path} ${why}`);

/** A file that is not ours is refused, because the next save would overwrite it. */
export async function readState(path: string): Promise<State> {
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return "";
    throw unusable(path, `cannot be read (${error.code}).`);
  });
  if (text.trim() === "") return { sessions: [], events: [] };
  let version: unknown;
  try {
    const file = JSON.parse(text);
    version = file.version;
    if (version === FORMAT_VERSION) return fileSchema.parse(file);
  } catch {
    version = undefined;
  }
  const fault =
    typeof version === "number"
      ? `has format version ${version}, and this release reads version ${FORMAT_VERSION}`
      : "is damaged, or is not a state file";
  throw unusable(path, `${fault}. Move it away to start without its sessions.`);
}

/** In characters, since one playlist may be as long as a hundred sessions. */
const PIECE_LENGTH = 32_768;

/** The file's text in pieces. Each is written before the next is made, so a large one never holds the event loop. */
function* pieces(lists: Record<keyof State, Iterable<unknown>>): Generator<string> {
  let text = `{"version":${FORMAT_VERSION}`;
  for (const [name, items] of Object.entries(lists)) {
    text += `,\n"${name}":[`;
    let count = 0;
    for (const item of items) {
      text += `${count++ > 0 ? "," : ""}\n${JSON.stringify(item)}`;
      if (text.length < PIECE_LENGTH) continue;
      yield text;
      text = "";
    }
    text += "]";
  }
  yield `${text}}\n`;
}

/** Whenever the process or the machine stops, the file is either the old one or the new one. */
export async function writeState(
  path: string,
  state: { sessions: Iterable<SavedSession>; events: Iterable<Delivery> },
): Promise<void> {
  try {
    // RTSP ids steer streams. A file that is already there would keep its own mode and owner.
    await rm(`${path}.tmp`, { force: true });
    await writeFile(`${path}.tmp`, pieces(state), { flag: "wx", mode: 0o600, flush: true });
    await rename(`${path}.tmp`, path);
  } catch (error) {
    throw unusable(path, `cannot be written (${(error as NodeJS.ErrnoException).code}). Its folder must be writable.`);
  }
}
