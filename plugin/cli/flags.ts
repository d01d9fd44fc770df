import { type Command, Option } from "commander";
import type { z } from "zod";
import { flags } from "../config.ts";

export const kebab = (name: string): string => name.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);

export const flagsOf = (schema: z.ZodObject) =>
  Object.entries(schema.shape).flatMap(([name, field]) => {
    const form = flags.get(field);
    return form ? [{ name, ...form }] : [];
  });

/** Gives a command the flags that a schema describes. Their values stay text, for that schema to check. */
export function addFlags(command: Command, schema: z.ZodObject): Command {
  for (const { name, argument, help, list } of flagsOf(schema)) {
    const value = { "": "", boolean: " [boolean]" }[argument] ?? ` <${argument}>`;
    const option = new Option(`--${kebab(name)}${value}`, help);
    command.addOption(list ? option.argParser((text, before: string[] = []) => [...before, text]) : option);
  }
  return command;
}
