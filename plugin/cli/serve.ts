import type { RequestListener } from "node:http";
import { Command } from "commander";
import { pino } from "pino";
import { Edge } from "../edge.ts";
import { listen } from "../http/listen.ts";
import { LogWriter } from "../logger.ts";
import { addSettingFlags, readSettings } from "./settings.ts";

/** What the log's reader gets for the last lines, once all else has closed. */
const EXIT_TIMEOUT_MS = 5000;

function writerTo(stream: typeof process.stdout | typeof process.stderr): LogWriter {
  // Node makes a terminal's writes block, so one that is paused would hold up the exit.
  if (stream.isTTY) (stream as unknown as { _handle: { setBlocking(on: boolean): void } })._handle.setBlocking(false);
  return new LogWriter(stream);
}

async function serve(flags: Record<string, unknown>): Promise<void> {
  const { parsed, options } = await readSettings(flags, process.env);
  const logger = parsed.logger ?? pino({ level: parsed.logLevel }, writerTo(process.stdout));
  const stderr = writerTo(process.stderr);

  // The port is taken first, so that a second copy fails before it can resume the first one's sessions.
  const early: Parameters<RequestListener>[] = [];
  const listener = await listen(parsed.listen, "listen", (...request) => early.push(request));
  try {
    const edge = await Edge.create({ ...options, logger }, { isStandalone: true });
    listener.server.removeAllListeners("request").on("request", edge.middleware);
    for (const request of early.splice(0)) edge.middleware(...request);

    const stopped = new Promise((resolve) => {
      let timeout = parsed.drainTimeout;
      const stop = () => {
        resolve(edge.drain({ timeout }));
        if (timeout > 0) stderr.write(`Draining for up to ${timeout} s. Signal again to stop at once.\n`);
        timeout = 0;
      };
      process.on("SIGTERM", stop).on("SIGINT", stop);
    });

    // On stderr, so that stdout holds nothing but the log, and the log no token.
    const { rtsp, control = listener.url } = edge.urls;
    const lines = [
      `slicecast is listening on ${listener.url}`,
      `  dashboard: ${control}/_slicecast/`,
      rtsp && `  RTSP: ${rtsp}`,
      !parsed.token && `  token: ${edge.token}`,
    ];
    stderr.write(`${lines.filter(Boolean).join("\n")}\n`);

    await stopped;
    await edge.close();
    setTimeout(() => process.exit(), EXIT_TIMEOUT_MS).unref();
  } finally {
    await listener.close();
  }
}

export const serveCommand = (): Command =>
  addSettingFlags(new Command("serve").description("Run an edge: HTTP, the control API, and RTSP if asked."))
    .addHelpText("after", "\nRepeat a flag for a list. --read-ahead is also SLICECAST_READ_AHEAD, and so on.")
    .action(serve);
