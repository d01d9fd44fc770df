import { write } from "node:fs";

type Log = (fields: object, message: string) => void;

/** The part of pino that we use, so that a host can pass its own logger. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}

const MAX_BACKLOG_BYTES = 32 * 2 ** 20;
const RETRY_MS = 20;
/** How long a reader that takes nothing keeps the process from exiting. */
const STALL_TIMEOUT_MS = 2000;
const NEWLINE = 0x0a;

/** A host's logger that throws loses its line, and harms no session. */
export function neverThrowing(logger: Logger): Logger {
  const at =
    (level: keyof Logger): Log =>
    (fields, message) => {
      try {
        logger[level](fields, message);
      } catch {
        // There is nowhere left to report it.
      }
    };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/**
 * Writes lines to stdout or stderr without ever blocking or throwing. Lines that a full disk, a closed pipe or a
 * stalled reader will not take are dropped, and writing goes on when it can. pino's own destination retries for ever.
 */
export class LogWriter {
  readonly #fd: number;
  #lines: string[] = [];
  #backlogBytes = 0;
  #isWriting = false;
  /** The last write ended within a line, so after a failure the next line must not be joined to it. */
  #isMidLine = false;

  constructor({ fd }: { fd: number }) {
    this.#fd = fd;
  }

  write(line: string): void {
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) return;
    this.#lines.push(line);
    this.#backlogBytes += line.length;
    if (!this.#isWriting) this.#writeBacklog();
  }

  #writeBacklog(): void {
    this.#isWriting = this.#lines.length > 0;
    if (!this.#isWriting) return;
    this.#backlogBytes = 0;
    this.#send(Buffer.from((this.#isMidLine ? "\n" : "") + this.#lines.splice(0).join("")), performance.now());
  }

  #send(bytes: Buffer, since: number): void {
    write(this.#fd, bytes, (error, written) => {
      if (error?.code === "EAGAIN") {
        const retry = setTimeout(() => this.#send(bytes, since), RETRY_MS);
        if (performance.now() - since > STALL_TIMEOUT_MS) retry.unref();
        return;
      }
      if (!error) this.#isMidLine = bytes[written - 1] !== NEWLINE;
      if (!error && written < bytes.length) this.#send(bytes.subarray(written), performance.now());
      else this.#writeBacklog();
    });
  }
}
