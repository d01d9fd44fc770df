import { z } from "zod";
import { flag, listenAddress, optionsSchema, toggle } from "../../config.ts";
import { bitrateSchema, numeric, seconds, whole } from "../../units.ts";
import { MOST_STREAMS } from "./far-end.ts";

export const RECEIVER_PORT = 7654;

const hostAndPort = z.string().transform((text, context) => {
  const url = URL.parse(`http://${z.ipv6().safeParse(text).success ? `[${text}]` : text}`);
  if (url && url.href === `${url.origin}/`) return `http://${url.hostname}:${url.port || RECEIVER_PORT}`;
  context.addIssue("must be HOST or HOST:PORT");
  return z.NEVER;
});

const { burstMs, minBurstMs, threads, cpus, gso, zeroCopy, fastPath } = optionsSchema.shape;

export const benchSchema = z.object({
  bitrate: flag(bitrateSchema.prefault("3.75M"), "bps", "of each stream (default: 3.75M)"),
  missRatio: flag(
    numeric(z.number("must be a number from 0 to 1").min(0).max(1)).default(0),
    "share",
    "the streams, from 0 to 1, whose every byte comes from the origin (default: 0)",
  ),
  origin: flag(
    z.url({ protocol: /^https?$/, error: "must be the http or https URL of one title" }).optional(),
    "url",
    "one title on your origin, of a minute or more (default: a generated one)",
  ),
  rtp: flag(toggle().default(false), "", "send RTP"),
  restamp: flag(toggle().default(false), "", "seek every stream once, so that all are restamped"),
  burstMs,
  minBurstMs,
  threads,
  cpus,
  gso,
  zeroCopy,
  fastPath,
  memory: flag(z.string().default("50%"), "size", "the RAM for titles: a size, or a share (default: 50%)"),
  seconds: flag(seconds(0.1, 3600).default(5), "seconds", "how long each load is measured (default: 5)"),
  limitMs: flag(
    numeric(z.number("must be a number of milliseconds").positive()).default(10),
    "ms",
    "the lateness that 99.9% of bursts must keep (default: 10)",
  ),
  portSpeed: flag(
    bitrateSchema.prefault("1G"),
    "bps",
    "of the switch port that burstiness is judged for (default: 1G)",
  ),
  maxStreams: flag(whole(1, MOST_STREAMS).default(MOST_STREAMS), "count", "the largest load to try"),
  viewers: flag(whole(1, 1e9).default(10_000), "count", "say what this many viewers need (default: 10000)"),
  to: flag(hostAndPort.optional(), "host[:port]", 'send to a machine that runs "slicecast bench --receive"'),
  receive: listenAddress.optional(),
  json: flag(toggle().default(false), "", "print the result as JSON"),
});

export type BenchOptions = z.output<typeof benchSchema>;
