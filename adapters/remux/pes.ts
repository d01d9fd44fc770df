// Samples as PES packets, which are laid end to end as a plan's payload.
import { SlicecastError } from "../errors.ts";
import { MILLISECOND, STAMP, type Ticks } from "../mpegts/clock.ts";
import { writeStamp } from "../mpegts/pes.ts";
import { START_CODE } from "./configuration.ts";
import { PAYLOAD_BYTES, type PacketPlanner } from "./packet-plan.ts";
import { audioBufferBytes } from "./schedule.ts";
import type { AudioTrack, Sample, VideoTrack } from "./track.ts";
import type { Workspace } from "./workspace.ts";

/** An adaptation field with a PCR. */
export const PCR_BYTES = 8;
const LONGEST_HEADER_BYTES = 19;
const DELIMITER_BYTES = 7;

export interface Pes {
  /** Where it is in the payload. */
  readonly at: number;
  readonly size: number;
  readonly dts: Ticks;
  /** It starts with a picture that decoding can begin at. */
  readonly isKey: boolean;
  /** The transport packets that carry it. */
  packets: number;
}

/** The most bytes that a picture's PES adds to it, but for parameter sets and short NAL lengths. */
const PICTURE_OVERHEAD = LONGEST_HEADER_BYTES + DELIMITER_BYTES;

function writeHeader(space: Workspace, streamId: number, { pts, dts }: Sample): void {
  const { bytes, end: at } = space;
  const hasDts = Math.round(pts / STAMP) !== Math.round(dts / STAMP);
  bytes.writeUInt32BE(0x100 | streamId, at);
  // No length yet, and the data alignment indicator.
  bytes.writeUInt32BE(hasDts ? 0x84c0 : 0x8480, at + 4);
  bytes[at + 8] = hasDts ? 10 : 5;
  writeStamp(bytes, at + 9, hasDts ? 3 : 2, pts + STAMP / 2);
  if (hasDts) writeStamp(bytes, at + 14, 1, dts + STAMP / 2);
  space.end += hasDts ? 19 : 14;
}

function pesFrom(plan: PacketPlanner, at: number, dts: Ticks, isKey: boolean): Pes {
  const size = plan.payloadEnd - at;
  return { at, size, dts, isKey, packets: Math.ceil((size + (isKey ? PCR_BYTES : 0)) / PAYLOAD_BYTES) };
}

const NAL_TYPES = {
  h264: { shift: 0, mask: 31, delimiter: 9, sps: 7, pps: 8, lastSlice: 5 },
  hevc: { shift: 1, mask: 63, delimiter: 35, sps: 33, pps: 34, lastSlice: 31 },
} as const;

function byteOf({ bytes, rest }: Sample, at: number): number {
  if (at < bytes.length) return bytes[at] as number;
  let left = at - bytes.length;
  for (const part of rest ?? []) {
    if (left < part.length) return part[left] as number;
    left -= part.length;
  }
  return 0;
}

/** Where each NAL unit of a sample starts and ends, in pairs. A length that lies is cut to the sample. */
function unitsOf(sample: Sample, lengthBytes: number): number[] {
  const units: number[] = [];
  for (let at = sample.at, end = at + sample.size; at + lengthBytes < end; ) {
    let length = 0;
    for (let n = 0; n < lengthBytes; n++) length = length * 256 + byteOf(sample, at++);
    if (length > 0) units.push(at, Math.min(end, at + length));
    at += length;
  }
  return units;
}

function writeDelimiter(space: Workspace, { codec }: VideoTrack, temporalIdPlus1: number): void {
  const { bytes, end } = space;
  bytes.writeUInt32BE(1, end);
  if (codec === "h264") space.end = bytes.writeUInt16BE(0x09f0, end + 4);
  else space.end = bytes.writeUIntBE(0x460050 | (temporalIdPlus1 << 8), end + 4, 3);
}

