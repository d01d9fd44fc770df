import { SingleBar } from "cli-progress";
import { Command } from "commander";
import { z } from "zod";
import { formatBitrate } from "../../adapters/bitrate.ts";
import { parseDestination } from "../../adapters/destination.ts";
import { type ErrorCode, SlicecastError } from "../../adapters/errors.ts";
import { flag, optionsSchema } from "../config.ts";
import { MOST_ITEMS, timeSchema, titleSchema } from "../playout/list/options.ts";
import type { Playout } from "../playout/playout.ts";
import type { Session } from "../playout/session/session.ts";
import { bitrateSchema, seconds, whole } from "../units.ts";
import { validate } from "../validation.ts";
import { addReportOptions, publish, type ReportOptions } from "./analyze.ts";
import { addFlags, kebab } from "./flags.ts";
import { steppedPorts } from "./ports.ts";
import { type Input, openInput } from "./replay/input.ts";
import { programFlags, serviceFor, together } from "./replay/program-flags.ts";
import { startRelay } from "./replay/relay.ts";
import { verifyTitle } from "./replay/verify.ts";

const UNDERRUN = 3;
const PROGRESS_MS = 200;

const switchFor = (help: string) => flag(z.boolean().default(false), "", help);
const replaySchema = z.object({
  loop: switchFor("play until interrupted"),
  repeat: flag(whole(1, 1e9).optional(), "count", "play this many times in all"),
  start: flag(seconds(0, 1e9).optional(), "seconds", "begin at the keyframe at or before this position"),
  at: flag(timeSchema.optional(), "time", "begin at this ISO 8601 time, and send stuffing until then"),
  fallback: flag(titleSchema.optional(), "name", "a file in the input's folder that fills the gaps of --at or --loop"),
  duration: flag(seconds(0.001, 1e9).optional(), "seconds", "stop after this long"),
  streams: flag(whole(1, 20_000).default(1), "count", "send this many, stepping the port by one, or two for RTP"),
  bitrate: flag(bitrateSchema.optional(), "bps", "the pace of a stream that has no clock"),
  padTo: flag(bitrateSchema.optional(), "bps", "make the bit rate constant, with null packets"),
  exact: switchFor("send every byte unchanged, across loops too"),
  program: flag(whole(1, 65_535).optional(), "number", "the programme whose clock paces a multiplex"),
  ...programFlags,
  maxVariantBitrate: flag(bitrateSchema.optional(), "bps", "the cap when choosing an HLS variant"),
  flow: flag(z.string().optional(), "flow", "which stream of a capture: PORT, HOST:PORT or SOURCE:PORT>HOST:PORT"),
  redirectHosts: optionsSchema.shape.redirectHosts,
  burstMs: optionsSchema.shape.burstMs,
  minBurstMs: optionsSchema.shape.minBurstMs,
  json: switchFor("print JSON in place of the summary"),
  verify: switchFor("send to the built-in analyser, and give its verdict"),
});
type Options = z.output<typeof replaySchema>;

const usage = (detail: string) => new SlicecastError("invalid-option", detail);

function stepped(destination: string, count: number): string[] {
  const ports = steppedPorts(parseDestination(destination), count);
  return ports.map((port) => destination.replace(/:\d+(?=\/?(\?|$))/, `:${port}`));
}

/** Draws on a terminal's stderr, and nowhere else. It gives the function that stops it. */
function showProgress(session: Session, { loop, repeat = 1, start = 0, duration = Infinity }: Options): () => void {
  const left = () => session.durations.reduce((sum, one) => sum + one, 0) * (loop ? Infinity : repeat) - start;
  const total = () => Math.min(duration, left());
  const endless = !Number.isFinite(total());
  const format = `${endless ? "" : "{bar} {percentage}% | "}{played} s | {megabytes} MB | {state} {title}`;
  const bar = new SingleBar({ format, clearOnComplete: true, barsize: 30, linewrap: true, gracefulExit: false });
  const fields = ({ playedSeconds, sentBytes, state, title }: Session) => ({
    played: playedSeconds.toFixed(1),
    megabytes: (sentBytes / 1e6).toFixed(1),
    state,
    title: JSON.stringify(title),
  });
  bar.start(total(), 0, fields(session));
  const timer = setInterval(() => bar.update(session.playedSeconds, fields(session)), PROGRESS_MS);
  return () => {
    clearInterval(timer);
    bar.stop();
  };
}

