// Makes a channel of each stream that is published to node-media-server.
import type { EventEmitter } from "node:events";
import { z } from "zod";
import { errorInfoOf, SlicecastError } from "../../adapters/errors.ts";
import { FlvReader } from "../../adapters/flv/tag.ts";
import { LiveMuxer } from "../../adapters/remux/live-muxer.ts";
import type { ChannelFeed, Channels } from "../titles/live/channels.ts";
import { windowOptionsSchema } from "../titles/live/options.ts";
import { validate } from "../validation.ts";

const optionsSchema = windowOptionsSchema.omit({ program: true }).extend({ max: z.int().min(1).default(100) });
export type PublishedOptions = z.input<typeof optionsSchema>;

/** A subscriber without an address is the server's own, as its recorder is. */
interface Subscriber {
  readonly id: string;
  readonly ip: "";
  readonly protocol: "flv";
  sendBuffer(tag: Buffer): void;
}

interface Broadcast {
  readonly publisher: unknown;
  postPlay(subscriber: Subscriber): void;
  donePlay(subscriber: Subscriber): void;
}

export interface StreamServer {
  readonly eventEmitter: EventEmitter;
  readonly broadcasts: ReadonlyMap<string, Broadcast>;
}

interface Parts {
  readonly server: StreamServer;
  readonly channels: Channels;
  /** Whether the server would play a stream to a viewer with this query. */
  mayPlay(streamPath: string, query: string): boolean;
  warn(message: string): void;
}

const MOST_WARNINGS = 8;

/** `/live/news` is `news`, and `/sport/one` is `sport:one`. */
const channelNameOf = (streamPath: string): string => streamPath.replace(/^\/(?:live\/)?/, "").replaceAll("/", ":");

/** One publisher's tags on their way into a channel. Nothing that they hold may throw into the server. */
class Remuxer implements Subscriber {
  readonly id = "slicecast";
  readonly ip = "";
  readonly protocol = "flv";
  readonly #reader = new FlvReader();
  readonly #muxer: LiveMuxer;
  readonly #warn: (detail: string) => void;
  readonly #warned = new Set<string>();

  constructor(feed: ChannelFeed, warn: (detail: string) => void) {
    this.#muxer = new LiveMuxer(feed);
    this.#warn = warn;
  }

  sendBuffer(tag: Buffer): void {
    this.#guarded(() => {
      const sample = this.#reader.read(tag);
      if (sample) this.#muxer.add(sample);
    });
  }

  finish(): void {
    this.#guarded(() => this.#muxer.finish());
  }

  #guarded(work: () => void): void {
    try {
      work();
    } catch (error) {
      const { detail } = errorInfoOf(error);
      if (this.#warned.has(detail) || this.#warned.size >= MOST_WARNINGS) return;
      this.#warned.add(detail);
      this.#warn(detail);
    }
  }
}

interface Published {
  readonly feed: ChannelFeed;
  readonly remuxer: Remuxer;
  /** Runs once the publisher has gone. */
  closing?: NodeJS.Timeout;
}

export function publishStreams({ server, channels, mayPlay, warn }: Parts, given: PublishedOptions): void {
  const { max, ...options } = validate(optionsSchema, given, "invalid-option");
  const published = new Map<string, Published>();

  function feedFor(streamPath: string): ChannelFeed {
    if (!published.has(streamPath) && published.size >= max)
      throw new SlicecastError("no-capacity", `${max} published streams are channels already. Raise "channels.max".`);
    return channels.publish(channelNameOf(streamPath), options, (query) => mayPlay(streamPath, query));
  }

  server.eventEmitter.on("postPublish", ({ streamPath }: { streamPath: string }) => {
    const broadcast = server.broadcasts.get(streamPath);
    // The server is about to turn a second publisher away.
    if (!broadcast || broadcast.publisher) return;
    const tell = (detail: string): void => warn(`slicecast: ${JSON.stringify(streamPath.slice(0, 200))}: ${detail}`);
    const before = published.get(streamPath);
    before?.remuxer.finish();
    try {
      const feed = before?.feed.isOpen() ? before.feed : feedFor(streamPath);
      const remuxer = new Remuxer(feed, tell);
      clearTimeout(before?.closing);
      published.set(streamPath, { feed, remuxer });
      broadcast.postPlay(remuxer);
    } catch (error) {
      tell(`It cannot become a channel. ${errorInfoOf(error).detail}`);
    }
  });

  server.eventEmitter.on("donePublish", ({ streamPath }: { streamPath: string }) => {
    const stream = published.get(streamPath);
    if (!stream || stream.closing) return;
    stream.remuxer.finish();
    // The server forgets a broadcast that has no subscriber, though it may be about to give it to another publisher.
    queueMicrotask(
      () => published.get(streamPath) === stream && server.broadcasts.get(streamPath)?.donePlay(stream.remuxer),
    );
    // Viewers who are behind get to see the end.
    stream.closing = setTimeout(() => {
      published.delete(streamPath);
      stream.feed.close();
    }, options.window * 1000).unref();
  });
}
