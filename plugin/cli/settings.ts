import { readFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";
import { type Command, Option } from "commander";
import { parse, type YAMLError } from "yaml";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { drainTimeout, flag, listenAddress, optionsSchema } from "../config.ts";
import { validate } from "../validation.ts";
import { addFlags, flagsOf, kebab } from "./flags.ts";

/** What `serve` takes beside an edge's options. */
const serveSchema = z.object({
  listen: flag(listenAddress.prefault("127.0.0.1:8080"), "host:port", "the HTTP listener (default: 127.0.0.1:8080)"),
  drainTimeout: flag(drainTimeout, "seconds", "what sessions get after SIGTERM or SIGINT (default: 30)"),
  logLevel: flag(
    z.enum(["debug", "info", "warn", "error", "silent"]).default("info"),
    "level",
    "debug, info, warn, error or silent (default: info)",
  ),
});
const settingsSchema = optionsSchema.extend(serveSchema.shape);

type Values = Record<string, unknown>;

const variable = (name: string) => `SLICECAST_${kebab(name).replaceAll("-", "_").toUpperCase()}`;

/** Scalars stay text for the schema to read, so that a token such as 0123 or 1e5 is not turned into a number. */
function fromYaml(text: string, source: string): unknown {
  try {
    return parse(text, { schema: "failsafe", customTags: ["null"], merge: true, logLevel: "error" });
  } catch (error) {
    // The parser's own message quotes the text, which may hold a secret.
    const { code = "BAD_ALIAS", linePos } = error as YAMLError;
    const where = linePos ? ` at line ${linePos[0].line}, column ${linePos[0].col}` : "";
    const fault = code.toLowerCase().replaceAll("_", " ");
    throw new SlicecastError(
      "invalid-option",
      `${source} is not valid YAML${where} (${fault}). Indent with spaces, and quote values that begin with * [ { or %.`,
    );
  }
}

async function fromFile(path: string): Promise<Values> {
  let content: unknown;
  try {
    content = /\.[cm]?js$/i.test(path)
      ? (await import(pathToFileURL(path).href)).default
      : fromYaml(new TextDecoder("utf-8", { fatal: true }).decode(await readFile(path)), path);
  } catch (error) {
    if (error instanceof SlicecastError) throw error;
    throw new SlicecastError("invalid-option", `${path} cannot be read: ${(error as Error).message}`);
  }
  if (typeof content === "object" && !Array.isArray(content)) return { ...content };
  throw new SlicecastError("invalid-option", `${path} must hold "name: value" lines, or export options by default.`);
}

/** An item of a list is plain text, unless it is written as a YAML `{mapping}` or `[list]`. */
const items = (texts: string[], source: string) =>
  texts.flatMap((text) => (/^(\{.*: .*\}|\[.*\])$/s.test(text) ? fromYaml(text, source) : text));

export function addSettingFlags(command: Command): Command {
  command.addOption(new Option("--config <file>", "a YAML or .mjs file of these options").env("SLICECAST_CONFIG"));
  return addFlags(command, settingsSchema);
}

/** A flag outranks the environment, which outranks the file. An empty value is one that was not given. */
export async function readSettings({ config, ...given }: Values, environment: NodeJS.ProcessEnv) {
  const values = config ? await fromFile(String(config)) : {};
  for (const { name, list } of flagsOf(settingsSchema)) {
    const value = given[name] || environment[variable(name)];
    if (value) values[name] = list ? items([value as string | string[]].flat(), `--${kebab(name)}`) : value;
    else if (values[name] === null || values[name] === "") delete values[name];
  }
  const parsed = validate(settingsSchema, values, "invalid-option");
  const { listen, drainTimeout, logLevel, ...options } = values;
  return { parsed, options: options as z.input<typeof optionsSchema> };
}
