import { crc32 } from "node:zlib";
import { MILLISECOND, SECOND, stepBetween } from "../../../adapters/mpegts/clock.ts";
import {
  hasPcr,
  isDiscontinuity,
  PACKET_BYTES,
  payloadOf,
  pcrOf,
  pidOf,
  startsUnit,
} from "../../../adapters/mpegts/packet.ts";
import { pesHeaderBytes, stampsOf } from "../../../adapters/mpegts/pes.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";

export function packetsIn(bytes: Uint8Array) {
  return Array.from({ length: Math.floor(bytes.length / PACKET_BYTES) }, (_, n) => n * PACKET_BYTES);
}

export const pcrsIn = (bytes: Uint8Array, pid?: number) =>
  packetsIn(bytes)
    .filter((at) => hasPcr(bytes, at) && pidOf(bytes, at) === (pid ?? pidOf(bytes, at)))
    .map((at) => ({ at, pid: pidOf(bytes, at), pcr: pcrOf(bytes, at), flagged: isDiscontinuity(bytes, at) }));

/** A join relabels an HEVC CRA picture as BLA, so a checksum does not tell the two NAL types apart. */
const withoutHevcLabel = (byte: number) => (byte === 21 << 1 ? 16 << 1 : byte);

/** Each PES with timestamps: a checksum of its content, and how long after its decode time its last byte comes. */
export function pesIn(bytes: Uint8Array, pcrPid?: number) {
  const pcrs = pcrsIn(bytes, pcrPid);
  const all = [];
  const open = new Map();
  let next = 1;
  for (const at of packetsIn(bytes)) {
    const pid = pidOf(bytes, at);
    const stamps = stampsOf(bytes, at);
    if (startsUnit(bytes, at)) open.set(pid, stamps && { pid, at, ...stamps, sum: 0, length: 0, lateBy: -Infinity });
    const pes = open.get(pid);
    const payload = payloadOf(bytes, at).subarray(stamps ? pesHeaderBytes(bytes, at) : 0);
    if (stamps) all.push(pes);
    if (!pes || payload.length === 0) continue;
    pes.sum = crc32(payload.map(withoutHevcLabel), pes.sum);
    pes.length += payload.length;
    pes.lastAt = at;
    while (next < pcrs.length - 1 && pcrs[next].at < at) next++;
    const [before, after] = [pcrs[next - 1], pcrs[next]];
    if (!after) continue;
    const arrival = before.pcr + (stepBetween(before.pcr, after.pcr) * (at - before.at)) / (after.at - before.at);
    pes.lateBy = stepBetween(pes.dts, arrival);
  }
  return all;
}

/** The counts of these TR 101 290 errors, where they are not zero. A pause has no audio or video, so 1.6 is off. */
export const errorsIn = (bytes: Uint8Array, checks = /^1\.|^2\.[123]/) =>
  Object.fromEntries(
    Object.entries(analyse(bytes, { pidTimeout: Infinity }).errors).filter(
      ([check, count]) => checks.test(check) && count > 0,
    ),
  );

/**
 * What would trouble a decoder in an output that was made of `sources`, in words. The frames that the end of the
 * capture cuts off are not judged.
 */
export function faultsOf(
  { datagrams, times }: { datagrams: Buffer[]; times: number[] },
  sources: Uint8Array[],
  { pcrPid = 0x100 } = {},
) {
  const bytes = Buffer.concat(datagrams);
  const faults = Object.entries(errorsIn(bytes)).map(([check, count]) => `${count} of TR 101 290 ${check}`);
  const timeAt = (at: number) => times[Math.floor(at / (7 * PACKET_BYTES))];
  if (datagrams.slice(0, -1).some(({ length }) => length !== 7 * PACKET_BYTES)) faults.push("a short datagram");

  const pcrs = pcrsIn(bytes, pcrPid);
  let clock = 0;
  /** What the PCR reads as the first datagram leaves. */
  let zero = Infinity;
  pcrs.forEach(({ at, pcr, flagged }, n) => {
    const step = stepBetween(pcrs[n - 1]?.pcr ?? pcr, pcr);
    clock += step / SECOND;
    zero = Math.min(zero, pcrs[0].pcr + (clock - timeAt(at)) * SECOND);
    if (flagged || step < 0 || step > 100 * MILLISECOND)
      faults.push(`the PCR jumps ${step / MILLISECOND} ms at ${timeAt(at)} s`);
    const [from, to] = [
      timeAt(at) - timeAt(pcrs[0].at + 7 * PACKET_BYTES),
      (timeAt(at + 7 * PACKET_BYTES) ?? Infinity) - timeAt(pcrs[0].at),
    ];
    if (clock < from - 0.001 || clock > to + 0.001) faults.push(`the PCR is off the sending time at ${timeAt(at)} s`);
  });

  const known = new Map(sources.flatMap((source) => pesIn(source)).map((pes) => [`${pes.length} ${pes.sum}`, pes]));
  const frames = pesIn(bytes, pcrPid);
  const last = new Map();
  const shown = new Set();
  for (const pes of frames) {
    const where = `on PID ${pes.pid} at ${timeAt(pes.at)} s`;
    if (last.has(pes.pid) && stepBetween(last.get(pes.pid).dts, pes.dts) <= 0)
      faults.push(`a decode time goes back ${where}`);
    if (shown.has(`${pes.pid} ${pes.pts}`)) faults.push(`two frames are shown at once ${where}`);
    shown.add(`${pes.pid} ${pes.pts}`);
    last.set(pes.pid, pes);
  }
  for (const pes of frames) {
    if (last.get(pes.pid) === pes) continue;
    const where = `on PID ${pes.pid} at ${timeAt(pes.at)} s`;
    const source = known.get(`${pes.length} ${pes.sum}`);
    if (!source) faults.push(`a frame is not whole ${where}`);
    const lateBy = stepBetween(pes.dts, zero + timeAt(pes.lastAt) * SECOND) / MILLISECOND;
    if (lateBy > Math.max(0, source?.lateBy ?? 0) / MILLISECOND + 1)
      faults.push(`a frame is ${lateBy} ms late ${where}`);
  }
  return faults;
}
