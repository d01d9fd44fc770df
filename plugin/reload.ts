// Changing options while the edge runs: every part checks the new ones first, and then all take them in one turn.
import { isDeepStrictEqual } from "node:util";
import { SlicecastError } from "../adapters/errors.ts";
import { type Config, configure, type EdgeOptions } from "./config.ts";

/** A change that has been checked and not yet made. */
export interface Change {
  /** It must not throw, or wait. */
  commit(): void;
  /** Gives back what `prepare` acquired, when another part has refused. */
  discard?(): void;
}

/** A part of the edge that can take new values of some options. An option that no part names needs a restart. */
export interface Reloadable {
  readonly options: readonly (keyof Config)[];
  /** It is prepared even if its options are as they were, as when one of them names a file. */
  always?(next: Config): boolean;
  /** Throws if the values cannot be used. It changes nothing that a viewer could notice. */
  prepare(next: Config): Change | Promise<Change>;
}

/** A part whose options the schema has checked in full. */
export const onChange = (options: Reloadable["options"], apply: (next: Config) => void): Reloadable => ({
  options,
  prepare: (next) => ({ commit: () => apply(next) }),
});

export function refuseChanges(names: readonly string[]): void {
  if (names.length === 0) return;
  const list = new Intl.ListFormat("en").format(names.map((name) => `"${name}"`));
  throw new SlicecastError("invalid-option", `A change of ${list} needs a restart. Nothing was changed.`);
}

export const changedBetween = <Values extends object>(before: Values, after: Values) =>
  (Object.keys({ ...before, ...after }) as (keyof Values & string)[]).filter(
    (name) => !isDeepStrictEqual(before[name], after[name]),
  );

/** An edge's options as they stand. */
export class LiveConfig {
  current: Config;
  #given: EdgeOptions;
  readonly #parts: Reloadable[] = [];
  #latest: Promise<unknown> = Promise.resolve();

  constructor(given: EdgeOptions) {
    this.current = configure(given);
    this.#given = { ...given };
  }

  add(...parts: Reloadable[]): void {
    this.#parts.push(...parts);
  }

  /** One at a time, in the order of the calls. Gives the names of the options that changed. */
  change(options: Partial<EdgeOptions>, signal: AbortSignal): Promise<string[]> {
    const done = this.#latest.then(() => this.#change(options, signal));
    this.#latest = done.catch(() => {});
    return done;
  }

  async #change(options: Partial<EdgeOptions>, signal: AbortSignal): Promise<string[]> {
    if (typeof options !== "object" || options === null)
      throw new SlicecastError("invalid-option", "configure() takes an object of options.");
    const given = { ...this.#given, ...options };
    const next = configure(given);
    // The arena was sized by the machine's limits at the start, which may have moved since.
    if (given.memory === this.#given.memory) next.memory = this.current.memory;
    const changed = changedBetween(this.current, next);
    refuseChanges(changed.filter((name) => !this.#parts.some((part) => part.options.includes(name))));

    const changes: Change[] = [];
    try {
      for (const part of this.#parts) {
        if (part.always?.(next) || part.options.some((name) => changed.includes(name)))
          changes.push(await part.prepare(next));
      }
      signal.throwIfAborted();
    } catch (error) {
      for (const change of changes) change.discard?.();
      throw error;
    }
    [this.#given, this.current] = [given, next];
    for (const change of changes) change.commit();
    return changed;
  }
}
