// Uses the first source of a list that is sending.
import type { Seconds } from "../../../../adapters/time.ts";
import { type Counts, type LiveSource, noCounts, type PacketSink } from "./input.ts";

/** A source that has sent no packet for this long is silent. */
const SILENT_AFTER: Seconds = 1;
/** A better source must have been sending this long, since each change costs viewers a part of a group of pictures. */
const STEADY_AFTER: Seconds = 5;
/** A backup is connected to this early, so that it is sending by the time that it is needed. */
const DOUBTFUL_AFTER: Seconds = 0.5;

interface Entry {
  readonly source: LiveSource;
  heardAt: Seconds;
  /** Unset while it is silent. */
  sendingSince: Seconds | undefined;
  junkAt: Seconds;
}

export class Failover {
  /** How often it has changed source. */
  changes = 0;
  readonly #entries: Entry[];
  readonly #sink: PacketSink;
  readonly #counts: Counts;
  #active = 0;

  constructor(sources: readonly LiveSource[], sink: PacketSink, counts: Counts, now: Seconds) {
    const junkAt = Number.NEGATIVE_INFINITY;
    this.#entries = sources.map((source) => ({ source, heardAt: now, sendingSince: undefined, junkAt }));
    this.#sink = sink;
    this.#counts = counts;
    this.#use(0);
  }

  get sources(): LiveSource[] {
    return this.#entries.map(({ source }) => source);
  }

  get active(): LiveSource {
    return this.#current.source;
  }

  /** A sentence, while no source is sending. */
  silenceAt(now: Seconds): string | undefined {
    const { source, heardAt, junkAt } = this.#current;
    if (now - heardAt <= SILENT_AFTER || source.input.hasPackets) return undefined;
    if (now - junkAt <= SILENT_AFTER)
      return `The source ${source.shown} sends no transport stream of 188-byte packets.`;
    const why = source.failure ? `: ${source.failure}` : "";
    return `The source ${source.shown} has been silent for ${Math.floor(now - heardAt)} s${why}.`;
  }

  tick(now: Seconds): void {
    const entries = this.#entries;
    for (const entry of entries) this.#listen(entry, now);
    const quiet = now - this.#current.heardAt;
    const isBetter = ({ sendingSince }: Entry, n: number): boolean =>
      sendingSince !== undefined && (quiet > SILENT_AFTER || (n < this.#active && now - sendingSince >= STEADY_AFTER));
    const better = entries.findIndex(isBetter);
    if (better >= 0) {
      this.changes++;
      this.#sink.interrupt();
      this.#use(better);
    }
    entries.forEach(({ source }, n) => void source.tick(now, n <= this.#active || quiet > DOUBTFUL_AFTER));
  }

  close(): void {
    for (const { source } of this.#entries) source.close();
  }

  get #current(): Entry {
    return this.#entries[this.#active] as Entry;
  }

  #listen(entry: Entry, now: Seconds): void {
    const { input } = entry.source;
    if (input.hasJunk) entry.junkAt = now;
    if (input.hasPackets) {
      entry.heardAt = now;
      entry.sendingSince ??= now;
    } else if (now - entry.heardAt > SILENT_AFTER) entry.sendingSince = undefined;
    input.hasPackets = input.hasJunk = false;
  }

  #use(index: number): void {
    Object.assign(this.active.input, { sink: undefined, counts: noCounts() });
    this.#active = index;
    Object.assign(this.active.input, { sink: this.#sink, counts: this.#counts });
  }
}
