// What a request, or an entry of "destinations", may say of a session's programme.
import { z } from "zod";
import { MOST_NAME_BYTES } from "../../../adapters/dvb/sdt.ts";
import { encodeText } from "../../../adapters/dvb/text.ts";
import { FIRST_FREE_PID } from "../../../adapters/mpegts/packet.ts";

const MOST_LISTED = 32;

/** JSON has no hexadecimal numbers, so text such as "0x100" is read too. */
export function integer(min: number, max: number) {
  const error = `must be a whole number from ${min} to ${max}`;
  const text = z.string().regex(/^(\d+|0x[\da-f]+)$/i);
  return z.union([z.number(), text.transform(Number)], error).pipe(z.int(error).min(min, error).max(max, error));
}

const pid = integer(FIRST_FREE_PID, 0x1ffe);
const pidList = z.array(pid, "must be a list of PIDs, such as [257, 258]").max(MOST_LISTED);
export const dvbText = z.string().regex(/^\P{Cc}*$/u, "must have no control characters");

export const languagesSchema = z
  .array(
    z
      .string()
      .regex(/^[a-z]{2,3}$/i, 'must be an ISO 639 code, such as "eng" or "de"')
      .toLowerCase(),
    'must be a list of ISO 639 codes, such as ["deu", "eng"]',
  )
  .max(MOST_LISTED);

const serviceSchema = z
  .strictObject({
    number: integer(1, 0xffff).optional(),
    name: dvbText.optional(),
    provider: dvbText.optional(),
    transportStreamId: integer(0, 0xffff).optional(),
    networkId: integer(0, 0xffff).optional(),
  })
  .refine(
    ({ name = "", provider = "" }) => encodeText(name).length + encodeText(provider).length <= MOST_NAME_BYTES,
    `"name" and "provider" together must fit in ${MOST_NAME_BYTES} bytes of UTF-8`,
  );

const pidsSchema = z
  .strictObject({
    pmt: pid.optional(),
    video: pid.optional(),
    audio: pidList.optional(),
    subtitles: pidList.optional(),
  })
  .refine((pids) => new Set(fixedPidsOf(pids)).size === fixedPidsOf(pids).length, "must not name a PID twice");

export function fixedPidsOf(pids: Readonly<Record<string, number | readonly number[] | undefined>> = {}): number[] {
  return Object.values(pids).flatMap((given) => given ?? []);
}

export const programOptionsSchema = z.object({
  service: serviceSchema.optional().describe("The programme number, and the names for an SDT"),
  pids: pidsSchema.optional().describe("Fixed PIDs, in the tracks' order"),
  audio: languagesSchema.optional().describe("The audio languages to keep, in order"),
  subtitles: languagesSchema.optional().describe("The subtitle languages to keep, in order"),
});

export type ProgramOptions = z.output<typeof programOptionsSchema>;

/** Each option as the request gives it, or else as the destination's network does. */
export const withDefaults = (request: ProgramOptions, defaults: ProgramOptions = {}): ProgramOptions => ({
  service: request.service ?? defaults.service,
  pids: request.pids ?? defaults.pids,
  audio: request.audio ?? defaults.audio,
  subtitles: request.subtitles ?? defaults.subtitles,
});
