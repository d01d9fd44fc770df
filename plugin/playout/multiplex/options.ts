import { z } from "zod";
import { encodeText } from "../../../adapters/dvb/text.ts";
import { bitrateSchema } from "../../units.ts";
import { dvbText, integer } from "../program/options.ts";
import { programInfoSchema } from "../program/program.ts";

export const multiplexNameSchema = z
  .string()
  .regex(/^(?!\.+$)[\w.:@~-]{1,128}$/, "must be 1 to 128 letters, digits or _ . : @ ~ -");

export const multiplexOptionsSchema = z.strictObject({
  destination: z.string().max(2048),
  bitrate: bitrateSchema
    .pipe(z.number().min(500_000, "must be 500k or more").max(1e9, "must be 1G or less"))
    .describe("The constant rate of its 188-byte packets"),
  transportStreamId: integer(0, 0xffff).optional(),
  networkId: integer(0, 0xffff).optional(),
  networkName: dvbText.refine((name) => encodeText(name).length < 256, "must fit in 254 bytes of UTF-8").optional(),
});

export type MultiplexRequest = z.input<typeof multiplexOptionsSchema>;
export type MultiplexOptions = z.output<typeof multiplexOptionsSchema>;

export const multiplexInfoSchema = z.object({
  name: z.string(),
  destination: z.string(),
  bitrate: z.number(),
  transportStreamId: z.int(),
  networkId: z.int(),
  networkName: z.string(),
  bookedBitrate: z.number().describe("What its programmes and tables take of the bit rate"),
  sentBytes: z.int(),
  programs: z.array(programInfoSchema.extend({ session: z.string(), name: z.string().optional() })),
  trouble: z.object({ at: z.string(), detail: z.string() }).optional(),
});

export type MultiplexInfo = z.output<typeof multiplexInfoSchema>;

/** What another process needs to go on with a multiplex. `tables` are their packets, in base64. */
export const multiplexStateSchema = z.object({
  name: z.string(),
  options: z.custom<MultiplexOptions>((value) => value instanceof Object),
  /** It came from the `multiplexes` option, and not from a call. */
  isConfigured: z.boolean(),
  tables: z.base64(),
});

export type MultiplexState = z.output<typeof multiplexStateSchema>;
