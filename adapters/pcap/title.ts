// One flow of a capture as a title: its packets as an origin's object, and the pace at which they were captured.
import { Readable } from "node:stream";
import parseRanges from "range-parser";
import { parseRtp } from "../rtp.ts";
import type { Seconds } from "../time.ts";
import type { Bookmark } from "./capture.ts";
import { chooseFlow, type Flow, readFlow } from "./flows.ts";

export interface CapturedTitle {
  readonly flow: Flow;
  readonly length: number;
  /** Serves the flow's packets under any name, from the file. */
  readonly origin: (request: Request) => Promise<Response>;
  /** Rising packet numbers, and when each is due. The last is the title's end. */
  readonly schedule: { readonly packets: number[]; readonly seconds: Seconds[] };
}

/** Datagrams closer than this share a step of the schedule, which bounds it by the capture's duration. */
const FINEST_STEP: Seconds = 0.001;

const packetsIn = (flow: Flow, datagram: Buffer): Buffer =>
  flow.protocol === "rtp" ? (parseRtp(datagram)?.payload ?? Buffer.alloc(0)) : datagram;

export async function openCapturedTitle(path: string, choice?: string): Promise<CapturedTitle> {
  const flow = await chooseFlow(path, choice);
  const index: { offset: number; start: Bookmark }[] = [];
  const [packets, seconds] = [[0], [0]];
  let first: Seconds | undefined;
  let length = 0;
  const step = (time: Seconds) => {
    const packet = Math.floor(length / flow.packetBytes);
    if (packet <= (packets.at(-1) ?? 0)) return;
    packets.push(packet);
    seconds.push(time);
  };
  for await (const { start, datagrams } of readFlow(path, flow)) {
    if (datagrams.length > 0) index.push({ offset: length, start });
    for (const { time, payload } of datagrams) {
      first ??= time;
      if (time - first >= (seconds.at(-1) ?? 0) + FINEST_STEP) step(time - first);
      length += packetsIn(flow, payload).length;
    }
  }
  // No later datagram says how long the last ones take, so they go at the mean rate.
  const [timed = 0, took = 0] = [packets.at(-1), seconds.at(-1)];
  step(timed > 0 ? (took * length) / flow.packetBytes / timed : FINEST_STEP);

  async function* read(from: number, to: number): AsyncGenerator<Buffer> {
    const entry = index.findLast(({ offset }) => offset <= from);
    let at = entry?.offset ?? 0;
    for await (const { datagrams } of readFlow(path, flow, { from: entry?.start })) {
      const bytes = Buffer.concat(datagrams.map(({ payload }) => packetsIn(flow, payload)));
      yield bytes.subarray(Math.max(0, from - at), to - at);
      at += bytes.length;
      if (at >= to) return;
    }
  }

  async function origin(request: Request): Promise<Response> {
    const ranges = parseRanges(length, request.headers.get("range") ?? "");
    if (ranges === -1) return new Response(null, { status: 416, headers: { "content-range": `bytes */${length}` } });
    const range = ranges === -2 ? undefined : ranges[0];
    const { start, end } = range ?? { start: 0, end: length - 1 };
    const headers = new Headers({ etag: `"${length}"`, "content-length": String(end + 1 - start) });
    if (range) headers.set("content-range", `bytes ${start}-${end}/${length}`);
    const body = Readable.toWeb(Readable.from(read(start, end + 1), { objectMode: false }));
    return new Response(body, { status: range ? 206 : 200, headers });
  }

  return { flow, length, origin, schedule: { packets, seconds } };
}
