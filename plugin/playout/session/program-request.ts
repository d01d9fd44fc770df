// Whether a session has a programme of its own, or sends its title's.
import { SlicecastError } from "../../../adapters/errors.ts";
import { listsSeveral } from "../../../adapters/mpegts/psi.ts";
import type { Title } from "../../titles/title.ts";
import type { Item } from "../list/item.ts";
import { type ProgramOptions, withDefaults } from "../program/options.ts";
import { type Program, planProgram } from "../program/program.ts";
import type { ValidRequest } from "./request.ts";

/** Nothing unless the request or its destination's network asks for one programme alone. */
export function programOptionsOf(request: ValidRequest, defaults?: ProgramOptions): ProgramOptions | undefined {
  // The programmes of a multiplex cannot all have the same number and PIDs.
  if (request.multiplex) return withDefaults(request, { audio: defaults?.audio, subtitles: defaults?.subtitles });
  const options = withDefaults(request, defaults);
  return request.extract || Object.values(options).some((given) => given !== undefined) ? options : undefined;
}

/** A programme's part of its multiplex is known only from the title's head, and varies after it. */
const SHARE_MARGIN = 1.25;

/** How much of a title's rate is sent when its programme is sent alone. */
export function sentShareOf({ start: { format } }: Title): number {
  const pmt = format.programs[0]?.pmt;
  if (!pmt || !listsSeveral(format.pat)) return 1;
  const share = pmt.streams.reduce((sum, { pid }) => sum + (format.pidShares.get(pid) ?? 0), 0);
  return share > 0 ? Math.min(1, share * SHARE_MARGIN) : 1;
}

export const lacksPmt = (name: string): SlicecastError =>
  new SlicecastError(
    "no-such-program",
    `${JSON.stringify(name)} has no PMT, so its tracks cannot be told apart. It can only be sent as it is.`,
  );

export function checkPmts(items: readonly Item[]): void {
  const unknown = items.find(({ title }) => title.start.format.programs.length === 0);
  if (unknown) throw lacksPmt(unknown.name);
}

/** Nothing where the title is sent as it is: one title that nothing is asked of, or a list that opens with a multiplex. */
export function programOf(
  options: ProgramOptions | undefined,
  items: readonly Item[],
  taken?: readonly number[],
): Program | undefined {
  const formats = items.map(({ title }) => title.start.format);
  const isList = items.some(({ title }) => title.key !== items[0]?.title.key);
  if (!options) return isList && !formats[0]?.isMultiplex ? planProgram({}, formats) : undefined;
  checkPmts(items);
  return planProgram(options, formats, taken);
}
