// live/ keeps live channels in RAM, and plays each as the title `live/<name>`. sources/ gets their bytes, and window/
// holds and times them. This file is an edge's channels, by name.
import { isDeepStrictEqual } from "node:util";
import { SlicecastError } from "../../../adapters/errors.ts";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Cache } from "../../cache/cache.ts";
import { validate } from "../../validation.ts";
import { CHANNEL_FOLDER, Channel } from "./channel.ts";
import {
  type ChannelOptions,
  type ChannelRequest,
  type ChannelState,
  channelNameSchema,
  channelOptionsSchema,
  type WindowRequest,
  windowOptionsSchema,
} from "./options.ts";
import { parseSource } from "./sources/address.ts";
import { HttpSource } from "./sources/http-source.ts";
import { Input, type LiveSource } from "./sources/input.ts";
import { Sockets } from "./sources/sockets.ts";
import { UdpSource } from "./sources/udp-source.ts";
import { leastBlocksFor, memoryError } from "./window/size.ts";

/** How code gives a channel its transport stream. */
export interface ChannelFeed {
  /** Takes bytes that are cut anywhere, and copies them at once. */
  write(bytes: Uint8Array): void;
  /** What is written next does not follow what has been. */
  interrupt(): void;
  /** False once the channel has been deleted. */
  isOpen(): boolean;
  /** Deletes the channel. */
  close(): void;
}

interface Entry {
  readonly channel: Channel;
  /** Unset for one that is published from code. */
  readonly options?: ChannelOptions;
  readonly madeBy: "option" | "call" | "code";
}

const MOST_CHANNELS = 1000;
/** What has come is taken in this often, for all channels together. */
const TICK_MS = 100;

const notFound = (name: string, why: string): SlicecastError =>
  new SlicecastError("channel-not-found", `The channel ${JSON.stringify(name.slice(0, 128))} ${why}`);

