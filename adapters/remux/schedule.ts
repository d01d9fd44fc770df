// When each packet is sent, so that the decoder's buffers (ISO 13818-1, 2.4.2) neither overflow nor run dry.
import { MILLISECOND, type Ticks } from "../mpegts/clock.ts";
import { DECODE_LEAD } from "../mpegts/format.ts";
import { PACKET_BYTES } from "../mpegts/packet.ts";
import { type AudioLimits, audioLimitsOf } from "../mpegts/tstd/limits.ts";
import type { AudioTrack, Track } from "./track.ts";

/** Time is cut into slots, each of which starts with a PCR. */
export const SLOT: Ticks = 25 * MILLISECOND;
export const SLOTS_PER_TABLES = 3;
/** A stretch is a whole number of these, so each starts with the tables. */
export const TABLE_PERIOD: Ticks = SLOT * SLOTS_PER_TABLES;
/** A slot's start may move this far, so that a run of slots has one rate. */
const SLOT_PLAY: Ticks = 3 * MILLISECOND;

/** No picture waits in the decoder for more than a second (TR 101 290, 3.9). */
const LONGEST_VIDEO_LEAD: Ticks = 970 * MILLISECOND;
const SHORTEST_VIDEO_LEAD: Ticks = 100 * MILLISECOND;
/** A stretch carries the sound that is due up to this long after its own end. It exceeds a slot and its play. */
const AUDIO_LEAD_AT_BOUNDS: Ticks = 32 * MILLISECOND;
const SHORTEST_AUDIO_LEAD: Ticks = 10 * MILLISECOND;
const LONGEST_AUDIO_LEAD: Ticks = 60 * MILLISECOND;
/** At 1.6 Mb/s. An audio decoder's transport buffer drains at 2 Mb/s. */
const AUDIO_PACKET_TIME: Ticks = 0.94 * MILLISECOND;

/** When a stretch starts to be sent, if it has the pictures that are decoded from `bound` on. */
export const sendingTimeOf = (bound: Ticks): Ticks => Math.floor((bound - DECODE_LEAD) / TABLE_PERIOD) * TABLE_PERIOD;

/** Where a bound between two stretches cuts a track. Sound is cut earlier, since it cannot be sent far ahead. */
export const cutOf = (kind: Track["kind"], bound: Ticks): Ticks =>
  kind === "video" ? bound : sendingTimeOf(bound) + AUDIO_LEAD_AT_BOUNDS;

/** The latest bound that leaves a sample with this decode time in the stretch after it. */
export const boundBefore = (kind: Track["kind"], dts: Ticks): Ticks =>
  kind === "video" ? dts : dts - AUDIO_LEAD_AT_BOUNDS + DECODE_LEAD;

/** The size of the decoder's main buffer for this sound. */
export const audioBufferBytes = ({ codec, channels = 2 }: AudioTrack): number =>
  (audioLimitsOf(codec, channels) as AudioLimits).bufferBytes;

/** A PES packet, as far as its timing goes. */
export interface Unit {
  readonly dts: Ticks;
  readonly packets: number;
}

/**
 * The shortest path from the first point to the last that stays within `low` and `high`. No other path has a gentler
 * steepest part.
 */
function tautString(low: Float64Array, high: Float64Array): Float64Array {
  const path = new Float64Array(low.length);
  for (let from = 0, last = low.length - 1; from < last; ) {
    const base = path[from] as number;
    let [least, most, leastAt, mostAt] = [Number.NEGATIVE_INFINITY, Number.POSITIVE_INFINITY, from, from];
    let isCapped = false;
    for (let n = from + 1; n <= last; n++) {
      const below = ((low[n] as number) - base) / (n - from);
      const above = ((high[n] as number) - base) / (n - from);
      isCapped = below > most;
      if (isCapped || above < least) break;
      if (below >= least) leastAt = n;
      if (above <= most) mostAt = n;
      least = Math.max(least, below);
      most = Math.min(most, above);
    }
    const [slope, to] = isCapped ? [most, mostAt] : [least, leastAt];
    for (let n = from + 1; n < to; n++) path[n] = base + slope * (n - from);
    path[to] = (isCapped ? high[to] : low[to]) as number;
    from = to;
  }
  return path;
}

