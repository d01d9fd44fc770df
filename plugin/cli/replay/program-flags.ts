// The flags of `replay` that shape its programme, and the multiplex that it can make of several files.
import { dirname, join, parse, relative, sep } from "node:path";
import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { flag } from "../../config.ts";
import { multiplexOptionsSchema } from "../../playout/multiplex/options.ts";
import { programOptionsSchema } from "../../playout/program/options.ts";
import { fromYaml } from "../settings.ts";
import type { Input } from "./input.ts";

const { service, pids, audio, subtitles } = programOptionsSchema.shape;

const mapping = <Schema extends z.ZodType>(name: string, schema: Schema) =>
  z.preprocess((text) => (typeof text === "string" ? fromYaml(text, name) : text), schema);
const codes = (schema: typeof audio) =>
  z.preprocess((text) => (typeof text === "string" ? text.split(/[\s,"'[\]]+/).filter(Boolean) : text), schema);

export const programFlags = {
  service: flag(mapping("--service", service), "mapping", 'the number and names: "{number: 1, name: News}"'),
  pids: flag(mapping("--pids", pids), "mapping", 'fixed PIDs: "{pmt: 0x100, video: 0x101, audio: [0x102]}"'),
  audio: flag(codes(audio), "codes", 'the audio languages to keep, such as deu,eng; "[]" keeps none'),
  subtitles: flag(codes(subtitles), "codes", "the subtitle languages to keep"),
  extract: flag(z.boolean().optional(), "", "send one programme of a multiplex alone"),
  multiplex: flag(
    multiplexOptionsSchema.shape.bitrate.optional(),
    "bps",
    "send the files together, as the programmes of one multiplex of this rate",
  ),
};

/** A programme of the multiplex is named after its file. */
export const serviceFor = (title: string, index: number) => ({
  number: index + 1,
  name: [...parse(title).name.replace(/\p{Cc}/gu, " ")].slice(0, 60).join(""),
});

/** Several inputs as one, whose origin is the folder that holds them all. */
export function together(inputs: readonly Input[]): Input {
  const [first] = inputs as [Input];
  if (inputs.length === 1) return first;
  const paths = inputs.flatMap(({ origin, titles, isRemote, location }) => {
    if (typeof origin === "string" && !isRemote) return titles.map((title) => join(origin, title));
    throw new SlicecastError("invalid-option", `${location} is not a file or a folder, so it must be the only input.`);
  });
  let root = dirname(paths[0] as string);
  while (paths.some((path) => relative(root, path).startsWith(`..${sep}`))) root = dirname(root);
  return { ...first, origin: root, titles: paths.map((path) => relative(root, path)) as Input["titles"] };
}
