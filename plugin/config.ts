import { hostname } from "node:os";
import { z } from "zod";
import { SlicecastError } from "../adapters/errors.ts";
import type { OriginFunction } from "../adapters/origins/function.ts";
import type { Sign } from "../adapters/origins/target.ts";
import { HEAT_NAMES } from "./cache/heat/policy.ts";
import type { Logger } from "./logger.ts";
import { arenaBytes } from "./memory-limit.ts";
import { multiplexNameSchema, multiplexOptionsSchema } from "./playout/multiplex/options.ts";
import { programOptionsSchema } from "./playout/program/options.ts";
import type { Authorize } from "./playout/session/authorize.ts";
import { padToSchema } from "./playout/session/request.ts";
import { channelNameSchema, channelOptionsSchema } from "./titles/live/options.ts";
import { bitrateSchema, numeric, seconds, sizeSchema, whole } from "./units.ts";
import { validate } from "./validation.ts";

/** How an option is written on the command line. One that is not in here can only be given in code. */
export const flags = z.registry<{ argument: string; help: string; list?: boolean }>();

export function flag<Schema extends z.ZodType>(schema: Schema, argument: string, help: string): Schema {
  flags.add(schema, { argument: argument.replace("...", ""), help, list: argument.endsWith("...") });
  return schema;
}

export const toggle = () => z.union([z.boolean(), z.stringbool()], "must be true or false");
const text = z.string().min(1);
export const list = <Item extends z.ZodType>(item: Item) =>
  z.preprocess((value: z.input<Item> | readonly z.input<Item>[]) => [value].flat(), z.array(item));
/** A record. Flags give it in parts, as a list of records. */
const byName = <Value extends z.ZodType>(name: z.ZodString, value: Value) =>
  z
    .preprocess(
      (given: Record<string, z.input<Value>>) => (Array.isArray(given) ? Object.assign({}, ...given) : given),
      z.record(name, value),
    )
    .default({});
const code = <Fn>() => z.custom<Fn>((value) => typeof value === "function", "must be a function");

const token = z.string().regex(/^[\x21-\x7e]+$/, "must be printable ASCII without spaces");
const network = z.union(
  [z.cidrv4(), z.cidrv6(), z.ipv4().transform((ip) => `${ip}/32`), z.ipv6().transform((ip) => `${ip}/128`)],
  "must be one network, such as 10.20.0.0/16",
);
const LOOPBACK = ["127.0.0.0/8", "::1/128"];

const burst = numeric(z.number("must be a number of milliseconds").min(0).max(100));

const destination = z.strictObject({
  network,
  maxBitrate: bitrateSchema.optional(),
  localaddr: z.union([z.ipv4(), z.ipv6()], "must be an IP address").optional(),
  dscp: whole(0, 63).optional(),
  ttl: whole(1, 255).optional(),
  padTo: padToSchema.optional(),
  ...programOptionsSchema.shape,
});

export const listenAddress = z.union([z.string(), z.number()]).transform((value, context) => {
  const [, v6, name, port] = /^(?:\[(.+)\]:|([^\s:/[\]]*):)?(\d+)$/.exec(String(value)) ?? [];
  if (Number(port) <= 65535) return { host: v6 ?? (name || "127.0.0.1"), port: Number(port) };
  context.addIssue("must be HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080");
  return z.NEVER;
});

const memory = z.union(
  [
    z
      .string()
      .regex(/^\d+(\.\d+)? ?%$/)
      .transform((share) => ({ share: Number.parseFloat(share) / 100 })),
    sizeSchema,
  ],
  "must be a size such as 512MiB or 64GB, or a share such as 80%",
);

/** A record, or lines as curl takes them. */
const headers = z.union(
  [
    z.record(z.string(), z.string()),
    list(z.string().includes(":")).transform((lines) =>
      Object.fromEntries(lines.map((line) => line.split(/\s*:\s*(.*)/s, 2) as [string, string])),
    ),
  ],
  'must be names with values, or "Name: value"',
);

/** A record of globs and seconds, or a list of records and of `glob=seconds`. */
const lifetimes = z.preprocess(
  (value: string | Record<string, number | string> | readonly (string | Record<string, number | string>)[]) =>
    [value]
      .flat()
      .flatMap<unknown>((item) =>
        typeof item === "string" ? [item.split(/\s*=(?=[^=]*$)/)] : Object.entries(item ?? {}),
      ),
  z.array(z.tuple([text, seconds(0, 31_536_000)], 'must be a glob with its seconds, such as "films/**=3600"')),
);

export const drainTimeout = seconds(0, 604_800).default(30);

