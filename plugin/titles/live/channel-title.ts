// A channel as one session sees it.
import { SlicecastError } from "../../../adapters/errors.ts";
import { type Format, type Track, tracksOf } from "../../../adapters/mpegts/format.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Sharing } from "../../cache/cache.ts";
import type { Reading, ScanOptions } from "../reading.ts";
import type { Cursor, Frame, Wait } from "../source.ts";
import type { Span } from "../span.ts";
import type { Title, TitleOptions, TrickHint } from "../title.ts";
import type { Channel } from "./channel.ts";
import { ChannelReading, type FormatView } from "./channel-reading.ts";
import type { Indexer } from "./window/indexer.ts";
import type { Window } from "./window/window.ts";

/** Each channel has booked all that its viewers can pin. */
const NO_BOOKING: Sharing = { id: Symbol("channels"), blocks: 0 };

const AS_IT_IS: FormatView = { format: (format) => format, frame: (frame) => frame };

const extracted = new WeakMap<Format, Format>();

/** For a viewer that is sent only the channel's programme. */
const EXTRACTED: FormatView = {
  format(format) {
    if (!format.isMultiplex) return format;
    const alone = extracted.get(format) ?? { ...format, programs: format.programs.slice(0, 1), isMultiplex: false };
    extracted.set(format, alone);
    return alone;
  },
  frame: (frame) => ({ ...frame, format: EXTRACTED.format(frame.format) }),
};

export class ChannelTitle implements Title {
  readonly key: string;
  readonly start: Cursor;
  readonly window: Window;
  readonly sharing = NO_BOOKING;
  readonly isLive = true;
  readonly hasFixedPositions = true;
  readonly hasSparseTables = false;
  readonly lostSegments = 0;
  readonly notes = [];
  readonly revision = 0;
  readonly #channel: Channel;
  readonly #index: Indexer;
  readonly #view: FormatView;

  static async open(channel: Channel, options: TitleOptions, { signal }: Wait): Promise<Title> {
    await unlessAborted(channel.untilReady(), signal);
    const own = channel.window.index?.format.programs[0]?.pmt.number;
    if (options.program !== undefined && options.program !== own) {
      const detail = `The channel ${JSON.stringify(channel.name)} plays programme ${own}. For programme ${options.program}, make another channel with the same source and that "program".`;
      throw new SlicecastError("no-such-program", detail);
    }
    return new ChannelTitle(channel, options.extract ? EXTRACTED : AS_IT_IS);
  }

  private constructor(channel: Channel, view: FormatView) {
    this.#channel = channel;
    this.#view = view;
    this.key = channel.key;
    this.window = channel.window;
    this.#index = channel.window.index as Indexer;
    this.start = view.frame(this.window.keyframeAt(this.window.live));
  }

  get duration(): Seconds {
    return this.window.end;
  }

  get bitrate(): number {
    return this.#index.bitrate;
  }

  get peakBitrate(): number {
    return Math.max(this.bitrate, this.#index.peakBitrate);
  }

  get tracks(): readonly Track[] {
    return tracksOf(this.start.format);
  }

  get clockRate(): number {
    return this.window.clock.rate;
  }

  get trouble(): string | undefined {
    return this.#channel.silence;
  }

  payloadBitrate(): undefined {}

  positionAt(time: number): Seconds {
    return this.window.positionAt(time);
  }

  timeAt(position: Seconds): number {
    return this.window.timeAt(position);
  }

  read(cursor: Cursor): Reading {
    return new ChannelReading(this.window, this.#view, cursor);
  }

  scan(cursor: Cursor, options: ScanOptions, visit: (span: Span) => boolean): Promise<void> {
    return this.read(cursor).visitAll(options, visit);
  }

  async keyframeAt(position: Seconds, { signal }: Wait): Promise<Frame> {
    if (!this.window.isReady || this.window.error) await unlessAborted(this.#channel.untilReady(), signal);
    return this.#view.frame(this.window.keyframeAt(position));
  }

  keyframeNear(position: Seconds, _hint: TrickHint, wait: Wait): Promise<Frame> {
    return this.keyframeAt(position, wait);
  }

  /** The cache holds nothing of a channel. */
  heatPositionOf(): Seconds {
    return 0;
  }
}