/** With no route, say, the kernel refuses every datagram. Stops the streams if so, and gives the function that throws why. */
function watchForRefusal(playout: Playout, sessions: Session[], stop: () => unknown) {
  const nothingLeft = () => playout.stats().sentBytes === 0;
  let cause = "Sending fails.";
  const timer = setInterval(() => {
    const trouble = sessions[0]?.trouble;
    if (trouble?.at !== "network" || !nothingLeft()) return;
    cause = trouble.detail;
    stop();
  }, PROGRESS_MS).unref();
  return (droppedDatagrams: number) => {
    clearInterval(timer);
    if (droppedDatagrams === 0 || !nothingLeft()) return;
    const advice = "Check the route to it; for multicast, ?localaddr=ADDRESS picks the interface.";
    throw new SlicecastError("destination-unusable", `Nothing went to ${sessions[0]?.destination}. ${cause} ${advice}`);
  };
}

async function send(input: Input, destinations: string[], options: Options, signal: AbortSignal) {
  const { loop, start, bitrate, padTo, program, maxVariantBitrate, repeat, duration, exact } = options;
  const { service, pids, audio, subtitles, extract, multiplex: carrierRate } = options;
  const [title, ...more] = input.titles;
  const { at, fallback } = options;
  const items = [{ title, at }, ...more.map((title) => ({ title }))];
  const titles = more.length > 0 || at ? { items, fallback } : { title, fallback };
  const request = { loop, start, bitrate, padTo, program, maxVariantBitrate, service, pids, audio, subtitles, extract };
  const play = {
    source: input.source,
    splicing: exact ? "exact" : "keep-breaks",
    limit: { passes: repeat, duration },
  } as const;
  const sendTo = async (playout: Playout, destination: string, index: number): Promise<Session[]> => {
    if (!carrierRate) return [await playout.play({ ...request, ...titles, destination }, play)];
    const multiplex = `replay-${index + 1}`;
    await playout.multiplexes.put(multiplex, { destination, bitrate: carrierRate, networkName: "slicecast" });
    const join = (title: string, n: number): Promise<Session> =>
      playout
        .play({ ...request, title, multiplex, service: { ...serviceFor(title, n), ...service } }, play)
        .catch((error: unknown) => {
          if (!(error instanceof SlicecastError && error.code === "no-capacity")) throw error;
          throw new SlicecastError(error.code, `${JSON.stringify(title)} does not fit. ${error.detail}`);
        });
    return Promise.all(input.titles.map(join));
  };
  const relay = await startRelay(
    input,
    { ...options, programs: carrierRate ? input.titles.length : 1 },
    async (playout) =>
      (await Promise.all(destinations.map((destination, n) => sendTo(playout, destination, n)))).flat(),
  );
  const { sessions } = relay;
  let endProgress = () => {};
  try {
    const stop = () => Promise.all(sessions.map((session) => session.stop()));
    if (signal.aborted) await stop();
    signal.addEventListener("abort", stop);
    if (sessions[0]) endProgress = showProgress(sessions[0], options);
    const throwIfRefused = watchForRefusal(relay.playout, sessions, stop);
    const ends = await Promise.all(sessions.map((session) => session.finished));
    signal.removeEventListener("abort", stop);
    const stats = relay.playout.stats();
    throwIfRefused(stats.droppedDatagrams);
    const error = ends.find((end) => end.error)?.error;
    if (error) throw new SlicecastError(error.code as ErrorCode, error.detail);
    return { sessions: ends, stats };
  } finally {
    endProgress();
    await relay.close();
  }
}

function report({ sessions, stats }: Awaited<ReturnType<typeof send>>, { json, multiplex }: Options): void {
  const most = (field: "playedSeconds" | "skippedBytes") => Math.max(...sessions.map((one) => one[field]));
  const sum = (field: "sentBytes" | "underruns") => sessions.reduce((total, one) => total + one[field], 0);
  const totals = {
    streams: sessions.length,
    sentBytes: sum("sentBytes"),
    playedSeconds: most("playedSeconds"),
    underruns: sum("underruns"),
    skippedBytes: most("skippedBytes"),
    droppedDatagrams: stats.droppedDatagrams,
    slips: stats.slips,
  };
  if (totals.underruns > 0) process.exitCode = UNDERRUN;
  const { sentBytes, playedSeconds, underruns, skippedBytes, droppedDatagrams, slips } = totals;
  const ports = new Set(sessions.map(({ destination }) => destination)).size;
  const where = ports === 1 ? sessions[0]?.destination : `${ports} ports`;
  const rate = ((sentBytes * 8) / 1e6 / (playedSeconds || 1)).toFixed(2);
  const lines = [
    `Sent ${sentBytes} bytes to ${where} in ${playedSeconds.toFixed(1)} s (${rate} Mb/s).`,
    multiplex && `Tables and null packets filled the rest of the multiplex's ${formatBitrate(multiplex)}.`,
    skippedBytes && `Dropped ${skippedBytes} bytes of the input to regain sync.`,
    ...(sessions[0]?.skippedItems ?? []).map(({ title, error }) => `Skipped ${JSON.stringify(title)}. ${error.detail}`),
    underruns && `Underruns, where the input came too slowly: ${underruns}.`,
    droppedDatagrams && `Datagrams that this machine could not send: ${droppedDatagrams}.`,
    slips && `Slips, where this machine fell behind: ${slips}.`,
  ];
  console.log(json ? JSON.stringify({ ...totals, sessions }) : lines.filter(Boolean).join("\n"));
}