/** How many video packets have been sent at each slot's start, and at the end: as evenly as the pictures' leads allow. */
export function scheduleVideo(units: readonly Unit[], start: Ticks, slots: number): Float64Array {
  const [low, high] = [new Float64Array(slots + 1), new Float64Array(slots + 1)];
  const within = (slot: number): number => Math.max(1, Math.min(slots, slot));
  let total = 0;
  for (const { dts, packets } of units) {
    total += packets;
    low[within(Math.floor((dts - SHORTEST_VIDEO_LEAD - start) / SLOT))] = total;
    high[within(Math.ceil((dts - LONGEST_VIDEO_LEAD - start) / SLOT) + 1)] = total;
  }
  for (let n = 1; n <= slots; n++) {
    low[n] = Math.max(low[n] as number, low[n - 1] as number);
    high[n] = Math.max(high[n] as number, high[n - 1] as number, low[n] as number);
  }
  low[slots] = total;
  const path = tautString(low, high);
  hurryLargePictures(path, high, units);
  return path;
}

/** Timestamps must come at least every 0.7 s (TR 101 290, 2.5), so no picture may take longer to send. */
const MOST_PICTURE_SLOTS = 24;

function hurryLargePictures(path: Float64Array, high: Float64Array, units: readonly Unit[]): void {
  let [slot, sent] = [0, 0];
  for (const { packets } of units) {
    while ((path[slot + 1] ?? Number.POSITIVE_INFINITY) < sent + 0.5) slot++;
    sent += packets;
    if (!((path[slot + MOST_PICTURE_SLOTS] ?? Number.POSITIVE_INFINITY) < sent + 0.5)) continue;
    // Up to the first packet of the next picture.
    const base = path[slot] as number;
    for (let n = slot + 1; (path[n] ?? Number.POSITIVE_INFINITY) < sent + 1; n++) {
      const even = base + (sent + 1 - base) * Math.min(1, (n - slot) / MOST_PICTURE_SLOTS);
      path[n] = Math.max(path[n] as number, Math.min(even, high[n] as number));
    }
  }
}

/** The time of each packet of an audio track, from `start` up to `end`: just in time, since the buffer is small. */
export function scheduleAudio(
  track: AudioTrack,
  units: readonly (Unit & { readonly size: number })[],
  start: Ticks,
  end: Ticks,
): number[] {
  let [largest, bytesPerTick] = [0, Number.MIN_VALUE];
  units.forEach(({ size, dts }, n) => {
    largest = Math.max(largest, size);
    bytesPerTick = Math.max(bytesPerTick, size / ((units[n + 1]?.dts ?? Number.POSITIVE_INFINITY) - dts));
  });
  // Half of the room is kept for packets that come early.
  const room = (audioBufferBytes(track) - largest - 2 * PACKET_BYTES) / 2;
  const lead = Math.max(SHORTEST_AUDIO_LEAD, Math.min(LONGEST_AUDIO_LEAD, room / bytesPerTick));

  let previous = start;
  const ends = units.map(({ dts, packets }) => {
    previous = Math.max(dts - lead, previous + packets * AUDIO_PACKET_TIME);
    return previous;
  });
  for (let n = units.length - 1, latest = end; n >= 0; n--) {
    // Sound of more than 1.6 Mb/s cannot keep to the model, and is still sent on time.
    const { dts, packets } = units[n] as Unit;
    ends[n] = Math.max(start, dts - 2 * LONGEST_AUDIO_LEAD, Math.min(ends[n] as number, latest, dts - SLOT_PLAY));
    latest = (ends[n] as number) - packets * AUDIO_PACKET_TIME;
  }
  const times: number[] = [];
  units.forEach(({ packets }, n) => {
    const to = ends[n] as number;
    const from = Math.max(ends[n - 1] ?? start, to - 2 * LONGEST_AUDIO_LEAD);
    for (let packet = 0; packet < packets; packet++)
      times.push(Math.min(end - 1, from + ((to - from) * packet) / packets));
  });
  return times;
}

/**
 * The time of each slot's start, given its first packet's number, and of the end. They lie on few straight lines, so
 * that the rate seldom changes and playout has few runs to queue.
 */
export function slotTimes(firsts: readonly number[], start: Ticks): Float64Array {
  const times = new Float64Array(firsts.length).fill(start);
  for (let from = 0; from < firsts.length - 1; ) {
    const base = firsts[from] as number;
    let [least, most, to] = [0, Number.POSITIVE_INFINITY, from + 1];
    for (let n = from + 1; n < firsts.length && least <= most; n++) {
      const ticks = (n - from) * SLOT;
      const packets = (firsts[n] as number) - base;
      if (ticks / packets >= least && ticks / packets <= most) to = n;
      least = Math.max(least, (ticks - SLOT_PLAY) / packets);
      most = Math.min(most, (ticks + SLOT_PLAY) / packets);
    }
    for (let n = from + 1; n <= to; n++)
      times[n] =
        start + from * SLOT + ((to - from) * SLOT * ((firsts[n] as number) - base)) / ((firsts[to] as number) - base);
    from = to;
  }
  return times;
}
