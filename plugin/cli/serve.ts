import type { RequestListener } from "node:http";
import { Command } from "commander";
import { pino } from "pino";
import { SlicecastError } from "../../adapters/errors.ts";
import { Edge } from "../edge.ts";
import { withCors } from "../http/cors.ts";
import { listen } from "../http/listen.ts";
import { LogWriter, neverThrowing } from "../logger.ts";
import { changedBetween, refuseChanges } from "../reload.ts";
import { addSettingFlags, readSettings } from "./settings.ts";

/** What the log's reader gets for the last lines, once all else has closed. */
const EXIT_TIMEOUT_MS = 5000;

function writerTo(stream: typeof process.stdout | typeof process.stderr): LogWriter {
  // Node makes a terminal's writes block, so one that is paused would hold up the exit.
  if (stream.isTTY) (stream as unknown as { _handle: { setBlocking(on: boolean): void } })._handle.setBlocking(false);
  return new LogWriter(stream);
}

/** Says how it went. What has not moved is then drained. */
const handOver = (edge: Edge, to: string): Promise<string> =>
  edge.handover(to).then(
    ({ edge: name, sessions }) => `${name} has taken over, with ${sessions} sessions.`,
    (error: unknown) => `The handover failed: ${error instanceof SlicecastError ? error.detail : error}`,
  );

async function serve(flags: Record<string, unknown>): Promise<void> {
  // Before all else, since SIGHUP ends a process that does not listen for it. Reloads wait for the start, and for each other.
  let started = (_reload: () => Promise<void>): void => {};
  let reloading = new Promise<() => Promise<void>>((resolve) => {
    started = resolve;
  });
  process.on("SIGHUP", () => {
    reloading = reloading.then((reload) => reload().then(() => reload));
  });

  let { parsed: settings, options } = await readSettings(flags, process.env);
  const ownLogger = pino({ level: settings.logLevel }, writerTo(process.stdout));
  const logger = settings.logger ?? ownLogger;
  const stderr = writerTo(process.stderr);
  // On stderr, so that stdout holds nothing but the log, and the log no token.
  const say = (...lines: unknown[]) => stderr.write(`${lines.filter(Boolean).join("\n")}\n`);

  // The port is taken first, so that a second copy fails before it can resume the first one's sessions.
  const early: Parameters<RequestListener>[] = [];
  const listener = await listen(settings.listen, "listen", (...request) => early.push(request));
  try {
    const edge = await Edge.create({ ...options, logger }, { isStandalone: true });
    const route = () => listener.server.removeAllListeners("request").on("request", withCors(edge, settings.cors));
    route();
    for (const request of early.splice(0)) listener.server.emit("request", ...request);

    started(async () => {
      try {
        const { parsed: next, options } = await readSettings(flags, process.env);
        refuseChanges(changedBetween({ listen: settings.listen }, { listen: next.listen }));
        await edge.configure({ ...options, logger });
        say("The settings were reloaded.", settings.token && !next.token && `  token: ${edge.token}`);
        settings = next;
        ownLogger.level = settings.logLevel;
        route();
      } catch (error) {
        const detail = error instanceof SlicecastError ? error.detail : String(error);
        neverThrowing(logger).error({ detail }, "reload refused");
        say(`The settings were not reloaded: ${detail}`);
      }
    });

    const stopped = new Promise((resolve) => {
      let signals = 0;
      const stop = async (signal: NodeJS.Signals) => {
        const { handoverTo } = settings;
        const isFirst = signals++ === 0;
        if (isFirst && signal === "SIGTERM" && handoverTo) say(await handOver(edge, handoverTo));
        const timeout = signals === 1 ? settings.drainTimeout : 0;
        resolve(edge.drain({ timeout }));
        if (timeout > 0) say(`Draining for up to ${timeout} s. Signal again to stop at once.`);
      };
      process.on("SIGTERM", stop).on("SIGINT", stop);
    });

    const { rtsp, control = listener.url } = edge.urls;
    say(
      `slicecast is listening on ${listener.url}`,
      `  dashboard: ${control}/_slicecast/`,
      rtsp && `  RTSP: ${rtsp}`,
      !settings.token && `  token: ${edge.token}`,
    );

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