/** An access unit in a transport stream starts with a delimiter (13818-1, 2.14.1 and 2.17.1). */
function writeAccessUnit(plan: PacketPlanner, track: VideoTrack, sample: Sample): void {
  const { at, size } = sample;
  const space = plan.own;
  const types = NAL_TYPES[track.codec];
  const typeAt = (header: number): number => (byteOf(sample, header) >> types.shift) & types.mask;
  if (!track.nal) {
    const first = at + (byteOf(sample, at + 2) === 1 ? 3 : 4);
    if (typeAt(first) !== types.delimiter) writeDelimiter(space, track, byteOf(sample, first + 1) & 7);
    plan.refer(sample, at, at + size);
    return;
  }
  const units = unitsOf(sample, track.nal.lengthBytes);
  let [hasSps, hasPps, temporalIdPlus1] = [false, false, 1];
  for (let n = 0; n < units.length; n += 2) {
    const type = typeAt(units[n] as number);
    hasSps ||= type === types.sps;
    hasPps ||= type === types.pps;
    if (type <= types.lastSlice) temporalIdPlus1 = byteOf(sample, (units[n] as number) + 1) & 7;
  }
  writeDelimiter(space, track, temporalIdPlus1);
  if (sample.isKey && !(hasSps && hasPps)) space.append(track.nal.parameterSets);
  for (let n = 0; n < units.length; n += 2) {
    if (typeAt(units[n] as number) === types.delimiter) continue;
    space.reserve(START_CODE.length);
    space.end = space.bytes.writeUInt32BE(1, space.end);
    plan.refer(sample, units[n] as number, units[n + 1] as number);
  }
}

/** One PES for each picture. */
export function videoPes(plan: PacketPlanner, track: VideoTrack, samples: readonly Sample[]): Pes[] {
  return samples.map((sample) => {
    const at = plan.payloadEnd;
    plan.own.reserve(PICTURE_OVERHEAD);
    writeHeader(plan.own, 0xe0, sample);
    writeAccessUnit(plan, sample.track?.kind === "video" ? sample.track : track, sample);
    return pesFrom(plan, at, sample.dts, sample.isKey);
  });
}

/** The most that an ADTS header can state, and more than any frame of AC-3 or MPEG audio. */
const MOST_AAC_BYTES = 8191;
const USUAL_STEP_SAMPLES = 9;
const MOST_PES_BYTES = 0xffff;
/** A PES of sound has no frame that starts later than this after its first. */
const LONGEST_AUDIO_PES: Ticks = 75 * MILLISECOND;

function writeAudioFrame(plan: PacketPlanner, { adts }: AudioTrack, sample: Sample): void {
  const { at, size } = sample;
  const space = plan.own;
  if (size > (adts ? MOST_AAC_BYTES - adts.length : MOST_PES_BYTES - LONGEST_HEADER_BYTES))
    throw new SlicecastError(
      "invalid-media",
      `It has an audio frame of ${size} bytes, which is too large for a decoder.`,
    );
  if (adts) {
    const header = space.end;
    space.append(adts);
    space.bytes.writeUIntBE(space.bytes.readUIntBE(header + 3, 3) | ((adts.length + size) << 5), header + 3, 3);
  }
  plan.refer(sample, at, at + size);
}

/** Frames share a PES, which saves most of a packet for each, while they follow each other at the usual step. */
export function audioPes(plan: PacketPlanner, track: AudioTrack, samples: readonly Sample[]): Pes[] {
  const streamId = track.codec === "ac3" || track.codec === "eac3" ? 0xbd : 0xc0;
  const mostBytes = audioBufferBytes(track) / 3;
  // A gap in the sound makes one step long, and an overlap one short.
  const steps = samples.slice(1, USUAL_STEP_SAMPLES + 1).map(({ dts }, n) => dts - (samples[n] as Sample).dts);
  const step = steps.sort((a, b) => a - b)[steps.length >> 1] ?? 0;
  const all: Pes[] = [];
  const space = plan.own;
  for (let n = 0; n < samples.length; ) {
    const [first, at, header] = [samples[n] as Sample, plan.payloadEnd, space.end];
    space.reserve(LONGEST_HEADER_BYTES);
    writeHeader(space, streamId, first);
    for (let sample: Sample | undefined = first, due = 0; sample; sample = samples[++n], due += step) {
      const follows = Math.abs(sample.dts - first.dts - due) <= MILLISECOND && due <= LONGEST_AUDIO_PES;
      if (sample !== first && !(follows && plan.payloadEnd - at + sample.size <= mostBytes)) break;
      writeAudioFrame(plan, sample.track?.kind === "audio" ? sample.track : track, sample);
    }
    space.bytes.writeUInt16BE(plan.payloadEnd - at - 6, header + 4);
    all.push(pesFrom(plan, at, first.dts, false));
  }
  return all;
}
