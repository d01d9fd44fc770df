// The transport streams in a capture, and the datagrams of one of them.
import { SlicecastError } from "../errors.ts";
import { FEC_HEADER_BYTES, FEC_PORT_OFFSETS, parseFec } from "../fec.ts";
import { PACKET_BYTES, SYNC_BYTE } from "../mpegts/packet.ts";
import { parseRtp, protocolOf, RTP_HEADER_BYTES } from "../rtp.ts";
import type { Seconds } from "../time.ts";
import { type Bookmark, readFrames } from "./capture.ts";
import { isKnownLink, nameOf, portOffset, udpIn } from "./udp.ts";

export interface Flow {
  /** `SOURCE:PORT>DESTINATION:PORT` */
  readonly name: string;
  readonly key: string;
  readonly protocol: "udp" | "rtp";
  readonly packetBytes: number;
  /** The keys of the flows that carry its FEC. */
  readonly fecKeys: string[];
  datagrams: number;
  /** Of those, the ones that the capture holds only in part. */
  cut: number;
}

export interface CapturedDatagram {
  readonly time: Seconds;
  readonly payload: Buffer;
  readonly isFec: boolean;
}

const MOST_FLOWS = 10_000;
const MOST_SHOWN = 20;
const MOST_ETHERNET_PAYLOAD = 1472;
/** Bare, or with 16 bytes of parity. */
const PACKET_SIZES = [PACKET_BYTES, 204];
const FEC_BYTES = RTP_HEADER_BYTES + FEC_HEADER_BYTES + 7 * PACKET_BYTES;

/** Other protocols start with a "G" now and then, but do not go on in packets. */
function packetBytesOf(datagram: Buffer, isWhole: boolean): number | undefined {
  const payload = parseRtp(datagram)?.payload ?? datagram;
  const fits = (size: number) => payload.length === size || payload[size] === SYNC_BYTE;
  return isWhole ? PACKET_SIZES.find(fits) : PACKET_BYTES;
}

/** The UDP flows that carry a transport stream, busiest first. */
export async function listFlows(path: string): Promise<Flow[]> {
  const flows = new Map<string, Flow>();
  const fecKeys = new Set<string>();
  let unknownLink: number | undefined;
  for await (const { frames } of readFrames(path)) {
    for (const frame of frames) {
      if (!isKnownLink(frame.link)) unknownLink = frame.link;
      const udp = udpIn(frame);
      if (!udp) continue;
      const { key, payload, isWhole } = udp;
      if (!flows.has(key) && fecKeys.size < MOST_FLOWS && parseFec(payload)) fecKeys.add(key);
      const protocol = flows.has(key) || fecKeys.has(key) ? undefined : protocolOf(payload);
      const packetBytes = protocol && packetBytesOf(payload, isWhole);
      if (protocol && packetBytes) {
        if (flows.size === MOST_FLOWS) {
          throw new SlicecastError("invalid-capture", `the capture has over ${MOST_FLOWS} streams. Filter it first.`);
        }
        flows.set(key, { name: nameOf(key), key, protocol, packetBytes, fecKeys: [], datagrams: 0, cut: 0 });
      }
      const flow = flows.get(key);
      if (flow) flow.datagrams += split(payload, datagramBytesOf(payload, flow)).length;
      if (flow && !isWhole) flow.cut++;
    }
  }
  for (const { key, fecKeys: own } of flows.values()) {
    own.push(...[...fecKeys].filter((fec) => FEC_PORT_OFFSETS.some((offset) => offset === portOffset(fec, key))));
  }
  if (flows.size > 0) return [...flows.values()].sort((a, b) => b.datagrams - a.datagrams);
  const why = unknownLink === undefined ? "" : `: its link type ${unknownLink} is not Ethernet, raw IP or Linux "any"`;
  throw new SlicecastError("not-transport-stream", `the capture has no MPEG-TS over UDP or RTP${why}`);
}

/** `choice` is the destination's port, host or both, or a flow's whole name. */
function matches({ name }: Flow, choice: string): boolean {
  const destination = name.slice(name.indexOf(">") + 1);
  const colon = destination.lastIndexOf(":");
  const host = destination.slice(0, colon);
  const wanted = choice.toLowerCase().replace(/^(udp|rtp):\/\/@?|\s/g, "");
  return [name, destination, host, host.replace(/[[\]]/g, ""), destination.slice(colon + 1)].includes(wanted);
}

/** The one flow that fits the choice, or the capture's only one. */
export async function chooseFlow(path: string, choice?: string): Promise<Flow> {
  const all = await listFlows(path);
  const fitting = choice === undefined ? all : all.filter((flow) => matches(flow, choice));
  const [flow] = fitting;
  if (!flow || fitting.length > 1) {
    const shown = flow ? fitting : all;
    const lines = shown.slice(0, MOST_SHOWN).map((f) => `  ${f.name}  ${f.protocol}, ${f.datagrams} datagrams`);
    if (shown.length > MOST_SHOWN) lines.push(`  and ${shown.length - MOST_SHOWN} more`);
    const problem = flow
      ? `the capture has ${fitting.length} such streams`
      : `no stream in the capture fits "${choice}"`;
    throw new SlicecastError("invalid-option", `${problem}. Choose one with --flow:\n${lines.join("\n")}`);
  }
  if (flow.cut > 0) {
    const why = "by the snap length (capture with -s 0) or by IP fragmentation";
    throw new SlicecastError("invalid-capture", `${flow.cut} datagrams of ${flow.name} are cut short, ${why}`);
  }
  return flow;
}

/**
 * Captured on its sender, a UDP GSO message is one frame that holds several datagrams end to end. Bare UDP does not show
 * where they part, so what is too long for Ethernet is taken to be of the usual seven packets each.
 */
function datagramBytesOf(message: Buffer, { protocol, packetBytes }: Flow): number {
  if (protocol === "udp") {
    const isSegmented = message.length > MOST_ETHERNET_PAYLOAD && message.length % packetBytes === 0;
    return isSegmented ? 7 * packetBytes : message.length;
  }
  const first = parseRtp(message);
  if (!first) return message.length;
  let size = first.payload.byteOffset - message.byteOffset;
  while (message[size] === SYNC_BYTE) size += packetBytes;
  return size < message.length && parseRtp(message.subarray(size))?.ssrc === first.ssrc ? size : message.length;
}

function split(message: Buffer, size: number): Buffer[] {
  if (size === message.length) return [message];
  return Array.from({ length: Math.ceil(message.length / size) }, (_, n) => message.subarray(n * size, (n + 1) * size));
}

/** A flow's datagrams, in the batches of `readFrames`. With `withFec`, those of its FEC are among them. */
export async function* readFlow(
  path: string,
  flow: Flow,
  { from, withFec = false }: { from?: Bookmark; withFec?: boolean } = {},
): AsyncGenerator<{ start: Bookmark; datagrams: CapturedDatagram[] }> {
  for await (const { start, frames } of readFrames(path, from)) {
    const datagrams = frames.flatMap((frame) => {
      const udp = udpIn(frame);
      if (!udp) return [];
      const { key, payload: message } = udp;
      const isFec = withFec && udp.isWhole && flow.fecKeys.includes(key);
      if (key !== flow.key && !isFec) return [];
      const size = !isFec ? datagramBytesOf(message, flow) : message.length % FEC_BYTES ? message.length : FEC_BYTES;
      return split(message, size).map((payload) => ({ time: frame.time, payload, isFec }));
    });
    yield { start, datagrams };
  }
}
