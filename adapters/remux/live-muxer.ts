// Makes a transport stream of samples as they come, in stretches that are short enough to add little delay.
import { SlicecastError } from "../errors.ts";
import { MILLISECOND, SECOND, type Ticks } from "../mpegts/clock.ts";
import { Muxer } from "./muxer.ts";
import { boundBefore, cutOf, TABLE_PERIOD } from "./schedule.ts";
import type { Sample, Track } from "./track.ts";

export interface PacketOutput {
  /** The packets are valid only during the call. */
  write(packets: Uint8Array): void;
  /** What is written next does not follow what has been. */
  interrupt(): void;
}

/** A keyframe is spread over its stretch, so a shorter one would raise the peak rate. */
const STRETCH: Ticks = 5 * TABLE_PERIOD;
const SHORTEST_STRETCH: Ticks = 2 * TABLE_PERIOD;
/** A track that is this far behind another is not waited for. */
const TRACK_TIMEOUT: Ticks = SECOND;
/** A longer step of the timestamps starts another recording. */
const LONGEST_STEP: Ticks = 10 * SECOND;
const LONGEST_STEP_BACK: Ticks = SECOND / 2;
/** Packets leave before their decode time, and a source's time starts at zero. */
const TIME_OFFSET: Ticks = 2 * SECOND;
export const MOST_WAITING_BYTES = 16 << 20;
/** What a sample takes beside its bytes. */
const SAMPLE_BYTES = 512;

interface Queue {
  track: Track;
  samples: Sample[];
  lastDts: Ticks;
}

export class LiveMuxer {
  readonly #output: PacketOutput;
  /** Video first. */
  #queues: Queue[] = [];
  #waitingBytes = 0;
  /** Set once a recording's first stretch has been made, which fixes its tracks. */
  #recording: { readonly muxer: Muxer; readonly counters: Uint8Array; from?: Ticks } | undefined;

  constructor(output: PacketOutput) {
    this.#output = output;
  }

  /** Takes one video and one audio track, each in decode order. If it throws, it goes on from the next keyframe. */
  add(given: Sample & { readonly track: Track }): void {
    try {
      this.#add({ ...given, dts: given.dts + TIME_OFFSET, pts: given.pts + TIME_OFFSET });
    } catch (error) {
      this.#reset();
      throw error;
    }
  }

  /** Sends what is waiting. What comes next is another recording. */
  finish(): void {
    try {
      if (this.#recording && this.#queues.some(({ samples }) => samples.length > 0)) this.#mux(undefined);
    } finally {
      this.#reset();
    }
  }

  get #newest(): Ticks {
    return Math.max(...this.#queues.map(({ lastDts }) => lastDts));
  }

  #add(sample: Sample & { readonly track: Track }): void {
    const { track, dts } = sample;
    const queueOf = (): Queue | undefined => this.#queues.find((queue) => queue.track.kind === track.kind);
    const known = queueOf();
    if (!known && !sample.isKey) {
      // Sound alone would start a recording without pictures.
      if (!this.#recording) this.#reset();
      return;
    }
    const isOtherCodec = known ? known.track.codec !== track.codec : this.#recording !== undefined;
    const isJump = dts > this.#newest + LONGEST_STEP || dts < (known?.lastDts ?? 0) - LONGEST_STEP_BACK;
    if (isOtherCodec || (isJump && this.#queues.length > 0)) this.finish();
    let queue = queueOf();
    if (!queue) {
      if (!sample.isKey) return;
      queue = { track, samples: [], lastDts: dts - MILLISECOND };
      this.#queues = track.kind === "video" ? [queue, ...this.#queues] : [...this.#queues, queue];
    }
    const delay = Math.max(0, queue.lastDts + MILLISECOND - dts);
    queue.lastDts = dts + delay;
    queue.samples.push({ ...sample, dts: queue.lastDts, pts: Math.max(sample.pts, queue.lastDts) });
    this.#waitingBytes += sample.bytes.length + SAMPLE_BYTES;
    if (this.#waitingBytes > MOST_WAITING_BYTES) {
      const detail = `Over ${MOST_WAITING_BYTES >> 20} MiB of it came within two seconds of its own time. Check the encoder's timestamps and rate.`;
      throw new SlicecastError("invalid-media", detail);
    }
    for (let to = this.#nextBound(); to !== undefined; to = this.#nextBound()) this.#mux(to);
  }

  /** Where the next stretch ends, once its samples have come. */
  #nextBound(): Ticks | undefined {
    const [lead] = this.#queues as [Queue];
    const first = lead.samples[0]?.dts ?? 0;
    const from = this.#recording?.from ?? boundBefore(lead.track.kind, first);
    // A track that starts a little later must be known before the tables are written.
    if (!this.#recording && this.#newest < first + TRACK_TIMEOUT) return undefined;
    const startsGop = ({ isKey, dts }: Sample): boolean => isKey && dts >= from + SHORTEST_STRETCH;
    const keyframe = lead.track.kind === "video" ? lead.samples.find(startsGop) : undefined;
    const to = Math.min(keyframe?.dts ?? Number.POSITIVE_INFINITY, from + STRETCH);
    const hasCome = this.#queues.every(({ track, lastDts }) => lastDts >= cutOf(track.kind, to));
    return hasCome || this.#newest >= to + TRACK_TIMEOUT ? to : undefined;
  }

  #mux(to: Ticks | undefined): void {
    const queues = this.#queues;
    this.#recording ??= { muxer: new Muxer(queues.map(({ track }) => track)), counters: new Uint8Array(queues.length) };
    const { muxer, counters, from } = this.#recording;
    this.#output.write(muxer.mux({ samples: queues.map(({ samples }) => samples), from, to, counters }));
    if (to === undefined) return;
    this.#recording.from = to;
    this.#waitingBytes = 0;
    for (const queue of queues) {
      queue.samples = queue.samples.filter(({ dts }) => dts >= cutOf(queue.track.kind, to));
      for (const { bytes } of queue.samples) this.#waitingBytes += bytes.length + SAMPLE_BYTES;
    }
  }

  #reset(): void {
    if (this.#recording) this.#output.interrupt();
    this.#recording = undefined;
    this.#queues = [];
    this.#waitingBytes = 0;
  }
}