export class Channels {
  /** Called when one is made, changed or deleted. */
  onChange: (() => void) | undefined;
  readonly #cache: Cache;
  readonly #sockets = new Sockets();
  readonly #entries = new Map<string, Entry>();
  #timer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(cache: Cache) {
    this.#cache = cache;
  }

  list(): Channel[] {
    return Array.from(this.#entries.values(), ({ channel }) => channel);
  }

  get(name: string): Channel {
    const entry = this.#entries.get(name);
    if (entry) return entry.channel;
    throw notFound(name, 'does not exist. Make it with "channels" or PUT /channels/<name>.');
  }

  /** The channel that a title's key names, with or without `.ts`. Any other key in live/ is the origin's. */
  find(key: string): Channel | undefined {
    if (this.#entries.size === 0 || !(key.startsWith(CHANNEL_FOLDER) || key.includes("%"))) return undefined;
    const title = titleOfKey(key);
    if (!title.startsWith(CHANNEL_FOLDER)) return undefined;
    const name = title.slice(CHANNEL_FOLDER.length);
    return (this.#entries.get(name) ?? this.#entries.get(name.replace(/\.ts$/, "")))?.channel;
  }

  /** Makes a channel, or changes it. Returns whether it is new. */
  put(name: string, request: ChannelRequest): boolean {
    return this.#put(name, validate(channelOptionsSchema, request, "invalid-request"), "call");
  }

  /** Makes a channel whose bytes the caller writes. It is not kept across a restart. `admits` is asked about RTSP viewers. */
  publish(name: string, request: WindowRequest = {}, admits?: Channel["admits"]): ChannelFeed {
    const options = validate(windowOptionsSchema, request, "invalid-request");
    this.#checkRoom(name);
    if (this.#entries.has(name))
      throw new SlicecastError("channel-conflict", `There is already a channel ${JSON.stringify(name)}.`);
    const input = new Input();
    const close = (): void => {
      input.sink = undefined;
    };
    const channel = new Channel(this.#cache, name, options, [{ shown: "(published)", input, tick() {}, close }]);
    if (admits) channel.admits = admits;
    this.#set({ channel, madeBy: "code" });
    return {
      write: (bytes) => input.write(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), 0, bytes.length),
      interrupt: () => input.interrupt(),
      isOpen: () => input.sink !== undefined,
      close: () => void (input.sink && this.delete(name)),
    };
  }

  /** Its sessions fail, and its HTTP responses end. */
  delete(name: string): void {
    this.#remove(this.get(name), notFound(name, "has been deleted."));
    this.onChange?.();
  }

  /**
   * For the `channels` option: `commit` makes or changes those that it names, and deletes those that it named before.
   * Their sockets are opened now, so this throws if one of those, or their memory, cannot be had.
   */
  prepare(wanted: Readonly<Record<string, ChannelOptions>>, onError: (name: string, error: unknown) => void) {
    this.#checkAll(wanted);
    const trial = this.#openSources(Object.values(wanted).flatMap(({ source }) => source));
    const discard = (): void => {
      for (const source of trial) source.close();
    };
    const commit = (): void => {
      for (const { name } of this.#leaving(wanted)) this.delete(name);
      const failures: [string, unknown][] = [];
      for (const [name, options] of Object.entries(wanted)) {
        try {
          this.#put(name, options, "option");
        } catch (error) {
          failures.push([name, error]);
        }
      }
      discard();
      for (const failure of failures) onError(...failure);
    };
    return { commit, discard };
  }

  /** Those that calls have made. */
  states(): ChannelState[] {
    return [...this.#entries].flatMap(([name, { options, madeBy }]) =>
      options && madeBy === "call" ? { name, options } : [],
    );
  }

  /** Takes in what has come. The timer calls it, and so may a test that moves the clock itself. */
  tick(): void {
    this.#sockets.drain();
    const now = this.#cache.now();
    for (const { channel } of this.#entries.values()) channel.tick(now);
  }

  close(): void {
    this.#isClosed = true;
    for (const channel of this.list()) this.#remove(channel, new SlicecastError("closed", "The edge is closed."));
  }

  #checkRoom(name: string): void {
    if (this.#isClosed) throw new SlicecastError("closed", "The edge is closed.");
    validate(channelNameSchema, name, "invalid-request");
    if (!this.#entries.has(name) && this.#entries.size >= MOST_CHANNELS)
      throw new SlicecastError("no-capacity", `An edge holds at most ${MOST_CHANNELS} channels.`);
  }

  #checkProgram(name: string, { program }: ChannelOptions): void {
    const old = this.#entries.get(name);
    if (!old || old.options?.program === program) return;
    const detail = `The channel ${JSON.stringify(name)} holds another programme's pictures. Delete it first.`;
    throw new SlicecastError("channel-conflict", detail);
  }

  #leaving(wanted: object): Channel[] {
    return [...this.#entries].flatMap(([name, { channel, madeBy }]) =>
      madeBy === "option" && !Object.hasOwn(wanted, name) ? channel : [],
    );
  }

  #checkAll(wanted: Readonly<Record<string, ChannelOptions>>): void {
    const bookedBy = (channel?: Channel): number => channel?.window.ring.booking.blocks ?? 0;
    let blocks = -this.#leaving(wanted).reduce((sum, channel) => sum + bookedBy(channel), 0);
    for (const [name, options] of Object.entries(wanted)) {
      this.#checkProgram(name, options);
      blocks += Math.max(0, leastBlocksFor(this.#cache, options) - bookedBy(this.#entries.get(name)?.channel));
    }
    if (blocks <= 0) return;
    const trial = this.#cache.reserve(blocks);
    if (!trial) throw memoryError(this.#cache, blocks);
    trial.release();
  }

  #put(name: string, options: ChannelOptions, madeBy: Entry["madeBy"]): boolean {
    this.#checkRoom(name);
    const old = this.#entries.get(name);
    this.#checkProgram(name, options);
    const sources = isDeepStrictEqual(old?.options?.source, options.source)
      ? undefined
      : this.#openSources(options.source);
    try {
      old?.channel.change(options, sources);
      this.#set({ channel: old?.channel ?? new Channel(this.#cache, name, options, sources ?? []), options, madeBy });
    } catch (error) {
      for (const source of sources ?? []) source.close();
      throw error;
    }
    return !old;
  }

  /** All of them, or none. */
  #openSources(urls: readonly string[]): LiveSource[] {
    const sources: LiveSource[] = [];
    try {
      for (const address of urls.map(parseSource))
        sources.push(address.kind === "udp" ? new UdpSource(address, this.#sockets) : new HttpSource(address));
      return sources;
    } catch (error) {
      for (const source of sources) source.close();
      throw error;
    }
  }

  #set(entry: Entry): void {
    this.#entries.set(entry.channel.name, entry);
    this.#timer ??= setInterval(() => this.tick(), TICK_MS);
    this.onChange?.();
  }

  #remove(channel: Channel, error: SlicecastError): void {
    this.#entries.delete(channel.name);
    channel.close(error);
    if (this.#entries.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
