// This folder makes a transport stream of samples from any container, within the decoder model of ISO 13818-1.
// It does so a stretch at a time. A stretch depends on nothing but its own samples and bounds, and follows the one
// before it with no break in the clock, the counters or the decoder's buffers.
import { SlicecastError } from "../errors.ts";
import { MILLISECOND, SECOND, type Ticks } from "../mpegts/clock.ts";
import { PACKET_BYTES, PAT_PID, u8, writePcr } from "../mpegts/packet.ts";
import { type Pmt, writePat, writePmt } from "../mpegts/psi.ts";
import { sectionPackets } from "../mpegts/sections.ts";
import { type RunWriter, writeRuns } from "./packet-runs.ts";
import { fillCounterCycle, Packetizer } from "./packetizer.ts";
import { audioPes, type Pes, videoPes } from "./pes.ts";
import { PAT, PMT_PID, pidOfTrack, pmtOf } from "./program.ts";
import {
  boundBefore,
  cutOf,
  SLOT,
  SLOTS_PER_TABLES,
  scheduleAudio,
  scheduleVideo,
  sendingTimeOf,
  slotTimes,
  TABLE_PERIOD,
} from "./schedule.ts";
import type { Sample, Track } from "./track.ts";
import { Workspace } from "./workspace.ts";

export interface Stretch {
  /**
   * For each track, in decode order. Only those between the bounds are taken, as `cutOf` says: sound from about 0.75 s
   * before `from`, so the samples must reach that far back.
   */
  readonly samples: readonly (readonly Sample[])[];
  /** The `to` of the stretch before, best a keyframe's decode time. Unset where a recording starts. */
  readonly from?: Ticks | undefined;
  /** Unset where a recording ends. */
  readonly to?: Ticks | undefined;
  /**
   * Each track's continuity counter, which is brought up to date. For a caller that makes every stretch once and in
   * order, it saves the up to 15 packets a track that otherwise bring the counters back to zero.
   */
  readonly counters?: Uint8Array | undefined;
}

const LONGEST_STRETCH: Ticks = 120 * SECOND;
/** A recording's first picture goes without this much of its lead, since at a splice its sound pauses for the rest. */
const FIRST_PICTURE_TIME: Ticks = 250 * MILLISECOND;
/** A recording's last picture may take this much of its lead. */
const LAST_PICTURE_TIME: Ticks = 400 * MILLISECOND;
/** No frame of sound is shorter, and a PES must have a byte for each packet that it may be spread over. */
const FEWEST_SAMPLE_BYTES = 2;

/** An audio track's packets, and when each is due. */
interface Sound {
  readonly packetizer: Packetizer;
  /** Ends with infinity. */
  readonly times: readonly Ticks[];
  sent: number;
}

const dueOf = ({ times, sent }: Sound): Ticks => times[sent] as Ticks;

export class Muxer {
  readonly tracks: readonly Track[];
  readonly pmt: Pmt;
  readonly #tables: readonly Buffer[];

  /** A video track, if there is one, comes first. The others are sound. */
  constructor(tracks: readonly Track[]) {
    this.tracks = tracks;
    this.pmt = pmtOf(tracks);
    this.#tables = [sectionPackets(PAT_PID, writePat(PAT)), sectionPackets(PMT_PID, writePmt(this.pmt))];
  }

  /** The stretch's packets. */
  mux(stretch: Stretch): Buffer {
    return Buffer.from(this.muxInPlace(stretch));
  }

  /** The same without a copy: the next call of any muxer overwrites them. */
  muxInPlace(stretch: Stretch, writer: RunWriter = writeRuns): Buffer {
    const { from, to, counters } = stretch;
    const space = new Workspace();
    const pes = this.tracks.map((track, n) => {
      const first = from === undefined ? Number.NEGATIVE_INFINITY : cutOf(track.kind, from);
      const last = to === undefined ? Number.POSITIVE_INFINITY : cutOf(track.kind, to);
      const isTaken = ({ dts, size }: Sample): boolean => dts >= first && dts < last && size >= FEWEST_SAMPLE_BYTES;
      const samples = stretch.samples[n]?.filter(isTaken) ?? [];
      return track.kind === "video" ? videoPes(space, track, samples) : audioPes(space, track, samples);
    });
    if (!counters) pes.forEach(fillCounterCycle);
    const { start, end } = this.#timesOf(pes, stretch);
    const packetizers = pes.map((all, n) => new Packetizer(space, pidOfTrack(n), all, counters?.[n] ?? 0));
    const first = space.end;
    const firsts = this.#interleave(space, pes, packetizers, start, end);
    const clock = packetizers[0] as Packetizer;
    if (to === undefined) clock.writePcrAlone();
    writer(space.bytes, space.runs);
    stampPcrs(space.bytes, first, clock.pcrs, firsts, slotTimes(firsts, start));
    counters?.set(packetizers.map(({ counter }) => counter));
    return space.bytes.subarray(first, space.end);
  }

