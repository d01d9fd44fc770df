// Whether a session has a programme of its own, or sends its title's.
import { SlicecastError } from "../../../adapters/errors.ts";
import { type ProgramOptions, withDefaults } from "../program/options.ts";
import { type Program, planProgram } from "../program/program.ts";
import type { Item } from "./item.ts";
import type { ValidRequest } from "./request.ts";

/** Nothing unless the request or its destination's network asks for one programme alone. */
export function programOptionsOf(request: ValidRequest, defaults?: ProgramOptions): ProgramOptions | undefined {
  const options = withDefaults(request, defaults);
  return request.extract || Object.values(options).some((given) => given !== undefined) ? options : undefined;
}

export const lacksPmt = (name: string): SlicecastError =>
  new SlicecastError(
    "no-such-program",
    `${JSON.stringify(name)} has no PMT, so its tracks cannot be told apart. It can only be sent as it is.`,
  );

/** Nothing where the title is sent as it is: one title that nothing is asked of, or a list that opens with a multiplex. */
export function programOf(
  options: ProgramOptions | undefined,
  items: readonly Item[],
  taken?: readonly number[],
): Program | undefined {
  const formats = items.map(({ title }) => title.start.format);
  const isList = items.some(({ title }) => title.key !== items[0]?.title.key);
  if (!options) return isList && !formats[0]?.isMultiplex ? planProgram({}, formats) : undefined;
  const unknown = items.find(({ title }) => title.start.format.programs.length === 0);
  if (unknown) throw lacksPmt(unknown.name);
  return planProgram(options, formats, taken);
}
