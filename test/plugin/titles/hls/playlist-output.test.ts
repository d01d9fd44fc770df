// What reaches the wire when a session plays a playlist, with the oddities of real packagers.
import { describe, test } from "vitest";
import { SECOND } from "../../../../adapters/mpegts/clock.ts";
import { hasPcr, PACKET_BYTES, PAT_PID, pidOf } from "../../../../adapters/mpegts/packet.ts";
import { analyse } from "../../../../plugin/analysis/analyser.ts";
import { eventually, originOf } from "../../../support/cache.ts";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { startEdge } from "../../../support/edge.ts";
import { masterPlaylist, mediaPlaylist, packager } from "../../../support/media/hls.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const SEGMENT_SECONDS = 0.96;
const recording = (options = {}) => synthetic({ duration: 3 * SEGMENT_SECONDS - 0.01, bitrate: 400_000, ...options });
const packetsOf = (bytes) =>
  Array.from({ length: bytes.length / PACKET_BYTES }, (_, n) =>
    bytes.subarray(n * PACKET_BYTES, (n + 1) * PACKET_BYTES),
  );
const pictures = (bytes) =>
  framesIn(bytes).flatMap(({ kind, seed, frame }) => (kind === "A" ? [] : `${seed}:${frame}`));
const playlist = (lines) => mediaPlaylist(lines, { seconds: SEGMENT_SECONDS });

/** Three segments that each start at a keyframe, and have their tables only there. */
function segmentsOf(bytes, prefix = "") {
  const isTable = (packet) => [PAT_PID, 0x1000].includes(pidOf(packet, 0));
  const tables = packetsOf(bytes).filter(isTable).slice(0, 2);
  const keyframes = framesIn(bytes).filter(({ kind }) => kind === "I");
  const cuts = [0, keyframes[2].at, keyframes[4].at, bytes.length];
  const segment = (n) => packetsOf(bytes.subarray(cuts[n], cuts[n + 1])).filter((packet) => !isTable(packet));
  return Object.fromEntries([0, 1, 2].map((n) => [`${prefix}${n}.ts`, Buffer.concat([...tables, ...segment(n)])]));
}

/** Leaves stuffing where each PCR was. */
function withoutPcrs(bytes) {
  for (const packet of packetsOf(bytes)) if (hasPcr(packet, 0)) packet.fill(0xff, 6, 12)[5] &= ~0x10;
  return bytes;
}

async function relay(files, { expect, onTestFinished }, request = {}) {
  const { origin, asked } = packager(files);
  const [receiver, started] = [await startReceiver(), await startEdge({ origin, authorize: true, memory: "32MiB" })];
  onTestFinished(() => Promise.all([receiver.close(), started.close()]));
  const session = await started.edge.play({ title: "a.m3u8", destination: receiver.destination, ...request });
  const info = await session.finished;
  const bytes = await receiver.received(info.sentBytes);
  const report = analyse(bytes);
  expect(info).toMatchObject({ endReason: "finished" });
  expect(report.faults).toEqual([]);
  expect(receiver.datagrams.slice(0, -1).every(({ payload }) => payload.length === 7 * PACKET_BYTES)).toBe(true);
  return { ...started, asked, info, bytes, report };
}

