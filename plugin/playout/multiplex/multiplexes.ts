// An edge's multiplexes, by name.

import { z } from "zod";
import { parseDestination } from "../../../adapters/destination.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { validate } from "../../validation.ts";
import { addressesOf, destinationInUse, type Networks, type Target } from "../output/networks.ts";
import type { Sink } from "../output/output.ts";
import type { OutputRecord } from "../takeover/record.ts";
import type { CarrierOptions, CarrierParts } from "./carrier.ts";
import { Multiplex } from "./multiplex.ts";
import { type MultiplexRequest, type MultiplexState, multiplexNameSchema, multiplexOptionsSchema } from "./options.ts";

export interface MultiplexesParts extends CarrierParts {
  /** Throws unless streams may go there. */
  targetOf(destination: string): Target;
  /** What the destination carries, by the name that it was claimed with. */
  holderOf(address: string): string | undefined;
  /** Throws if the destination carries something else. Returns what gives it back. */
  claim(target: Target, holder: string): () => void;
  stopSession(id: string): Promise<unknown>;
}

interface Entry {
  readonly multiplex: Multiplex;
  readonly unclaim: () => void;
  isConfigured: boolean;
}

const MOST_MULTIPLEXES = 4096;

/** No session's id has a space. */
const holderName = (name: string): string => `multiplex ${name}`;

export class Multiplexes {
  /** Called when one is made, changed or deleted. */
  onChange: (() => void) | undefined;
  /** Those of the `multiplexes` option that another edge sends. */
  readonly elsewhere = new Set<string>();
  readonly #parts: MultiplexesParts;
  readonly #entries = new Map<string, Entry>();
  /** Changes are made one at a time, since a carrier takes a moment to stop. */
  #changing: Promise<unknown> = Promise.resolve();
  #isClosed = false;

  constructor(parts: MultiplexesParts) {
    this.#parts = parts;
  }

