// A generated title for benchmarks and tests: a valid transport stream whose pictures are only headers and filler.
// Each group of pictures follows from its number alone, so any byte range costs only its own length.
import { SlicecastError } from "../../errors.ts";
import { lastAtOrBefore } from "../../search.ts";
import type { Seconds } from "../../time.ts";
import { MILLISECOND, SECOND, type Ticks } from "../clock.ts";
import { PACKET_BITS, PACKET_BYTES, PAT_PID, payloadOf, payloadPacket, pcrPacket } from "../packet.ts";
import { startsPes, writeStamp } from "../pes.ts";
import { writePat, writePmt } from "../psi.ts";
import { sectionPackets } from "../sections.ts";
import { groupOfPictures, type Picture, VIDEO, type VideoCodec } from "./synthetic-video.ts";

export interface SyntheticOptions {
  /** Tells one title's bytes from another's: 0 to 2^32 - 1. */
  readonly seed?: number;
  readonly codec?: VideoCodec;
  /** The mean, in bits a second. */
  readonly bitrate?: number;
  /** Rounded up to whole groups of pictures. */
  readonly duration?: Seconds;
  /** The rate swings about tenfold, both from second to second and over the whole title. */
  readonly vbr?: boolean;
  readonly pmtPid?: number;
  readonly videoPid?: number;
  readonly audioPid?: number;
  /** The video's by default; else the audio's, or one of its own. */
  readonly pcrPid?: number;
  readonly pcrInterval?: Seconds;
  /** The clock at the title's first byte. */
  readonly firstPcr?: Ticks;
  /** How far the first decode time is ahead of that. Below 0.2 s, large pictures arrive late. */
  readonly lead?: Seconds;
  /** Pictures from one keyframe to the next, at 25 a second. */
  readonly gop?: number;
  readonly bFrames?: number;
  /** Every keyframe but the first is no IDR, and is followed by B pictures that are shown before it. */
  readonly openGop?: boolean;
  readonly randomAccessFlag?: boolean;
}

/** What each PES says of itself. Video is numbered in display order, audio in steps of `AUDIO_FRAME`. */
export interface Tag {
  readonly kind: Picture["type"] | "A";
  readonly seed: number;
  readonly frame: number;
}

const VIDEO_FRAME: Ticks = 40 * MILLISECOND;
const AUDIO_FRAME: Ticks = 48 * MILLISECOND;
const TABLE_INTERVAL: Ticks = 80 * MILLISECOND;
const PAYLOAD_BYTES = PACKET_BYTES - 4;
const WEIGHT = { I: 4, P: 2, B: 1 };

const DEFAULTS = {
  seed: 1,
  codec: "h264",
  bitrate: 3_750_000,
  duration: 10,
  vbr: false,
  pmtPid: 0x1000,
  videoPid: 0x100,
  audioPid: 0x101,
  pcrInterval: 0.03,
  firstPcr: 10 * SECOND,
  lead: 0.7,
  gop: 12,
  bFrames: 2,
  openGop: false,
  randomAccessFlag: true,
} as const;

/** Packets that recur by the clock. An audio frame is two, with video between them. */
type Recurring = "pat" | "pmt" | "pcr" | "audio";

const hex = (value: number): string => value.toString(16).padStart(8, "0");

/** The tag of the PES that starts in this packet. */
export function tagOf(bytes: Uint8Array, at: number): Tag | undefined {
  const found = startsPes(bytes, at) && /<([IPBA]) (\w{8}) (\w{8})>/.exec(String.fromCharCode(...payloadOf(bytes, at)));
  if (!found) return undefined;
  return { kind: found[1] as Tag["kind"], seed: Number(`0x${found[2]}`), frame: Number(`0x${found[3]}`) };
}

function pesHeader(streamId: number, length: number, pts: Ticks, dts: Ticks): Buffer {
  const both = pts !== dts;
  const header = Buffer.alloc(both ? 19 : 14);
  header.set([0, 0, 1, streamId, length >> 8, length & 0xff, 0x84, both ? 0xc0 : 0x80, header.length - 9]);
  writeStamp(header, 9, both ? 3 : 2, pts);
  if (both) writeStamp(header, 14, 1, dts);
  return header;
}

export class SyntheticTitle {
  readonly options: Required<SyntheticOptions>;
  readonly length: number;
  readonly duration: Seconds;
  readonly #groupTicks: Ticks;
  readonly #intervals: Record<Recurring, Ticks>;
  /** The number of each group's first packet, and last the number of packets. */
  readonly #starts: number[] = [0];
  readonly #tables: Record<"pat" | "pmt", Buffer>;

