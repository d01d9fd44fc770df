// takeover/ writes a running stream down as it will stand at a cut, so that another process can go on with it from the
// next datagram. This file is that record. Times are on the stream's clock, and bytes are in base64.
import { z } from "zod";
import { NULL_PID, PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { RunFlag, type ShaperSnapshot } from "../../../addon/addon.ts";

const ticks = z.number().min(-Number.MAX_SAFE_INTEGER).max(Number.MAX_SAFE_INTEGER);
const count = z.int().min(0);
const pid = count.max(NULL_PID);
const counter = count.max(15);
const packets = z.string().refine((text) => Buffer.byteLength(text, "base64") % PACKET_BYTES === 0, "must be packets");
const stamps = z.object({ step: ticks, dts: ticks, latestPts: ticks });

const shaperSchema = z.object({
  slot: count,
  time: ticks,
  lastPcr: ticks,
  lastTables: ticks,
  tableBytes: count,
  owesPcr: z.boolean(),
  owesTables: z.boolean(),
  pids: z.array(
    z.object({
      pid,
      counter,
      shift: counter,
      isNumbered: z.boolean(),
      rebases: z.boolean(),
      owesDiscontinuity: z.boolean(),
      isStamped: z.boolean(),
      stamps: stamps.optional(),
    }),
  ),
}) satisfies z.ZodType<ShaperSnapshot>;

export const outputRecordSchema = z.object({
  shaper: shaperSchema,
  /** The sequence number is the next datagram's, and the timestamp that of the stream's time zero. */
  rtp: z.object({ ssrc: z.uint32(), sequence: count.max(0xffff), timestamp: z.uint32() }).optional(),
  padTo: z.number(),
  /** In a multiplex, the carrier's time at this stream's time zero. */
  origin: ticks,
});

const patchSchema = z.object({
  rewrites: z.boolean(),
  offset: ticks,
  clock: ticks,
  pcrPid: pid,
  hasOtherClocks: z.boolean(),
  dropsUnlisted: z.boolean().optional(),
  keepsRate: z.boolean().optional(),
  pids: z.array(pid),
  tables: packets,
});

const legSchema = z.object({
  item: count,
  isFallback: z.boolean().optional(),
  /** The same number for all legs of one playing of the item. */
  turn: count,
  scale: z.number(),
  event: z.enum(["item", "rewound"]).optional(),
  /** The position of a live title's newest packet. Another edge counts its positions from another start. */
  liveEnd: z.number().optional(),
});

/** `patch` and `leg` are places in the remainder's lists. */
const runSchema = z.object({
  start: ticks,
  end: ticks,
  flags: count.lt(2 * RunFlag.last),
  patch: count,
  leg: count,
  position: z.number(),
  packets: packets.optional(),
});

/**
 * What is yet to be sent. Runs that a splice has edited come with their bytes. From the anchor on, the packets are the
 * title's own, and the other process reads them itself.
 */
const remainderSchema = z.object({
  patches: z.array(patchSchema),
  /** The first is the one that the viewer was last seen on. */
  legs: z.array(legSchema).min(1),
  queued: z.array(runSchema).min(1),
  /** In a pause: what waits behind the stuffing, and what the packets before that left behind. */
  held: z
    .object({
      runs: z.array(runSchema),
      patch: count,
      end: ticks,
      stamps: z.array(z.tuple([pid, stamps.catchall(z.number().optional())])),
    })
    .optional(),
  /** A run of one packet, which has a clock or a timestamp, and so is like no other near its position. */
  anchor: runSchema.optional(),
  /** In place of an anchor: the runs end with an item, and the list goes on at this number. */
  nextItem: count.optional(),
});

export const streamRecordSchema = z.object({
  output: outputRecordSchema,
  remainder: remainderSchema,
  isPaused: z.boolean(),
});

export type OutputRecord = z.output<typeof outputRecordSchema>;
export type RunRecord = z.output<typeof runSchema>;
export type RemainderRecord = z.output<typeof remainderSchema>;
export type StreamRecord = z.output<typeof streamRecordSchema>;

export const timingSchema = z.object({
  /** The clock's reading, on the edge that takes over, at the stream's time zero. */
  epoch: z.number().min(-1e8).max(1e8),
  /** By this time of the stream's, the other edge's last datagram has left. */
  notBefore: ticks,
});

export type Timing = z.output<typeof timingSchema>;

/** How a session that is taken over begins. */
export interface Takeover {
  /** Unset if it has sent nothing yet. */
  readonly stream?: StreamRecord | undefined;
  /** Called once it could send. Resolves when the other edge has let go, and rejects if that one keeps it. */
  ready(): Promise<Timing | undefined>;
}
