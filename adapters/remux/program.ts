// The programme that some tracks become: its PIDs and its tables.
import { SlicecastError } from "../errors.ts";
import { SECOND, type Ticks } from "../mpegts/clock.ts";
import { type Descriptor, writeDescriptors } from "../mpegts/descriptors.ts";
import type { Format } from "../mpegts/format.ts";
import { PACKET_BITS, PACKET_BYTES } from "../mpegts/packet.ts";
import type { Pat, Pmt } from "../mpegts/psi.ts";
import type { Track } from "./track.ts";

export const PMT_PID = 0x1000;
const FIRST_PID = 0x100;
/** Their entries fit one section of a PMT. */
export const MOST_TRACKS = 33;

export const PAT: Pat = { transportStreamId: 1, version: 0, programs: [{ number: 1, pmtPid: PMT_PID }] };

export const pidOfTrack = (index: number): number => FIRST_PID + index;

const text = (tag: number, data: string): Descriptor => ({ tag, data: Buffer.from(data, "latin1") });

/** AC-3 and E-AC-3 are signalled as DVB does it, whose buffer holds a frame of any bit rate. */
const SIGNALLING: Readonly<Record<Track["codec"], { type: number; descriptors?: Descriptor[] }>> = {
  h264: { type: 0x1b },
  hevc: { type: 0x24 },
  aac: { type: 0x0f },
  "mpeg1-audio": { type: 0x03 },
  "mpeg2-audio": { type: 0x04 },
  ac3: { type: 0x06, descriptors: [text(0x05, "AC-3"), text(0x6a, "\0")] },
  eac3: { type: 0x06, descriptors: [text(0x05, "EAC3"), text(0x7a, "\0")] },
};

/** The first track carries the PCRs. */
export function pmtOf(tracks: readonly Track[]): Pmt {
  if (tracks.length > MOST_TRACKS) {
    const detail = `It has ${tracks.length} tracks of picture and sound, and the limit is ${MOST_TRACKS}.`;
    throw new SlicecastError("unsupported-media", detail);
  }
  const streams = tracks.map((track, index) => {
    const { type, descriptors = [] } = SIGNALLING[track.codec];
    const language = track.kind === "audio" && /^[a-z]{3}$/.test(track.language ?? "") && track.language;
    const all = language ? [...descriptors, text(0x0a, `${language}\0`)] : descriptors;
    return { type, pid: pidOfTrack(index), descriptors: writeDescriptors(all) };
  });
  return { number: 1, version: 0, pcrPid: FIRST_PID, descriptors: new Uint8Array(0), streams };
}

/** What a survey of the muxer's stream would find. A single programme needs no shares of its PIDs. */
export function formatOf(tracks: readonly Track[], bitrate: number, beat: Ticks): Format {
  const { kind, codec } = tracks[0] as Track;
  return {
    stride: PACKET_BYTES,
    clock: { kind: "pcr", pid: FIRST_PID },
    ticksPerPacket: (PACKET_BITS * SECOND) / bitrate,
    pat: PAT,
    programs: [{ pmtPid: PMT_PID, pmt: pmtOf(tracks) }],
    lead: { pid: FIRST_PID, isVideo: kind === "video", codec, hasRandomAccessFlags: true, beat },
    mediaPids: tracks.map((_, n) => pidOfTrack(n)),
    cuePids: [],
    isMultiplex: false,
    isScrambled: false,
    pidShares: new Map(),
  };
}