  constructor(given: SyntheticOptions = {}) {
    const options = { ...DEFAULTS, pcrPid: given.videoPid ?? DEFAULTS.videoPid, ...given };
    const { seed, bitrate, gop, pmtPid, pcrPid } = options;
    this.options = options;
    this.#groupTicks = gop * VIDEO_FRAME;
    const pcr = Math.round(options.pcrInterval * SECOND);
    this.#intervals = { pat: TABLE_INTERVAL, pmt: TABLE_INTERVAL, pcr, audio: AUDIO_FRAME / 2 };

    const groups = Math.max(1, Math.ceil(Math.round(options.duration * SECOND) / this.#groupTicks));
    const perBitrate = this.#groupTicks / SECOND / PACKET_BITS;
    const least = Object.values(this.#intervals).reduce((sum, t) => sum + Math.ceil(this.#groupTicks / t), gop + 1);
    const spare = bitrate * perBitrate - least;
    if (!(spare >= 0)) {
      throw new SlicecastError(
        "invalid-option",
        `a generated title needs ${Math.ceil(least / perBitrate)} b/s or more`,
      );
    }
    const swing = (group: number): number =>
      Math.exp(0.9 * Math.sin(group * 0.7 + seed) + 0.7 * Math.sin((group / groups) * 9 + seed));
    const shares = Array.from({ length: groups }, (_, group) => (options.vbr ? swing(group) : 1));
    const mean = shares.reduce((sum, share) => sum + share) / groups;
    let before = 0;
    for (const [group, share] of shares.entries()) {
      before += share / mean;
      this.#starts.push(Math.round((group + 1) * least + before * spare));
    }
    this.length = this.#start(groups) * PACKET_BYTES;
    this.duration = (groups * this.#groupTicks) / SECOND;

    const descriptors = new Uint8Array();
    const streams = [
      { type: VIDEO[options.codec].streamType, pid: options.videoPid, descriptors },
      { type: 0x03, pid: options.audioPid, descriptors },
    ];
    this.#tables = {
      pat: sectionPackets(PAT_PID, writePat({ transportStreamId: 1, version: 0, programs: [{ number: 1, pmtPid }] })),
      pmt: sectionPackets(pmtPid, writePmt({ number: 1, version: 0, pcrPid, descriptors, streams })),
    };
  }

  /** The bytes `[from, to)`, cut at the title's end. */
  read(from = 0, to: number = this.length): Buffer {
    const bytes = Buffer.allocUnsafe(Math.max(0, Math.min(to, this.length) - from));
    for (let group = this.#groupAt(from), done = 0; done < bytes.length; group++) {
      done += this.#group(group).copy(bytes, done, from + done - this.#start(group) * PACKET_BYTES);
    }
    return bytes;
  }

  /** When a byte is due, from the title's start. */
  timeAt(offset: number): Seconds {
    const group = this.#groupAt(offset);
    if (!this.options.vbr) return (offset * 8) / this.options.bitrate;
    const part = (offset / PACKET_BYTES - this.#start(group)) / (this.#start(group + 1) - this.#start(group));
    return ((group + part) * this.#groupTicks) / SECOND;
  }

  #start(group: number): number {
    return this.#starts[group] ?? 0;
  }

  #groupAt(offset: number): number {
    return lastAtOrBefore(this.#starts.length - 1, (group) => this.#start(group) * PACKET_BYTES, offset);
  }

  /** How many packets of a recurring kind come before a group. */
  #before(kind: Recurring, group: number): number {
    return Math.ceil((group * this.#groupTicks) / this.#intervals[kind]);
  }

  /** The recurring packets of a group, by their places in it. Video takes the rest. */
  #plan(group: number, packets: number): Map<number, Recurring> {
    const due: { kind: Recurring; part: number }[] = [];
    for (const kind of ["pat", "pmt", "pcr", "audio"] as const) {
      for (let n = this.#before(kind, group); n < this.#before(kind, group + 1); n++) {
        due.push({ kind, part: (n * this.#intervals[kind]) / this.#groupTicks - group });
      }
    }
    let place = -1;
    due.sort((a, b) => a.part - b.part);
    return new Map(
      due.map(({ kind, part }, n) => {
        place = Math.min(Math.max(place + 1, Math.floor(part * packets)), packets - due.length + n);
        return [place, kind];
      }),
    );
  }

  #group(group: number): Buffer {
    const { seed, codec, videoPid, audioPid, pcrPid, firstPcr, gop, bFrames, randomAccessFlag } = this.options;
    const first = this.#start(group);
    const packets = this.#start(group + 1) - first;
    const plan = this.#plan(group, packets);
    const videoBefore = (g: number): number =>
      this.#start(g) -
      2 * this.#before("pat", g) -
      this.#before("audio", g) -
      (pcrPid === videoPid ? 0 : this.#before("pcr", g));
    const tables = this.#before("pat", group);
    const count = { pat: tables, pmt: tables, audio: this.#before("audio", group), video: videoBefore(group) };

    const pictures = groupOfPictures(gop, bFrames, this.options.openGop && group > 0);
    const weight = pictures.reduce((sum, { type }) => sum + WEIGHT[type], 0);
    const spare = videoBefore(group + 1) - count.video - gop;
    const firstDts = firstPcr + Math.round(this.options.lead * 90_000) * (SECOND / 90_000);
    const firstPts = firstDts + (bFrames > 0 ? VIDEO_FRAME : 0);
    const next = { picture: 0, weight: 0, at: count.video };
    const tag = (kind: Tag["kind"], frame: number): Buffer => Buffer.from(`<${kind} ${hex(seed)} ${hex(frame)}>`);

    // No two packets are alike, so a misplaced one shows. High bits are set, which rules out start codes.
    const filler = Buffer.alloc(PAYLOAD_BYTES, 0xff);
    const payload = (place: number, room: number, head?: Buffer[]): Buffer => {
      for (let digit = 0; digit < 5; digit++) {
        filler[digit] = 0x80 | ((first + place) >>> (7 * digit));
        filler[digit + 5] = 0x80 | (seed >>> (7 * digit));
      }
      return head ? Buffer.concat([...head, filler], room) : filler.subarray(0, room);
    };
    const clock = (place: number): Buffer =>
      pcrPacket(pcrPid, firstPcr + Math.round(this.timeAt((first + place) * PACKET_BYTES) * SECOND));

    const video = (place: number, withPcr: boolean): Buffer => {
      const picture = count.video === next.at ? pictures[next.picture] : undefined;
      let head: Buffer[] | undefined;
      if (picture) {
        const frame = group * gop + picture.shown;
        const dts = firstDts + (group * gop + next.picture++) * VIDEO_FRAME;
        const header = pesHeader(0xe0, 0, firstPts + frame * VIDEO_FRAME, dts);
        head = [header, Buffer.from(VIDEO[codec].headers(picture), "hex"), tag(picture.type, frame)];
        next.weight += WEIGHT[picture.type];
        next.at = videoBefore(group) + next.picture + Math.floor((spare * next.weight) / weight);
      }
      const flagged = randomAccessFlag && picture?.type === "I";
      const packet = payloadPacket(
        videoPid,
        payload(place, PAYLOAD_BYTES - (withPcr || flagged ? 8 : 0), head),
        !!head,
      );
      if (withPcr) clock(place).copy(packet, 5, 5, 12);
      if (flagged) packet[5] = withPcr ? 0x50 : 0x40;
      return packet;
    };
    const audio = (place: number): Buffer => {
      const frame = count.audio / 2;
      if (frame % 1) return payloadPacket(audioPid, payload(place, PAYLOAD_BYTES), false);
      const pts = firstPts + frame * AUDIO_FRAME;
      const head = [pesHeader(0xc0, 2 * PAYLOAD_BYTES - 6, pts, pts), Buffer.from("fffd34c0", "hex"), tag("A", frame)];
      return payloadPacket(audioPid, payload(place, PAYLOAD_BYTES, head), true);
    };

    const bytes = Buffer.allocUnsafe(packets * PACKET_BYTES);
    const put = (place: number, packet: Buffer, counter: number): void => {
      bytes.set(packet, place * PACKET_BYTES);
      bytes[place * PACKET_BYTES + 3] = (packet[3] ?? 0) | (counter & 15);
    };
    for (let place = 0; place < packets; place++) {
      const kind = plan.get(place);
      if (kind === "pat" || kind === "pmt") put(place, this.#tables[kind], count[kind]++);
      else if (kind === "audio") put(place, audio(place), count.audio++);
      else if (kind && pcrPid !== videoPid) put(place, clock(place), pcrPid === audioPid ? count.audio - 1 : 0);
      else put(place, video(place, kind === "pcr"), count.video++);
    }
    return bytes;
  }
}