  /** When the stretch's first packet is sent, and the next stretch's. */
  #timesOf(pes: readonly Pes[][], { from, to }: Stretch): { start: Ticks; end: Ticks } {
    const bounds = (place: number, pictureTime: Ticks): Ticks[] =>
      this.tracks.flatMap(({ kind }, n) => {
        const dts = pes[n]?.at(place)?.dts;
        return dts === undefined ? [] : boundBefore(kind, kind === "video" ? dts + pictureTime : dts);
      });
    const start = sendingTimeOf(from ?? Math.min(...bounds(0, FIRST_PICTURE_TIME), to ?? Number.POSITIVE_INFINITY));
    // The last PES of sound starts up to a period before its last frame.
    const last = to ?? Math.max(...bounds(-1, LAST_PICTURE_TIME)) + TABLE_PERIOD;
    if (start === Number.POSITIVE_INFINITY) throw new SlicecastError("invalid-media", "It has no picture or sound.");
    const end = Math.max(sendingTimeOf(last), start + TABLE_PERIOD);
    if (!(end - start <= LONGEST_STRETCH)) {
      const lasts = `${Math.round((end - start) / SECOND)} s, and the limit is ${LONGEST_STRETCH / SECOND} s`;
      throw new SlicecastError("invalid-media", `By its timestamps, one part of it lasts ${lasts}.`);
    }
    return { start, end };
  }

  /** Returns the number of each slot's first packet, and of the packet after the last. */
  #interleave(space: Workspace, pes: Pes[][], packetizers: Packetizer[], start: Ticks, end: Ticks): number[] {
    const slots = (end - start) / SLOT;
    const clock = packetizers[0] as Packetizer;
    const pictures = scheduleVideo(this.tracks[0]?.kind === "video" ? (pes[0] as Pes[]) : [], start, slots);
    const sounds = this.tracks.flatMap((track, n): Sound[] => {
      if (track.kind !== "audio") return [];
      const times = scheduleAudio(track, pes[n] as Pes[], start, end);
      times.push(Number.POSITIVE_INFINITY);
      return [{ packetizer: packetizers[n] as Packetizer, times, sent: 0 }];
    });
    const tableBytes = this.#tables.reduce((sum, { length }) => sum + length, 0);
    const packets = sounds.reduce((sum, { times }) => sum + times.length, (pictures[slots] as number) + slots + 1);
    space.reserve(packets * PACKET_BYTES + slots * tableBytes);

    const base = space.end;
    const firsts: number[] = [];
    for (let slot = 0; slot < slots; slot++) {
      const first = space.end;
      const time = start + slot * SLOT;
      firsts.push((first - base) / PACKET_BYTES);
      let video = Math.round(pictures[slot + 1] as number) - Math.round(pictures[slot] as number);
      // A stretch's first picture waits for the tables.
      if (slot > 0 && video > 0 && clock.hasRoomForPcr) {
        clock.write(1, true);
        video--;
      } else clock.writePcrAlone();
      if (slot % SLOTS_PER_TABLES === 0) this.#writeTables(space, time / TABLE_PERIOD);

      let count = (space.end - first) / PACKET_BYTES + video;
      for (const { times, sent } of sounds) for (let n = sent; (times[n] as Ticks) < time + SLOT; n++) count++;
      for (;;) {
        let next = sounds[0];
        for (const sound of sounds) if (dueOf(sound) < dueOf(next as Sound)) next = sound;
        if (!next || dueOf(next) >= time + SLOT) break;
        const place = Math.floor(((dueOf(next) - time) / SLOT) * count);
        const before = Math.max(0, Math.min(video, place - (space.end - first) / PACKET_BYTES));
        clock.write(before);
        video -= before;
        next.packetizer.write(1);
        next.sent++;
      }
      clock.write(video);
    }
    firsts.push((space.end - base) / PACKET_BYTES);
    return firsts;
  }

  /** Their counters follow from the time. */
  #writeTables(space: Workspace, period: number): void {
    for (const table of this.#tables) {
      const count = table.length / PACKET_BYTES;
      space.append(table);
      for (let n = 0, at = space.end - table.length + 3; n < count; n++, at += PACKET_BYTES)
        space.bytes[at] = u8(space.bytes, at) | ((period * count + n) & 15);
    }
  }
}

function stampPcrs(bytes: Buffer, base: number, places: number[], firsts: number[], times: Float64Array): void {
  let slot = 0;
  for (const at of places) {
    const packet = (at - base) / PACKET_BYTES;
    while (slot + 2 < firsts.length && (firsts[slot + 1] as number) <= packet) slot++;
    const first = firsts[slot] as number;
    const time = times[slot] as number;
    const share = (packet - first) / ((firsts[slot + 1] as number) - first);
    writePcr(bytes, at, Math.round(time + share * ((times[slot + 1] as number) - time)));
  }
}