export const optionsSchema = z.strictObject({
  origin: flag(
    z.union(
      [code<OriginFunction>(), list(text).refine((mirrors) => mirrors.length > 0, { abort: true })],
      "is required, as text: a base URL, a list of mirrors, or a folder",
    ),
    "url-or-folder...",
    "where titles come from; repeat for mirrors, in order",
  ),
  originHeaders: flag(headers.optional(), "header...", '"Name: value", sent with every origin request'),
  redirectHosts: flag(
    list(text).default([]),
    "host...",
    "hosts that redirects and playlist entries may lead to; they get no credentials",
  ),
  sign: code<Sign>().optional(),
  ca: flag(text.optional(), "pem-or-file", "a private certificate authority for HTTPS origins"),
  memory: flag(memory.optional(), "size", "the RAM for titles: a size, or a share such as 80% (default: 1GiB)"),
  sliceSize: flag(
    sizeSchema.pipe(z.number().min(4096, "must be 4KiB or more, such as 8MiB")).prefault("8MiB"),
    "size",
    "the unit in which the cache keeps and evicts (default: 8MiB)",
  ),
  protection: flag(seconds(0, 86_400).default(10), "seconds", "how long a new slice is kept (default: 10)"),
  heat: flag(z.enum(HEAT_NAMES).default("audience"), "name", "audience, frequency or lru (default: audience)"),
  readAhead: flag(seconds(0.1, 600).default(4), "seconds", "how far each stream reads ahead (default: 4)"),
  destinations: flag(
    list(
      z.preprocess(
        (rule: string | z.input<typeof destination>) => (typeof rule === "string" ? { network: rule } : rule),
        destination,
      ),
    ).prefault(LOOPBACK),
    "network...",
    'where streams may go: a CIDR, or "{network: CIDR, maxBitrate: 1G}" (default: loopback)',
  ),
  multiplexes: flag(
    byName(multiplexNameSchema, multiplexOptionsSchema),
    "mapping...",
    'carriers that sessions can join: "{NAME: {destination: URL, bitrate: 38.8M}}"',
  ),
  channels: flag(
    byName(channelNameSchema, channelOptionsSchema),
    "mapping...",
    'live channels to keep in memory: "{NAME: {source: URL, window: SECONDS}}"',
  ),
  token: flag(token.optional(), "token", "the control API's bearer token (default: random)"),
  readToken: flag(token.optional(), "token", "a token that only reads"),
  burstMs: flag(burst.default(12), "ms", "the most of one stream that may leave together, under load (default: 12)"),
  minBurstMs: flag(burst.default(0), "ms", "how much may leave together even on an idle edge (default: 0)"),
  threads: flag(whole(1, 64).optional(), "count", "pacer threads (default: by the CPU quota)"),
  cpus: flag(
    list(whole(0, 1023))
      .refine((cores) => cores.length > 0, "must name a core")
      .optional(),
    "core...",
    "cores to pin the pacers to",
  ),
  gso: flag(toggle().optional(), "boolean", "UDP segmentation offload (default: on where the kernel's is sound)"),
  zeroCopy: flag(toggle().optional(), "boolean", "send with MSG_ZEROCOPY (default: off)"),
  fastPath: flag(
    toggle().optional(),
    "boolean",
    "send past the IP stack and the firewall; needs CAP_NET_RAW (default: off)",
  ),
  maxPause: flag(seconds(0.1, 604_800).optional(), "seconds", "how long a session may stay paused (default: 1800)"),
  match: flag(
    z.union([code<(path: string) => boolean>(), list(text)], "must be globs or a function").optional(),
    "glob...",
    "the paths that are served as media (default: by extension)",
  ),
  freshFor: flag(
    lifetimes.default([]),
    "glob=seconds...",
    "how long titles stay fresh, whatever the origin's caching headers say",
  ),
  growing: flag(list(text).default([]), "glob...", "titles that are still being appended to"),
  ignoreQuery: flag(list(text).default([]), "name...", "query parameters to leave out of the cache key"),
  authorize: flag(
    z.union([code<Exclude<Authorize, boolean>>(), toggle()], "must be true, false or a function").optional(),
    "boolean",
    "true lets every viewer in, false none",
  ),
  rtsp: flag(listenAddress.optional(), "host:port", "the RTSP listener (default: off)"),
  backOffice: flag(
    list(network).default([]),
    "network...",
    "RTSP clients that may name another host as the destination (default: nobody)",
  ),
  titleTemplate: flag(text.optional(), "template", "how NGOD assets map to titles (default: {provider}/{asset}.ts)"),
  rtspTimeout: flag(seconds(1, 86_400).optional(), "seconds", "how long a silent RTSP session lives"),
  controlListen: flag(listenAddress.optional(), "host:port", "serve the control API here, and not beside media"),
  controlApart: toggle().default(false),
  name: flag(token.default(hostname), "name", "this edge's name in replies and events (default: the host's)"),
  webhook: flag(
    z.url({ protocol: /^https?$/, error: "must be an http or https URL" }).optional(),
    "url",
    "where session events are posted",
  ),
  httpEvents: flag(toggle().default(false), "boolean", "post the events of HTTP viewings too (default: off)"),
  stateFile: flag(text.optional(), "file", "where sessions are kept across a restart"),
  standby: flag(
    toggle().default(false),
    "boolean",
    "keep the multiplexes silent until another edge hands them over (default: off)",
  ),
  resumeWithin: flag(
    seconds(0, 604_800).default(600),
    "seconds",
    "saved sessions that are older than this are ended, not resumed (default: 600)",
  ),
  logger: z
    .custom<Logger>(
      (logger) => ["debug", "info", "warn", "error"].every((level) => typeof Object(logger)[level] === "function"),
      "must have debug, info, warn and error methods, as pino's has",
    )
    .optional(),
});

export type EdgeOptions = z.input<typeof optionsSchema>;
export type Config = ReturnType<typeof configure>;

/** Checks options, against this machine too, and fills in the defaults. */
export function configure(options: EdgeOptions) {
  const token = options?.token ?? (process.env.SLICECAST_TOKEN || undefined);
  const config = validate(optionsSchema, { ...options, token }, "invalid-option");
  if (config.minBurstMs > config.burstMs) {
    const detail = `"minBurstMs" (${config.minBurstMs}) must not be above "burstMs" (${config.burstMs}).`;
    throw new SlicecastError("invalid-option", detail);
  }
  return { ...config, memory: arenaBytes(config.memory) };
}
