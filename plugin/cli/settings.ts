import { readFile, realpath } from "node:fs/promises";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { type Command, Option } from "commander";
import { parse, type YAMLError } from "yaml";
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { drainTimeout, flag, list, listenAddress, optionsSchema } from "../config.ts";
import { handoverUrl } from "../handover/handover.ts";
import { validate } from "../validation.ts";
import { addFlags, flagsOf, kebab } from "./flags.ts";

/** Spelt as a browser sends it. */
const webOrigin = z.string().transform((text, context) => {
  const url = URL.parse(text);
  if (text === "*") return text;
  if (url?.host && !url.host.includes("*") && ["", "/"].includes(url.pathname + url.search))
    return `${url.protocol}//${url.host}`;
  context.addIssue('must be "*", or a scheme and a host with no path or wildcard, such as https://tv.example');
  return z.NEVER;
});

/** What `serve` takes beside an edge's options. */
const serveSchema = z.object({
  listen: flag(listenAddress.prefault("127.0.0.1:8080"), "host:port", "the HTTP listener (default: 127.0.0.1:8080)"),
  drainTimeout: flag(drainTimeout, "seconds", "how long sessions may go on after SIGTERM or SIGINT (default: 30)"),
  handoverTo: flag(handoverUrl.optional(), "url", "the control API that takes the sessions on SIGTERM"),
  cors: flag(list(webOrigin).default([]), "origin...", "web origins whose pages may read media, or *"),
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
export function fromYaml(text: string, source: string): unknown {
  try {
    return parse(text.replace(/\r\n?/g, "\n"), {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      logLevel: "error",
    });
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

let loads = 0;

/** Node keeps each module that it has run, so a reload must ask under a new name. */
async function fromModule(path: string): Promise<unknown> {
  const require = createRequire(import.meta.url);
  delete require.cache[await realpath(path)];
  return (await import(`${pathToFileURL(path).href}?${loads++}`)).default;
}

async function fromFile(path: string): Promise<Values> {
  let content: unknown;
  try {
    content = /\.[cm]?js$/i.test(path)
      ? await fromModule(path)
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
  texts.flatMap((text) => (/^(\{\s*\}|\{.*(?:: |":).*\}|\[.*\])$/s.test(text) ? fromYaml(text, source) : text));

export function addSettingFlags(command: Command): Command {
  command.addOption(new Option("--config <file>", "a YAML or .mjs file of these options").env("SLICECAST_CONFIG"));
  return addFlags(command, settingsSchema);
}

/** A flag outranks the environment, which outranks the file. An empty value is one that was not given. */
export async function readSettings({ config, ...given }: Values, environment: NodeJS.ProcessEnv) {
  const values = config ? await fromFile(String(config)) : {};
  for (const { name, list: isList } of flagsOf(settingsSchema)) {
    const value = given[name] || environment[variable(name)];
    if (value) values[name] = isList ? items([value as string | string[]].flat(), `--${kebab(name)}`) : value;
    else if (values[name] === null || values[name] === "") delete values[name];
  }
  const parsed = validate(settingsSchema, values, "invalid-option");
  // Every option is named, so that one which has left the file goes back to its default at a reload.
  const options = Object.fromEntries(Object.keys(optionsSchema.shape).map((name) => [name, values[name]]));
  return { parsed, options: options as z.input<typeof optionsSchema> };
}
