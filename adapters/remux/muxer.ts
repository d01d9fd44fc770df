// This folder makes a transport stream of samples from any container, within the decoder model of ISO 13818-1.
// It does so a stretch at a time. A stretch depends on nothing but its own samples and bounds, and follows the one
// before it with no break in the clock, the counters or the decoder's buffers.
import { SlicecastError } from "../errors.ts";
import { MILLISECOND, SECOND, type Ticks } from "../mpegts/clock.ts";
import { PACKET_BYTES, PAT_PID, writePcr } from "../mpegts/packet.ts";
import { type Pmt, writePat, writePmt } from "../mpegts/psi.ts";
import { sectionPackets } from "../mpegts/sections.ts";
import { FLAGS_AT, PAYLOAD_BYTES, type PacketPlan, PacketPlanner, packetsOf } from "./packet-plan.ts";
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
    return packetsOf(this.plan(stretch));
  }

  plan(stretch: Stretch): PacketPlan {
    const { from, to, counters } = stretch;
    const plan = new PacketPlanner();
    for (const table of this.#tables) plan.own.append(table);
    const pes = this.tracks.map((track, n) => {
      const first = from === undefined ? Number.NEGATIVE_INFINITY : cutOf(track.kind, from);
      const last = to === undefined ? Number.POSITIVE_INFINITY : cutOf(track.kind, to);
      const isTaken = ({ dts, size }: Sample): boolean => dts >= first && dts < last && size >= FEWEST_SAMPLE_BYTES;
      const samples = stretch.samples[n]?.filter(isTaken) ?? [];
      return track.kind === "video" ? videoPes(plan, track, samples) : audioPes(plan, track, samples);
    });
    if (!counters) pes.forEach(fillCounterCycle);
    const { start, end } = this.#timesOf(pes, stretch);
    const packetizers = pes.map((all, n) => new Packetizer(plan, pidOfTrack(n), all, counters?.[n] ?? 0));
    const firsts = this.#interleave(plan, pes, packetizers, start, end);
    const clock = packetizers[0] as Packetizer;
    if (to === undefined) clock.writePcrAlone();
    stampPcrs(plan.own.bytes, clock.pcrs, firsts, slotTimes(firsts, start));
    counters?.set(packetizers.map(({ counter }) => counter));
    return plan.finish();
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
  #interleave(plan: PacketPlanner, pes: Pes[][], packetizers: Packetizer[], start: Ticks, end: Ticks): number[] {
    const slots = (end - start) / SLOT;
    const clock = packetizers[0] as Packetizer;
    const pictures = scheduleVideo(this.tracks[0]?.kind === "video" ? (pes[0] as Pes[]) : [], start, slots);
    const sounds = this.tracks.flatMap((track, n): Sound[] => {
      if (track.kind !== "audio") return [];
      const times = scheduleAudio(track, pes[n] as Pes[], start, end);
      times.push(Number.POSITIVE_INFINITY);
      return [{ packetizer: packetizers[n] as Packetizer, times, sent: 0 }];
    });
    const firsts: number[] = [];
    for (let slot = 0; slot < slots; slot++) {
      const first = plan.packets;
      const time = start + slot * SLOT;
      firsts.push(first);
      let video = Math.round(pictures[slot + 1] as number) - Math.round(pictures[slot] as number);
      // A stretch's first picture waits for the tables.
      if (slot > 0 && video > 0 && clock.hasRoomForPcr) {
        clock.write(1, true);
        video--;
      } else clock.writePcrAlone();
      if (slot % SLOTS_PER_TABLES === 0) this.#writeTables(plan, time / TABLE_PERIOD);

      let count = plan.packets - first + video;
      for (const { times, sent } of sounds) for (let n = sent; (times[n] as Ticks) < time + SLOT; n++) count++;
      for (;;) {
        let next = sounds[0];
        for (const sound of sounds) if (dueOf(sound) < dueOf(next as Sound)) next = sound;
        if (!next || dueOf(next) >= time + SLOT) break;
        const place = Math.floor(((dueOf(next) - time) / SLOT) * count);
        const before = Math.max(0, Math.min(video, place - (plan.packets - first)));
        clock.write(before);
        video -= before;
        next.packetizer.write(1);
        next.sent++;
      }
      clock.write(video);
    }
    firsts.push(plan.packets);
    return firsts;
  }

  /** They lie at the payload's start. Their counters follow from the time. */
  #writeTables(plan: PacketPlanner, period: number): void {
    let at = PACKET_BYTES - PAYLOAD_BYTES;
    for (const table of this.#tables) {
      const count = table.length / PACKET_BYTES;
      for (let n = 0; n < count; n++, at += PACKET_BYTES)
        plan.addRun(at, PAYLOAD_BYTES, table.readInt32BE(n * PACKET_BYTES) | ((period * count + n) & 15), -1);
    }
  }
}

function stampPcrs(bytes: Buffer, pcrs: number[], firsts: number[], times: Float64Array): void {
  for (let n = 0, slot = 0; n < pcrs.length; n += 2) {
    const packet = pcrs[n] as number;
    const at = (pcrs[n + 1] as number) - FLAGS_AT;
    while (slot + 2 < firsts.length && (firsts[slot + 1] as number) <= packet) slot++;
    const first = firsts[slot] as number;
    const time = times[slot] as number;
    const share = (packet - first) / ((firsts[slot + 1] as number) - first);
    writePcr(bytes, at, Math.round(time + share * ((times[slot + 1] as number) - time)));
  }
}