  list(): Multiplex[] {
    return Array.from(this.#entries.values(), ({ multiplex }) => multiplex);
  }

  get(name: string): Multiplex {
    const entry = this.#entries.get(name);
    if (entry) return entry.multiplex;
    if (this.elsewhere.has(name)) {
      const detail = `Another edge sends the multiplex ${JSON.stringify(name)}. If none does, start it with PUT /multiplexes/<name>.`;
      throw new SlicecastError("multiplex-not-found", detail);
    }
    const detail = `There is no multiplex ${JSON.stringify(name.slice(0, 128))}.`;
    throw new SlicecastError("multiplex-not-found", `${detail} Make it with "multiplexes" or PUT /multiplexes/<name>.`);
  }

  /** Of those that it sends. */
  states(): MultiplexState[] {
    return [...this.#entries.values()]
      .filter(({ multiplex }) => multiplex.carrier.output.hasStarted)
      .map(({ multiplex, isConfigured }) => ({ ...multiplex.state, isConfigured }));
  }

  /** Makes one that another edge still sends. It is silent until its carrier's `takeOver`. */
  expect(
    { name, options: request, tables, isConfigured }: MultiplexState,
    continues: OutputRecord,
  ): Promise<Multiplex> {
    return this.#inTurn(async () => {
      if (this.#isClosed) throw new SlicecastError("closed", "The edge is closed.");
      const { options, target } = this.#plan(name, request);
      const old = this.#entries.get(name);
      if (old && (old.multiplex.sessions.length > 0 || old.multiplex.options.destination !== options.destination))
        throw new SlicecastError("multiplex-conflict", `This edge has a multiplex ${JSON.stringify(name)} of its own.`);
      if (isConfigured) this.elsewhere.add(name);
      if (old) await this.#remove(old);
      this.#add({ name, options, tables: Buffer.from(tables, "base64") }, target, isConfigured, { continues });
      return this.get(name);
    });
  }

  /** Drops one that another edge sends. The option that names it will not make it again. */
  leave(multiplex: Multiplex): Promise<void> {
    return this.#inTurn(async () => {
      const entry = this.#entries.get(multiplex.name);
      if (entry?.multiplex !== multiplex) return;
      if (entry.isConfigured) this.elsewhere.add(multiplex.name);
      await this.#remove(entry);
    });
  }

  /** Throws what `configure` would on these networks, but for a lack of capacity. */
  check(wanted: Readonly<Record<string, MultiplexRequest>>, networks: Networks): void {
    const leaving = this.#leaving(wanted).map(holderName);
    const addresses = new Set<string>();
    for (const [name, request] of Object.entries(wanted)) {
      const { target } = this.#plan(name, request, (text) => networks.target(parseDestination(text), false));
      for (const address of addressesOf(target)) {
        const holder = this.#parts.holderOf(address) ?? holderName(name);
        if ((holder !== holderName(name) && !leaving.includes(holder)) || addresses.has(address))
          throw destinationInUse(address);
        addresses.add(address);
      }
    }
  }

  #leaving(wanted: object): string[] {
    return [...this.#entries].flatMap(([name, { isConfigured }]) =>
      isConfigured && !Object.hasOwn(wanted, name) ? name : [],
    );
  }

  #plan(name: string, request: MultiplexRequest, targetOf = this.#parts.targetOf) {
    validate(z.object({ name: multiplexNameSchema }), { name }, "invalid-request");
    const options = validate(multiplexOptionsSchema, request, "invalid-request");
    const target = targetOf(options.destination);
    const old = this.#entries.get(name)?.multiplex;
    const isSameCarrier = old?.options.destination === options.destination && old.options.bitrate === options.bitrate;
    if (old && !isSameCarrier && old.sessions.length > 0) {
      throw new SlicecastError(
        "multiplex-conflict",
        `The multiplex ${JSON.stringify(name)} carries sessions, so its destination and bit rate cannot change. Stop them first.`,
      );
    }
    return { options, target, isSameCarrier };
  }

  /** Makes a multiplex, or changes it. Resolves to whether it is new. */
  put(
    name: string,
    request: MultiplexRequest,
    from: Partial<Pick<MultiplexState, "isConfigured" | "tables">> & { sink?: Sink } = {},
  ): Promise<boolean> {
    return this.#inTurn(async () => {
      if (this.#isClosed) throw new SlicecastError("closed", "The edge is closed.");
      const { options, target, isSameCarrier } = this.#plan(name, request);
      const { isConfigured = false, sink } = from;
      const old = this.#entries.get(name);
      if (!old && this.#entries.size >= MOST_MULTIPLEXES)
        throw new SlicecastError("no-capacity", `An edge holds at most ${MOST_MULTIPLEXES} multiplexes.`);
      if (old && isSameCarrier) {
        old.multiplex.rename(options);
        old.isConfigured = isConfigured;
        return false;
      }
      const tables = old?.multiplex.carrier.tables ?? Buffer.from(from.tables ?? "", "base64");
      if (old) await this.#remove(old);
      try {
        this.#add({ name, options, tables }, target, isConfigured, { sink });
        this.elsewhere.delete(name);
      } catch (error) {
        // A change that is refused leaves the multiplex as it was.
        if (old) this.#add({ name, options: old.multiplex.options, tables }, old.multiplex.target, old.isConfigured);
        throw error;
      }
      return !old;
    });
  }

  /** Stops a multiplex and its sessions. */
  delete(name: string): Promise<void> {
    return this.#inTurn(async () => {
      this.get(name);
      await this.#remove(this.#entries.get(name) as Entry);
    });
  }

  /** Makes those that the `multiplexes` option names, and deletes those that it named before. */
  async configure(wanted: Readonly<Record<string, MultiplexRequest>>, saved: readonly MultiplexState[] = []) {
    for (const name of this.#leaving(wanted)) await this.delete(name);
    for (const name of this.elsewhere) if (!Object.hasOwn(wanted, name)) this.elsewhere.delete(name);
    for (const [name, request] of Object.entries(wanted)) {
      if (this.elsewhere.has(name)) continue;
      await this.put(name, request, { isConfigured: true, tables: saved.find((one) => one.name === name)?.tables });
    }
  }

  close(): Promise<void> {
    this.#isClosed = true;
    this.onChange = undefined;
    for (const multiplex of this.list()) multiplex.beginClose();
    return this.#inTurn(
      async () => void (await Promise.all(Array.from(this.#entries.values(), (one) => this.#remove(one)))),
    );
  }

  #inTurn<T>(change: () => Promise<T>): Promise<T> {
    const result = this.#changing.then(change);
    this.#changing = result.then(
      () => this.onChange?.(),
      () => {},
    );
    return result;
  }

  #add(
    state: ConstructorParameters<typeof Multiplex>[0],
    target: Target,
    isConfigured: boolean,
    carrier: CarrierOptions = {},
  ): void {
    const unclaim = this.#parts.claim(target, holderName(state.name));
    try {
      this.#entries.set(state.name, {
        multiplex: new Multiplex(state, target, this.#parts, carrier),
        unclaim,
        isConfigured,
      });
    } catch (error) {
      unclaim();
      throw error;
    }
  }

  async #remove({ multiplex, unclaim }: Entry): Promise<void> {
    this.#entries.delete(multiplex.name);
    multiplex.beginClose();
    await Promise.all(multiplex.sessions.map((id) => this.#parts.stopSession(id)));
    await multiplex.carrier.close();
    unclaim();
  }
}
