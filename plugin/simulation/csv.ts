import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { CsvError, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { SlicecastError } from "../../adapters/errors.ts";
import { append, MAX_BITRATE, type Viewing } from "./viewing.ts";

export const COLUMNS = ["start_s", "title", "title_bytes", "bitrate_bps", "offset_bytes", "watch_s"] as const;
type Column = (typeof COLUMNS)[number];

const DELIMITERS = [",", ";", "\t", "|"];
const OPTIONS = {
  bom: true,
  trim: true,
  relax_column_count: true,
  relax_quotes: true,
  record_delimiter: ["\r\n", "\n", "\r"],
  max_record_size: 65_536,
};
/** The most that each number may be: room for epoch seconds and for any title, with every product still exact enough. */
const MAXIMA = { start_s: 1e10, watch_s: 1e7, title_bytes: 1e13, offset_bytes: 1e13, bitrate_bps: MAX_BITRATE };

const columnsOf = (cells: string[]): string[] => cells.map((cell) => cell.trim().toLowerCase().replace(/[ -]/g, "_"));
const isHeader = (cells: string[]): boolean => COLUMNS.filter((name) => columnsOf(cells).includes(name)).length > 1;
const invalid = (line: number, detail: string) => new SlicecastError("invalid-trace", `line ${line}: ${detail}`);

/** The delimiter by which one of the first rows reads as a trace's header, if there is one. */
export function delimiterOf(head: Buffer): string | undefined {
  const options = { ...OPTIONS, skip_records_with_error: true, to: 50 };
  return DELIMITERS.find((delimiter) => parseAll(head, { ...options, delimiter }).some(isHeader));
}

export async function readCsv(input: Readable, delimiter: string): Promise<Viewing[]> {
  const trace: Viewing[] = [];
  const numbers = new Numbers(delimiter === ";");
  let header: string[] | undefined;

  const take = (cells: string[], line: number): void => {
    if (!header) {
      if (isHeader(cells)) header = checkHeader(columnsOf(cells), line);
      return;
    }
    if (cells.every((cell) => cell === "")) return;
    const columns = header;
    if (cells.slice(columns.length).some((cell) => cell !== "")) {
      throw invalid(
        line,
        `there are ${cells.length} cells under ${columns.length} columns. Quote a cell that has "${delimiter}".`,
      );
    }
    const cell = (name: Column): string => {
      const text = cells[columns.indexOf(name)]?.trim();
      if (!text) throw invalid(line, `${name} is empty.`);
      return text;
    };
    // A title's size is always in the thousands, so it shows how the row groups digits.
    const group = /^\d{1,3}([^\d])\d{3}(\1\d{3})*$/.exec(cell("title_bytes"))?.[1];
    const number = (name: keyof typeof MAXIMA) => numbers.read(cell(name), group, name, line);
    const viewing = {
      startMs: Math.round(number("start_s") * 1000),
      watchMs: Math.round(number("watch_s") * 1000),
      title: cell("title"),
      titleBytes: Math.round(number("title_bytes")),
      bitrate: number("bitrate_bps"),
      offset: Math.round(number("offset_bytes")),
    };
    if (viewing.bitrate < 1000) throw invalid(line, `bitrate_bps is ${cell("bitrate_bps")}; give it in bits a second.`);
    if (viewing.offset > viewing.titleBytes) throw invalid(line, "offset_bytes is past title_bytes.");
    append(trace, viewing);
  };

  const on_record = (cells: string[], { lines }: { lines: number }) => void take(cells, lines);
  await pipeline(input, parse({ ...OPTIONS, delimiter, on_record }).resume()).catch((error) => {
    throw error instanceof CsvError ? new SlicecastError("invalid-trace", error.message) : error;
  });
  numbers.finish();
  return trace;
}

function checkHeader(header: string[], line: number): string[] {
  for (const name of COLUMNS) {
    if (!header.includes(name)) throw invalid(line, `the header has no ${name}. It needs ${COLUMNS.join(", ")}.`);
    if (header.indexOf(name) !== header.lastIndexOf(name)) throw invalid(line, `the header has ${name} twice.`);
  }
  return header;
}

/** Reads a decimal point or a decimal comma, and refuses a file that leaves it open what "1,234" means. */
class Numbers {
  #decimalComma: boolean;
  #doubt: SlicecastError | undefined;

  constructor(decimalComma: boolean) {
    this.#decimalComma = decimalComma;
  }

  read(cell: string, group: string | undefined, name: keyof typeof MAXIMA, line: number): number {
    const text = group && /^\d{1,3}(\D\d{3})+(\D\d+)?$/.test(cell) ? cell.replaceAll(group, "") : cell;
    const value = /^\+?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text.replace(",", ".")) : Number.NaN;
    if (!(value <= MAXIMA[name])) {
      throw invalid(line, `${name} is ${JSON.stringify(cell)}, not a plain number from 0 to ${MAXIMA[name]}.`);
    }
    if (text.includes(",")) {
      if (group === "." || !/^[1-9]\d{0,2},\d{3}$/.test(text)) this.#decimalComma = true;
      else
        this.#doubt ??= invalid(
          line,
          `${name} is "${cell}", where the comma may mark decimals or thousands. Write a plain number.`,
        );
    }
    return value;
  }

  finish(): void {
    if (this.#doubt && !this.#decimalComma) throw this.#doubt;
  }
}
