import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { bitrateSchema, seconds, whole } from "../../units.ts";
import { parseSource } from "./sources/address.ts";

const MOST_SOURCES = 8;
const DEFAULT_WINDOW = 60;

export const channelNameSchema = z
  .string()
  .regex(/^(?!\.+$)[\w.:@~-]{1,128}$/, "must be 1 to 128 letters, digits or _ . : @ ~ -");

const source = z
  .string()
  .max(2048)
  .superRefine((text, context) => {
    try {
      parseSource(text);
    } catch (error) {
      if (!(error instanceof SlicecastError)) throw error;
      context.addIssue(error.detail);
    }
  });

export const windowOptionsSchema = z.strictObject({
  window: seconds(0, 604_800).default(DEFAULT_WINDOW).describe("How many seconds are kept"),
  bitrate: bitrateSchema
    .pipe(z.number().min(1000).max(1e9))
    .optional()
    .describe("Books the window's memory at once. Without it, that is done when the source's rate is known"),
  program: whole(1, 0xffff).optional().describe("Of a source that carries several; by default the first"),
});

export const channelOptionsSchema = z.strictObject({
  source: z
    .preprocess((value: string | readonly string[]) => [value].flat(), z.array(source).min(1).max(MOST_SOURCES))
    .describe("A udp://, rtp:// or http(s):// URL, or a list in order of preference"),
  ...windowOptionsSchema.shape,
});

export type WindowRequest = z.input<typeof windowOptionsSchema>;
export type ChannelRequest = z.input<typeof channelOptionsSchema>;
export type ChannelOptions = z.output<typeof channelOptionsSchema>;

export const channelInfoSchema = z.object({
  name: z.string(),
  source: z.union([z.string(), z.array(z.string())]).describe("Without credentials or a query"),
  activeSource: z.string(),
  window: z.number(),
  program: z.int().optional(),
  heldSeconds: z.number().describe("How far back a viewer can go now"),
  bitrate: z.number().describe("The source's mean, as measured"),
  clockDriftPpm: z.number().describe("How much faster than this machine's the source's clock runs"),
  memoryBytes: z.int().describe("What it has booked"),
  receivedBytes: z.int(),
  lostDatagrams: z.int().describe("RTP datagrams that never came, and could not be repaired"),
  repairedDatagrams: z.int(),
  droppedDatagrams: z.int().describe("Those that came, but found no room in the edge"),
  failovers: z.int(),
  sourceFaults: z.object({ continuityErrors: z.int(), transportErrors: z.int(), syncLosses: z.int() }),
  httpViewers: z.int(),
  trouble: z.object({ at: z.enum(["source", "edge"]), detail: z.string() }).optional(),
});

export type ChannelInfo = z.output<typeof channelInfoSchema>;

/** A channel that a call made, for the next process. */
export const channelStateSchema = z.object({
  name: z.string(),
  options: z.custom<ChannelOptions>((value) => value instanceof Object),
});

export type ChannelState = z.output<typeof channelStateSchema>;
