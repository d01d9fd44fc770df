// The tables that are written from programmes.
import { DEFAULT_NETWORK_ID, SDT_PID, type Service, writeSdt } from "../../../adapters/dvb/sdt.ts";
import { withEcmPids } from "../../../adapters/mpegts/descriptors.ts";
import { PAT_PID } from "../../../adapters/mpegts/packet.ts";
import { CAT_PID, EMPTY_CAT, type Pmt, writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { MOST_PSI_BYTES, sectionPackets } from "../../../adapters/mpegts/sections.ts";
import type { Program } from "./program.ts";
import { nextVersion } from "./table-version.ts";
import type { SourceTrack, Track } from "./tracks.ts";

/** One item as the programme carries it. */
export interface Mapping {
  readonly pmt: Pmt;
  readonly tracks: ReadonlyMap<SourceTrack, Track>;
  /** From the item's PID to the programme's. */
  readonly ecmPids: ReadonlyMap<number, number>;
}

/** A track that the item lacks stays listed, so that a box that has chosen it still has it when the item is over. */
function pmtOf({ number, pcrPid, tracks }: Program, mapping: Mapping, version: number): Buffer {
  const sources = new Map(Array.from(mapping.tracks, ([source, track]) => [track, source]));
  const streamOf = (track: Track) => {
    const source = sources.get(track);
    const descriptors = source
      ? withEcmPids(source.descriptors, mapping.ecmPids)
      : Buffer.from(track.descriptors, "hex");
    return { pid: track.pid, type: (source ?? track).type, descriptors };
  };
  const descriptors = withEcmPids(mapping.pmt.descriptors, mapping.ecmPids);
  const listing = (listed: readonly Track[]): Buffer =>
    writePmt({ number, version, pcrPid, descriptors, streams: listed.map(streamOf) });
  const whole = listing(tracks);
  return whole.length <= MOST_PSI_BYTES ? whole : listing(tracks.filter((track) => sources.has(track)));
}

/** The PMT alone. `before` are the packets of the tables that the output has until this. */
export const writeProgramTables = (program: Program, mapping: Mapping, before: Uint8Array): Buffer =>
  nextVersion(before, program.pmtPid, (version) => [pmtOf(program, mapping, version)]);

/** What a PAT, a CAT and an SDT say of the programmes of one transport stream. */
export interface TransportStream {
  readonly transportStreamId: number;
  readonly networkId: number;
  readonly programs: readonly Program[];
}

/** `networkPid` is the NIT's, if there is one. */
export function writePatOf({ transportStreamId, programs }: TransportStream, before: Uint8Array, networkPid?: number) {
  const entries = networkPid === undefined ? programs : [{ number: 0, pmtPid: networkPid }, ...programs];
  const pat = nextVersion(before, PAT_PID, (version) => [writePat({ transportStreamId, version, programs: entries })]);
  // Scrambled packets with no CAT are an error (TR 101 290, 2.6). It is empty, since no EMM is carried.
  const isScrambled = programs.some(({ ecmPids }) => ecmPids.length > 0);
  return isScrambled ? Buffer.concat([pat, sectionPackets(CAT_PID, EMPTY_CAT)]) : pat;
}

export const serviceOf = ({ number, options, tracks, ecmPids }: Program): Service => ({
  number,
  name: options.service?.name ?? "",
  provider: options.service?.provider ?? "",
  isRadio: !tracks.some(({ kind }) => kind === "video"),
  isScrambled: ecmPids.length > 0,
});

export const writeSdtOf = ({ transportStreamId, networkId, programs }: TransportStream, before: Uint8Array): Buffer =>
  nextVersion(before, SDT_PID, (version) =>
    writeSdt({ transportStreamId, networkId, version, services: programs.map(serviceOf) }),
  );

/** All the tables of a transport stream that has this programme alone. */
export function writeTables(program: Program, mapping: Mapping, before: Uint8Array): Buffer {
  const { transportStreamId, options } = program;
  const stream = {
    transportStreamId,
    networkId: options.service?.networkId ?? DEFAULT_NETWORK_ID,
    programs: [program],
  };
  const tables = [writePatOf(stream, before), writeProgramTables(program, mapping, before)];
  return Buffer.concat(options.service ? [...tables, writeSdtOf(stream, before)] : tables);
}