describe.concurrent("a playlist comes out with no counter or clock error", () => {
  const plain = recording();
  const other = recording({ seed: 2 });
  const three = playlist(["0.ts", "1.ts", "2.ts"]);

  test("with every picture, and tables ten times a second", async (context) => {
    const { bytes, report } = await relay({ "a.m3u8": three, ...segmentsOf(plain) }, context);
    context.expect(pictures(bytes)).toEqual(pictures(plain));
    context.expect(report.pids.find(({ pid }) => pid === PAT_PID).packets).toBeGreaterThanOrEqual(28);
  });

  test("when its clock is on the audio and rolls over", async (context) => {
    const rolling = recording({ pcrPid: 0x101, firstPcr: 2 ** 33 * 300 - 1.5 * SECOND });
    const { bytes } = await relay({ "a.m3u8": three, ...segmentsOf(rolling) }, context);
    context.expect(pictures(bytes)).toEqual(pictures(plain));
  });

  test("when it has no PCR at all", async (context) => {
    const { bytes, report } = await relay({ "a.m3u8": three, ...segmentsOf(withoutPcrs(recording())) }, context);
    context.expect(pictures(bytes)).toEqual(pictures(plain));
    context.expect(report.pcr[0].maxIntervalMs).toBeLessThanOrEqual(40);
  });

  test.for([
    ["untagged", []],
    ["at a discontinuity", ["#EXT-X-DISCONTINUITY"]],
  ])("when clock and counters start again, %s", async ([, tags], context) => {
    const [first, second] = [segmentsOf(plain)["0.ts"], segmentsOf(other)["0.ts"]];
    const { bytes } = await relay(
      { "a.m3u8": playlist(["a.ts", ...tags, "b.ts"]), "a.ts": first, "b.ts": second },
      context,
    );
    context.expect(pictures(bytes)).toEqual([...pictures(first), ...pictures(second)]);
  });

  test("when an advertisement has other PIDs", async (context) => {
    const advert = recording({ seed: 2, duration: 0.9, videoPid: 0x200, audioPid: 0x201, pmtPid: 0x30 });
    const film = segmentsOf(plain);
    const lines = ["0.ts", "#EXT-X-DISCONTINUITY", "ad.ts", "#EXT-X-DISCONTINUITY", "1.ts"];
    const { bytes } = await relay({ "a.m3u8": playlist(lines), ...film, "ad.ts": advert }, context);
    context.expect(pictures(bytes)).toEqual([film["0.ts"], advert, film["1.ts"]].flatMap(pictures));
  });

  test("when its tables are in an EXT-X-MAP", async (context) => {
    const whole = segmentsOf(plain);
    const bare = Object.entries(whole).map(([name, bytes]) => [name, bytes.subarray(2 * PACKET_BYTES)]);
    const files = { ...Object.fromEntries(bare), "tables.ts": whole["0.ts"].subarray(0, 2 * PACKET_BYTES) };
    const { bytes } = await relay(
      { "a.m3u8": playlist(['#EXT-X-MAP:URI="tables.ts"', "0.ts", "1.ts", "2.ts"]), ...files },
      context,
    );
    context.expect(pictures(bytes)).toEqual(pictures(plain));
  });

  test("across a gap", async (context) => {
    const film = segmentsOf(plain);
    const { bytes, info } = await relay(
      { "a.m3u8": playlist(["0.ts", "#EXT-X-GAP", "1.ts", "2.ts"]), ...film },
      context,
    );
    context.expect(pictures(bytes)).toEqual([film["0.ts"], film["2.ts"]].flatMap(pictures));
    context.expect(info.lostSegments).toBe(1);
  });

  test("from byte ranges that cut packets", async (context) => {
    const lengths = ["50001@0", "49999", String(plain.length - 100_000)];
    const lines = lengths.flatMap((length) => [`#EXT-X-BYTERANGE:${length}`, "all.ts"]);
    const { bytes } = await relay({ "a.m3u8": playlist(lines), "all.ts": plain }, context);
    context.expect(pictures(bytes)).toEqual(pictures(plain));
  });

  test("from a position in the chosen variant, whose segments HTTP viewers then get from RAM", async (context) => {
    const film = segmentsOf(plain);
    const files = { "a.m3u8": masterPlaylist({ "high.m3u8": 9e6, "low.m3u8": 5e5 }), "low.m3u8": three, ...film };
    const { bytes, asked, url } = await relay(files, context, { maxVariantBitrate: "1M", start: 2 });
    context.expect(pictures(bytes)).toEqual(pictures(film["2.ts"]));
    const viewed = await (await fetch(`${url}/2.ts`)).arrayBuffer();
    context.expect(film["2.ts"].equals(Buffer.from(viewed))).toBe(true);
    context.expect(asked.filter((path) => path === "2.ts")).toHaveLength(1);
  });
});

test("packed audio with no timestamp is refused, and named", async (context) => {
  const files = { "a.m3u8": playlist(["0.ts"]), "0.ts": Buffer.concat([Buffer.from("ID3\x04"), Buffer.alloc(4000)]) };
  await context.expect(relay(files, context)).rejects.toThrow(/invalid-media.*packed audio.*ID3 timestamp/);
});

test("a live segment that is replaced while it is read costs only its own end", async ({ expect, onTestFinished }) => {
  const film = segmentsOf(recording({ bitrate: 4_000_000 }));
  const listed = (ended) => mediaPlaylist(["0.ts", "1.ts", "2.ts"], { seconds: SEGMENT_SECONDS, ended });
  const origin = await originOf({ "a.m3u8": listed(false), ...film });
  origin.fault = ({ name, from }) => void (name === "1.ts" && from > 0 && origin.set(name, "another"));
  const [receiver, { edge, close }] = [await startReceiver(), await startEdge({ origin: origin.url })];
  onTestFinished(() => Promise.all([receiver.close(), close()]));
  const session = await edge.play({ title: "a.m3u8", destination: receiver.destination });
  await eventually(() => expect(session.lostSegments).toBe(1));
  origin.set("a.m3u8", listed(true));
  const { endReason, sentBytes } = await session.finished;
  const bytes = await receiver.received(sentBytes);
  const [first, last] = [pictures(film["0.ts"]), pictures(film["2.ts"])];
  expect([endReason, analyse(bytes).faults]).toEqual(["finished", []]);
  expect([pictures(bytes).slice(0, first.length), pictures(bytes).slice(-last.length)]).toEqual([first, last]);
});
