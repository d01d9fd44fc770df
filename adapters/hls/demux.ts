// Takes the pictures and the sound out of a segment that is a transport stream, packed audio or fMP4.
import { SlicecastError } from "../errors.ts";
import { samplesOfSegment } from "../mp4/fragment.ts";
import type { Movie } from "../mp4/movie.ts";
import { STAMP, type Ticks, unwrapNear } from "../mpegts/clock.ts";
import { codecOf } from "../mpegts/codecs.ts";
import { languagesIn } from "../mpegts/descriptors.ts";
import type { Lead } from "../mpegts/format.ts";
import { forEachPacket, framePackets } from "../mpegts/framing.ts";
import { PictureReader } from "../mpegts/keyframes.ts";
import { isScrambled, PACKET_BYTES, payloadAt, pidOf, SYNC_BYTE, u8 } from "../mpegts/packet.ts";
import { pesHeaderBytes, type Stamps, stampsOf, startsPes } from "../mpegts/pes.ts";
import { detectFraming } from "../mpegts/sync.ts";
import { survey } from "../mpegts/timing/survey.ts";
import type { Sample, Track } from "../remux/track.ts";
import { audioFrameAt, audioSamples } from "./audio-frames.ts";

/** One track of one segment. */
export interface Stream {
  readonly track: Track;
  readonly samples: readonly Sample[];
}

/** A segment starts with its PAT and PMT (RFC 8216, 3.2). */
const TABLES_WITHIN = 64 << 10;
const REMUXED = new Set(["h264", "hevc", "aac", "ac3", "eac3", "mpeg1-audio", "mpeg2-audio"]);

interface Unit extends Stamps {
  readonly at: number;
  isKey: boolean;
}

/** The payload of one PID's packets, without the PES headers, and the places that have timestamps. */
function gatherUnits(bytes: Buffer, packets: readonly number[], lead: Lead | undefined) {
  const payload = Buffer.allocUnsafe(packets.length * PACKET_BYTES);
  const pictures = lead && new PictureReader(lead);
  const units: Unit[] = [];
  let [length, header] = [0, 0];
  for (const at of packets) {
    if (isScrambled(bytes, at))
      throw new SlicecastError("unsupported-media", "It is scrambled. Package it in the clear.");
    if (startsPes(bytes, at)) {
      header = pesHeaderBytes(bytes, at);
      const stamps = stampsOf(bytes, at);
      const dts = stamps && unwrapNear(stamps.dts, units.at(-1)?.dts ?? stamps.dts);
      if (stamps && dts !== undefined) units.push({ at: length, dts, pts: unwrapNear(stamps.pts, dts), isKey: false });
    }
    const picture = pictures?.read(bytes, at);
    const unit = units.at(-1);
    if (unit && (picture === "closed" || picture === "open")) unit.isKey = true;
    const from = Math.min(payloadAt(bytes, at) + header, at + PACKET_BYTES);
    header -= from - payloadAt(bytes, at);
    length += bytes.copy(payload, length, from, at + PACKET_BYTES);
  }
  return { payload: payload.subarray(0, length), units };
}

function demuxTransportStream(bytes: Buffer): Stream[] {
  const { stride, programs } = survey(bytes.subarray(0, TABLES_WITHIN), { bitrate: 1, ignoresClock: true }).format;
  const frames = framePackets(
    { bytes, from: 0, to: bytes.length, synced: bytes[0] === SYNC_BYTE, final: true },
    stride,
  );
  const pmt = programs[0]?.pmt;
  if (!pmt) throw new SlicecastError("invalid-media", "It does not start with a PAT and a PMT.");
  const packets = new Map(pmt.streams.map(({ pid }) => [pid, [] as number[]]));
  forEachPacket(frames, stride, (at) => packets.get(pidOf(bytes, at))?.push(at));

  return pmt.streams.flatMap((stream): Stream[] => {
    const { pid } = stream;
    const { kind, name } = codecOf(stream, pmt);
    const own = packets.get(pid);
    if (!own || (kind !== "video" && kind !== "audio")) return [];
    packets.delete(pid);
    if (!REMUXED.has(name)) {
      const advice =
        "Encode it as H.264 or HEVC with AAC, AC-3, E-AC-3 or MPEG audio, or put the sound in the same segments";
      throw new SlicecastError("unsupported-media", `Its ${kind} is ${name}, which cannot be remuxed. ${advice}.`);
    }
    if (kind === "audio") {
      const { payload, units } = gatherUnits(bytes, own, undefined);
      const found = audioSamples(
        payload,
        units.map(({ at, pts }) => ({ at, time: pts })),
      );
      return found ? [{ ...found, track: { ...found.track, language: languagesIn(stream.descriptors)[0] } }] : [];
    }
    const { payload, units } = gatherUnits(bytes, own, {
      pid,
      isVideo: true,
      codec: name,
      hasRandomAccessFlags: false,
      beat: STAMP,
    });
    const samples = units.map((unit, n) => ({
      ...unit,
      bytes: payload,
      size: (units[n + 1]?.at ?? payload.length) - unit.at,
    }));
    return [{ track: { kind, codec: name === "hevc" ? "hevc" : "h264" }, samples }];
  });
}

const ID3_HEADER_BYTES = 10;
const TIMESTAMP_OWNER = "com.apple.streaming.transportStreamTimestamp\0";

const isId3 = (bytes: Buffer, at: number): boolean => bytes.toString("latin1", at, at + 3) === "ID3";

/** Sound with no container but an ID3 tag (RFC 8216, 3.4). */
export const isPackedAudio = (head: Buffer): boolean =>
  (isId3(head, 0) || audioFrameAt(head, 0) !== undefined) && !detectFraming(head);

function demuxPackedAudio(bytes: Buffer): Stream[] {
  let at = 0;
  while (isId3(bytes, at)) {
    const size = [6, 7, 8, 9].reduce((sum, n) => sum * 128 + (u8(bytes, at + n) & 127), 0);
    at += size + (u8(bytes, at + 5) & 0x10 ? 2 : 1) * ID3_HEADER_BYTES;
  }
  const tags = bytes.subarray(0, at);
  const stampAt = tags.indexOf(TIMESTAMP_OWNER) + TIMESTAMP_OWNER.length;
  if (stampAt < TIMESTAMP_OWNER.length || stampAt + 8 > tags.length) {
    const detail =
      "It is packed audio, such as AAC, without the ID3 timestamp that HLS requires. Package it as TS or fMP4.";
    throw new SlicecastError("invalid-media", detail);
  }
  const time: Ticks = ((u8(tags, stampAt + 3) & 1) * 2 ** 32 + tags.readUInt32BE(stampAt + 4)) * STAMP;
  const found = audioSamples(bytes, [{ at, time }]);
  return found ? [found] : [];
}

export const demux = (bytes: Buffer): Stream[] =>
  (isPackedAudio(bytes) ? demuxPackedAudio : demuxTransportStream)(bytes);

export const demuxFragments = (movie: Movie, bytes: Buffer): Stream[] =>
  samplesOfSegment(movie, bytes).map((samples, n) => ({ track: movie.tracks[n]?.track as Track, samples }));
