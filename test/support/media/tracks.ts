// Generated titles with any layout of tracks: languages, subtitles, ECMs and an SDT.
import { writeSdt } from "../../../adapters/dvb/sdt.ts";
import { ecmPidsIn, languagesIn, writeDescriptors } from "../../../adapters/mpegts/descriptors.ts";
import { hasPayload, PACKET_BYTES, payloadOf, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { parsePat, parsePmt, writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { SectionReader, sectionPackets, versionOf } from "../../../adapters/mpegts/sections.ts";
import { type SyntheticOptions, synthetic } from "../synthetic.ts";
import { packetsIn } from "./soundness.ts";

export { sectionsOn } from "../../../plugin/playout/program/table-version.ts";

export interface Layout extends Omit<SyntheticOptions, "audioPid"> {
  number?: number;
  /** Each track's language; "und" has no descriptor. */
  audio?: string[];
  subtitles?: string[];
  /** The first audio PID. The other tracks, and then the ECMs, follow it. */
  firstPid?: number;
  /** Gives the programme a CA descriptor of this system, and ECMs. */
  caSystem?: number;
  /** Gives each track but the video a CA descriptor with the null PID, which says that it is in the clear. */
  marksClear?: boolean;
  serviceName?: string;
}

const SOURCE_AUDIO_PID = 0x1ff0;
const MARK = /\[(audio|subtitles|ecm) (\w+)\]/;

/** A copy of a packet on another PID, whose last bytes say what it is. */
function marked(packet, pid, mark) {
  const copy = Buffer.from(packet);
  copy.writeUInt16BE((copy.readUInt16BE(1) & 0xe000) | pid, 1);
  if (mark) copy.write(mark, PACKET_BYTES - mark.length, "latin1");
  return copy;
}

export function titleWith(layout: Layout) {
  const { number = 1, audio = ["eng"], subtitles = [], firstPid = 0x101, caSystem, serviceName, ...options } = layout;
  const { pmtPid = 0x1000, marksClear } = options;
  const source = synthetic({ bitrate: 500_000, duration: 2.4, ...options, audioPid: SOURCE_AUDIO_PID });
  const language = (tag, code, ...rest) =>
    writeDescriptors(code === "und" ? [] : [{ tag, data: Uint8Array.of(...Buffer.from(code), ...rest) }]);
  const tracks = [
    ...audio.map((code) => ({ type: 3, mark: `[audio ${code}]`, descriptors: language(0x0a, code, 0) })),
    ...subtitles.map((code) => ({
      type: 6,
      mark: `[subtitles ${code}]`,
      descriptors: language(0x59, code, 0x10, 0, 1, 0, 1),
    })),
  ].map((track, n) => ({
    ...track,
    pid: firstPid + n,
    descriptors: Buffer.concat([track.descriptors, Buffer.from(marksClear ? "09040005ffff" : "", "hex")]),
  }));
  const ecmPid = firstPid + tracks.length;
  const ca = caSystem && Uint8Array.of(caSystem >> 8, caSystem & 0xff, 0xe0 | (ecmPid >> 8), ecmPid & 0xff);
  const service = { number, name: serviceName, provider: "", isRadio: false, isScrambled: false };
  const tablesWith = (pmt) => [
    sectionPackets(0, writePat({ transportStreamId: 1, version: 0, programs: [{ number, pmtPid }] })),
    sectionPackets(
      pmtPid,
      writePmt({
        ...pmt,
        number,
        descriptors: writeDescriptors(ca ? [{ tag: 9, data: ca }] : []),
        streams: [pmt.streams[0], ...tracks],
      }),
    ),
    ...(ca ? [marked(sectionPackets(0, Buffer.of(0x80, 0x70, 180)), ecmPid, `[ecm ${caSystem}]`)] : []),
    ...(serviceName
      ? [sectionPackets(0x11, writeSdt({ transportStreamId: 1, networkId: 1, version: 0, services: [service] })[0])]
      : []),
  ];
  const counters = new Map();
  const numbered = (packets) =>
    packetsIn(packets).map((at) => {
      const [packet, pid] = [Buffer.from(packets.subarray(at, at + PACKET_BYTES)), pidOf(packets, at)];
      counters.set(pid, (counters.get(pid) ?? -1) + 1);
      packet[3] |= counters.get(pid) & 15;
      return packet;
    });
  let tables;
  return Buffer.concat(
    packetsIn(source).flatMap((at) => {
      const [packet, pid] = [source.subarray(at, at + PACKET_BYTES), pidOf(source, at)];
      if (pid === SOURCE_AUDIO_PID) return tracks.map((track) => marked(packet, track.pid, track.mark));
      if (pid !== pmtPid) return pid === 0 ? [] : [packet];
      tables ??= Buffer.concat(tablesWith(parsePmt(new SectionReader().read(source, at)[0])));
      return numbered(tables);
    }),
  );
}

/** What each PID of an output carries, in order and without repeats, such as "257: audio eng". */
export function contentsOf(bytes: Uint8Array) {
  const last = new Map();
  return packetsIn(bytes).flatMap((at) => {
    const [pid, mark] = [pidOf(bytes, at), markOf(bytes, at)?.join(" ")];
    if (!mark || last.get(pid) === mark) return [];
    last.set(pid, mark);
    return `${pid}: ${mark}`;
  });
}

const markOf = (bytes, at) => MARK.exec(Buffer.from(payloadOf(bytes, at)).toString("latin1"))?.slice(1);

/** Where one programme's output says one thing and does another, in words. */
export function programFaultsOf(bytes: Uint8Array) {
  const faults = new Set();
  const readers = new Map([0, 1, 0x11].map((pid) => [pid, new SectionReader()]));
  const last = new Map();
  let pmt;
  for (const at of packetsIn(bytes)) {
    const pid = pidOf(bytes, at);
    for (const section of readers.get(pid)?.read(bytes, at) ?? []) {
      const before = last.get(pid) ?? section;
      const isNew = !before.subarray(6, -4).equals(section.subarray(6, -4));
      if (!before.subarray(3, 5).equals(section.subarray(3, 5))) faults.add(`the table on ${pid} changes its number`);
      if (isNew !== (versionOf(before) !== versionOf(section)))
        faults.add(`the table on ${pid} changes only its ${isNew ? "bytes" : "version"}`);
      if (pid === 0 && isNew) faults.add("the PAT changes");
      last.set(pid, section);
      for (const { pmtPid } of parsePat(section)?.programs ?? [])
        readers.set(pmtPid, readers.get(pmtPid) ?? new SectionReader());
      const pidsOf = (table) => [table.pcrPid, ...table.streams.map((stream) => stream.pid)].join();
      const next = parsePmt(section);
      if (pmt && next && pidsOf(pmt) !== pidsOf(next)) faults.add(`the PIDs ${pidsOf(pmt)} become ${pidsOf(next)}`);
      pmt = next ?? pmt;
    }
    if (readers.has(pid) || pid === 0x1fff || !hasPayload(bytes, at)) continue;
    const [kind, what] = markOf(bytes, at) ?? [];
    const stream = pmt?.streams.find((listed) => listed.pid === pid);
    if (kind === "ecm") {
      const system = pmt && ecmPidsIn(pmt.descriptors)[0] === pid && Buffer.from(pmt.descriptors).readUInt16BE(2);
      if (String(system) !== what) faults.add(`no CA descriptor names the ECMs of ${what} on ${pid}`);
    } else if (!stream) faults.add(`the PMT does not list ${pid}`);
    else if (kind && startsUnit(bytes, at) && (languagesIn(stream.descriptors)[0] ?? "und") !== what)
      faults.add(`${pid} carries ${what}, and is listed as ${languagesIn(stream.descriptors)}`);
  }
  return [...faults];
}
