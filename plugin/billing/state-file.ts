import { type FileHandle, open, readFile, rename, rm, writeFile } from "node:fs/promises";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { loadAddon } from "../../addon/addon.ts";
import { type MultiplexState, multiplexStateSchema } from "../playout/multiplex/options.ts";
import { type ChannelState, channelStateSchema } from "../titles/live/options.ts";
import { type SavedSession, savedSessionSchema } from "./saved-session.ts";
import type { Delivery } from "./webhook.ts";

const FORMAT_VERSION = 1;

interface State {
  multiplexes: MultiplexState[];
  channels: ChannelState[];
  /** The multiplexes that another edge has taken over. */
  elsewhere: string[];
  sessions: SavedSession[];
  events: Delivery[];
}

const fileSchema = z.object({
  multiplexes: z.array(multiplexStateSchema).default([]),
  channels: z.array(channelStateSchema).default([]),
  elsewhere: z.array(z.string()).default([]),
  sessions: z.array(savedSessionSchema),
  events: z.array(z.object({ id: z.string(), type: z.string(), sessionId: z.string(), body: z.string() })),
});

const unusable = (path: string, why: string) => new SlicecastError("invalid-option", `stateFile: ${path} ${why}`);

const unwritable = (path: string, error: unknown) =>
  unusable(path, `cannot be written (${(error as NodeJS.ErrnoException).code ?? error}). Its folder must be writable.`);

/** A file that is not ours is refused, because the next save would overwrite it. */
async function readState(path: string): Promise<State> {
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return "";
    throw unusable(path, `cannot be read (${error.code}).`);
  });
  if (text.trim() === "") return { multiplexes: [], channels: [], elsewhere: [], sessions: [], events: [] };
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

/** The lock is on a file beside the state file, since each save replaces that. */
async function lock(path: string): Promise<FileHandle> {
  const { tryLock } = loadAddon();
  let handle: FileHandle | undefined;
  try {
    handle = await open(`${path}.lock`, "a", 0o600);
    if (tryLock(handle.fd)) return handle;
  } catch (error) {
    await handle?.close();
    throw unwritable(path, error);
  }
  await handle.close();
  throw unusable(path, "is in use by another edge. Stop that edge first, or give this one a file of its own.");
}

/** One edge at a time has it open, since two would both send each of its sessions. */
export class StateFile {
  /** What the process before left. */
  readonly saved: State;
  readonly #path: string;
  readonly #lock: FileHandle;

  static async open(path: string): Promise<StateFile> {
    const handle = await lock(path);
    try {
      const file = new StateFile(path, handle, await readState(path));
      // Found out now, a folder that cannot be written is an error; at the next crash it would be lost sessions.
      await file.write(file.saved);
      return file;
    } catch (error) {
      await handle.close();
      throw error;
    }
  }

  private constructor(path: string, handle: FileHandle, saved: State) {
    this.#path = path;
    this.#lock = handle;
    this.saved = saved;
  }

  /** Whenever the process or the machine stops, the file is either the old one or the new one. */
  async write(state: { [List in keyof State]: Iterable<State[List][number]> }): Promise<void> {
    const path = this.#path;
    try {
      // RTSP ids steer streams. A file that is already there would keep its own mode and owner.
      await rm(`${path}.tmp`, { force: true });
      await writeFile(`${path}.tmp`, pieces(state), { flag: "wx", mode: 0o600, flush: true });
      await rename(`${path}.tmp`, path);
    } catch (error) {
      throw unwritable(path, error);
    }
  }

  /** Leaves it to the next edge. */
  close(): Promise<void> {
    return this.#lock.close();
  }
}
