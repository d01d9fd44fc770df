import type { RequestListener } from "node:http";
import { Command } from "commander";
import { pino } from "pino";
import { createEdge } from "../edge.ts";
import { listen } from "../http/listen.ts";
import { addSettingFlags, readSettings } from "./settings.ts";

/** Past this, lines are dropped: a log reader that has stopped must not stop the streams. */
const LOG_BACKLOG_BYTES = 32 * 2 ** 20;

async function serve(flags: Record<string, unknown>): Promise<void> {
  const { parsed, options } = await readSettings(flags, process.env);
  const logger =
    parsed.logger ?? pino({ level: parsed.logLevel }, pino.destination({ sync: false, maxLength: LOG_BACKLOG_BYTES }));

  // The port is taken first, so that a second copy fails before it can resume the first one's sessions.
  const early: Parameters<RequestListener>[] = [];
  const listener = await listen(parsed.listen, "listen", (...request) => early.push(request));
  try {
    const edge = await createEdge({ ...options, logger });
    listener.server.removeAllListeners("request").on("request", edge.middleware);
    for (const request of early.splice(0)) edge.middleware(...request);

    const stopped = new Promise((resolve) => {
      let timeout = parsed.drainTimeout;
      const stop = () => {
        resolve(edge.drain({ timeout }));
        if (timeout > 0) console.error(`Draining for up to ${timeout} s. Signal again to stop at once.`);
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
    console.error(lines.filter(Boolean).join("\n"));

    await stopped;
    await edge.close();
  } finally {
    await listener.close();
  }
}

export const serveCommand = (): Command =>
  addSettingFlags(new Command("serve").description("Run an edge: HTTP, the control API, and RTSP if asked."))
    .addHelpText("after", "\nRepeat a flag for a list. --read-ahead is also SLICECAST_READ_AHEAD, and so on.")
    .action(serve);
