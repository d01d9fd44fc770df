// One channel: its sources, its window, and what is wrong with either.
import { randomBytes } from "node:crypto";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { ChannelInfo } from "./options.ts";
import { Failover } from "./sources/failover.ts";
import { type LiveSource, noCounts } from "./sources/input.ts";
import type { WindowOptions } from "./window/size.ts";
import { Window } from "./window/window.ts";

export const CHANNEL_FOLDER = "live/";

/** How long after its last sign a trouble is still reported. */
const TROUBLE_LASTS: Seconds = 5;
/** How long a viewer waits for a channel that has nothing to play yet. */
const READY_TIMEOUT: Seconds = 10;

const CLOCK_TIMEOUT: Seconds = 3;

const rounded = (value: number): number => Math.round(value * 10) / 10;

export class Channel {
  readonly name: string;
  readonly key: string;
  /** Offsets mean the same only within one stream: another process, or a channel made anew, has another. */
  readonly streamId = randomBytes(8).toString("hex");
  readonly window: Window;
  /** Each is called after every tick, and once more when the channel is gone. */
  readonly httpViewers = new Set<() => void>();
  /** For a viewer who has not come through the host, by the query of their URL. */
  admits: (query: string) => boolean = () => true;
  readonly #cache: Cache;
  readonly #counts = noCounts();
  readonly #awaitingReady = new Set<() => void>();
  #options: WindowOptions;
  #failover: Failover;
  #earlierFailovers = 0;
  /** Sums of faults as last seen, and when each last rose. */
  readonly #damage = { sum: 0, at: Number.NEGATIVE_INFINITY };
  readonly #drops = { sum: 0, at: Number.NEGATIVE_INFINITY };

  /** Throws if its memory is not free. */
  constructor(cache: Cache, name: string, options: WindowOptions, sources: readonly LiveSource[]) {
    this.name = name;
    this.key = CHANNEL_FOLDER + name;
    this.#cache = cache;
    this.#options = options;
    this.window = new Window(cache, this.key, options);
    this.#failover = new Failover(sources, this.window, this.#counts, cache.now());
  }

  /** A sentence, while no source is sending the programme. */
  get silence(): string | undefined {
    const now = this.#cache.now();
    const silence = this.#failover.silenceAt(now);
    if (silence || now - (this.window.advancedAt ?? now) < CLOCK_TIMEOUT) return silence;
    return `The source ${this.#failover.active.shown} sends packets, but its programme's clock has stopped.`;
  }

  get trouble(): ChannelInfo["trouble"] {
    const { window, silence } = this;
    const now = this.#cache.now();
    const source = this.#failover.active.shown;
    if (silence) return { at: "source", detail: silence };
    if (window.surveyFailure)
      return {
        at: "source",
        detail: `The source ${source} cannot be played. ${window.surveyFailure.detail.replace(/ State its.*/, "")}`,
      };
    if (now - this.#drops.at < TROUBLE_LASTS)
      return {
        at: "edge",
        detail: 'The edge had no room for some of the packets. Raise "memory" or net.core.rmem_max.',
      };
    if (now - this.#damage.at < TROUBLE_LASTS)
      return { at: "source", detail: `The source ${source} has lost or damaged packets.` };
    if (!window.isShort) return undefined;
    const held = `${Math.floor(window.end - window.from)} s of its ${this.#options.window} s`;
    return { at: "edge", detail: `The channel has memory for only ${held}. Raise "memory", or shorten "window".` };
  }

  /** Resolves once a viewer can start. */
  untilReady(): Promise<void> {
    const { window } = this;
    const deadline = this.#cache.now() + READY_TIMEOUT;
    return new Promise((resolve, reject) => {
      const check = (): void => {
        this.#awaitingReady.delete(check);
        if (window.error) reject(window.error);
        else if (window.isReady) resolve();
        else if (this.#cache.now() < deadline) this.#awaitingReady.add(check);
        else {
          const why = this.trouble?.detail ?? "It has sent no keyframe.";
          reject(
            new SlicecastError("origin-failed", `The channel ${JSON.stringify(this.name)} has nothing to play. ${why}`),
          );
        }
      };
      check();
    });
  }

  /** Keeps what it holds, and its viewers. Throws, and changes nothing, if the memory is not free. */
  change(options: WindowOptions, sources: readonly LiveSource[] | undefined): void {
    this.window.resize(options);
    this.#options = options;
    if (!sources) return;
    this.#earlierFailovers += this.#failover.changes;
    this.#failover.close();
    this.window.interrupt();
    this.#failover = new Failover(sources, this.window, this.#counts, this.#cache.now());
  }

  tick(now: Seconds): void {
    this.#failover.tick(now);
    this.window.update();
    const { lostDatagrams, droppedDatagrams, syncLosses } = this.#counts;
    const { continuityErrors = 0, transportErrors = 0 } = this.window.index?.faults ?? {};
    const note = (faults: { sum: number; at: Seconds }, sum: number): void => {
      if (sum > faults.sum) faults.at = now;
      faults.sum = sum;
    };
    note(this.#damage, lostDatagrams + syncLosses + continuityErrors + transportErrors);
    note(this.#drops, droppedDatagrams + this.window.ring.refusedBytes);
    this.#tellViewers();
  }

  close(error: SlicecastError): void {
    this.#failover.close();
    this.window.close(error);
    this.#tellViewers();
  }

  toJSON(): ChannelInfo {
    const { window } = this;
    const { index, ring } = window;
    const { syncLosses, ...datagrams } = this.#counts;
    const sources = this.#failover.sources.map(({ shown }) => shown);
    return {
      name: this.name,
      source: sources.length === 1 ? (sources[0] as string) : sources,
      activeSource: this.#failover.active.shown,
      window: this.#options.window,
      program: index?.format.programs[0]?.pmt.number ?? this.#options.program,
      heldSeconds: rounded(window.end - window.from),
      bitrate: Math.round(index?.bitrate ?? 0),
      clockDriftPpm: rounded((window.clock.rate - 1) * 1e6),
      memoryBytes: ring.booking.blocks * this.#cache.blockBytes,
      receivedBytes: ring.to,
      ...datagrams,
      failovers: this.#earlierFailovers + this.#failover.changes,
      sourceFaults: { continuityErrors: 0, transportErrors: 0, ...index?.faults, syncLosses },
      httpViewers: this.httpViewers.size,
      trouble: this.trouble,
    };
  }

  #tellViewers(): void {
    if (this.#awaitingReady.size > 0) for (const check of [...this.#awaitingReady]) check();
    for (const viewer of this.httpViewers) viewer();
  }
}