async function replay(source: string, rest: string[], flags: ReportOptions): Promise<void> {
  const options = validate(replaySchema, flags, "invalid-option");
  const [sources, destination] = [[source, ...rest.slice(0, -1)], rest.at(-1)];
  if (sources.length > 1 && !options.multiplex)
    throw usage("Several inputs need --multiplex. To play files one after another, give their folder.");
  if (options.multiplex && (options.verify || options.padTo)) throw usage("--multiplex takes no --verify or --pad-to.");
  const changing = (["padTo", ...Object.keys(programFlags)] as (keyof Options)[]).find(
    (name) => options[name] !== undefined,
  );
  if (options.exact && changing) throw usage(`--${kebab(changing)} changes the stream, so it cannot go with --exact.`);
  if ((options.at ?? options.fallback) && (options.exact || options.verify || options.multiplex))
    throw usage("--at and --fallback cannot go with --exact, --verify or --multiplex.");
  if (options.at && options.start !== undefined) throw usage("Give --at or --start, not both.");
  if (options.fallback && !options.at && !options.loop) throw usage("--fallback needs --at or --loop.");
  if (options.loop && options.repeat) throw usage("Give --loop or --repeat, not both.");
  if (options.verify && (destination || options.streams > 1))
    throw usage("--verify takes no destination or --streams.");
  if (!options.verify && !destination) throw usage("Give a destination, such as udp://127.0.0.1:5000, or --verify.");
  if (!options.verify && (flags.failOn ?? flags.ignore ?? flags.thirdPriority ?? flags.junit ?? flags.html))
    throw usage("--fail-on, --ignore, --third-priority, --junit and --html need --verify.");
  const destinations = destination ? stepped(destination, options.streams) : [];
  const inputs = await Promise.all(sources.map((one) => openInput(one, options.flow)));
  const input = { ...together(inputs), redirectHosts: options.redirectHosts };
  if (options.multiplex && input.titles.length > 1 && (options.pids ?? options.service?.number))
    throw usage("The programmes of a multiplex cannot all have the same --pids or --service number. Leave them out.");
  if (!options.verify && input.titles.length > MOST_ITEMS)
    throw usage(`${source} has ${input.titles.length} streams, and at most ${MOST_ITEMS} can be sent as one.`);

  // The first signal ends the streams and gives the summary; a second ends the process.
  const interrupted = new AbortController();
  for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => interrupted.abort());
  const { signal } = interrupted;
  if (!options.verify) return report(await send(input, destinations, options, signal), options);

  const analyses = [];
  const isPartial = options.start !== undefined || options.duration !== undefined;
  for (const title of input.titles) {
    if (signal.aborted) break;
    const sendTo = async (analyser: string) => {
      const [session] = (await send({ ...input, titles: [title] }, [analyser], options, signal)).sessions;
      if (session?.underruns) {
        console.error(`${title} came too slowly, and the stream had an underrun.`);
        process.exitCode = UNDERRUN;
      }
      return session;
    };
    const { thirdPriority } = flags;
    analyses.push(await verifyTitle(input, title, sendTo, { thirdPriority, flow: options.flow, signal, isPartial }));
  }
  await publish(analyses, flags);
}

export function replayCommand(): Command {
  const command = new Command("replay")
    .description("Send a transport stream over UDP or RTP, at the pace of its own clock.")
    .argument("<input>", "a file, a folder, a pcap or pcapng capture, or the HTTP URL of a file or HLS playlist")
    .argument(
      "[destination...]",
      "udp://HOST:PORT or rtp://HOST:PORT; with --multiplex, more files may come before it",
    );
  return addReportOptions(addFlags(command, replaySchema)).action(replay);
}
