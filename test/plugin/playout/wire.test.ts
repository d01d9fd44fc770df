import { availableParallelism } from "node:os";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { Cache } from "../../../plugin/cache/cache.ts";
import { kernelSegmentsSoundly } from "../../../plugin/playout/output/pacers.ts";
import { Playout } from "../../../plugin/playout/playout.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { SyntheticTitle, synthetic } from "../../support/synthetic.ts";

const clip = synthetic({ duration: 0.9, bitrate: 1_200_000 });
const film = new SyntheticTitle({ duration: 600 });

async function setUp({ memory = 64 << 20, sliceSize = 8 << 20, ...options } = {}, files = { clip, film }) {
  const origin = await startOrigin(files);
  const cache = new Cache({
    origin: createOrigin({ origin: origin.url }),
    memory,
    sliceSize,
    protection: 10,
    heat: "audience",
  });
  const destinations = [{ network: "127.0.0.0/8" }, { network: "::1" }];
  const playout = new Playout({ cache, readAhead: 4, burstMs: 12, destinations, ...options });
  onTestFinished(async () => {
    await playout.close();
    await cache.close();
    await origin.close();
  });
  return { playout, cache };
}

async function listen(options = {}) {
  const receiver = await startReceiver(options);
  onTestFinished(receiver.close);
  return receiver;
}

describe("a title arrives byte for byte, 7 packets to a datagram", () => {
  test.each([
    ["by default", {}, {}],
    ["without GSO", { gso: false }, {}],
    ["as single datagrams", { burstMs: 0 }, {}],
    ["over IPv6", {}, { host: "::1" }],
    ["over RTP", {}, { protocol: "rtp" }],
  ])("%s", async (_name, options, where) => {
    const { playout } = await setUp({ sliceSize: 32 << 10, ...options });
    const receiver = await listen(where);
    const session = await playout.play({ title: "clip", destination: receiver.destination });
    expect(await session.finished).toMatchObject({ endReason: "finished", sentBytes: clip.length });
    expect((await receiver.received(clip.length)).equals(clip)).toBe(true);
    expect(new Set(receiver.datagrams.slice(0, -1).map(({ payload }) => payload.length))).toEqual(new Set([1316]));
    const { sentMessages, sentDatagrams } = playout.stats();
    if (options.gso === false) expect(sentMessages).toBe(sentDatagrams);
  });
});

test("RTP counts datagrams, and stamps each with the time of its first byte", async () => {
  const { playout } = await setUp();
  const receiver = await listen({ protocol: "rtp" });
  await playout.play({ title: "clip", destination: receiver.destination });
  await receiver.received(clip.length);
  const [first, ...rest] = receiver.datagrams.map(({ rtp }) => rtp);
  rest.forEach((header, n) => {
    expect(header).toMatchObject({ payloadType: 33, marker: false, ssrc: first.ssrc, seq: first.seq + n + 1 });
    expect((header.timestamp - first.timestamp) / 90_000).toBeCloseTo(((n + 1) * 1316 * 8) / 1_200_000, 3);
  });
});

test("pkt_size makes datagrams smaller", async () => {
  const { playout } = await setUp();
  const receiver = await listen();
  await playout.play({ title: "clip", destination: `${receiver.destination}?pkt_size=752` });
  expect((await receiver.received(clip.length)).equals(clip)).toBe(true);
  expect(receiver.datagrams[0].payload.length).toBe(752);
});

test("with MSG_ZEROCOPY forced on, titles many times the memory arrive unchanged while the cache evicts", async () => {
  const titles = Object.fromEntries([1, 2, 3].map((seed) => [seed, synthetic({ seed, duration: 4, bitrate: 2e6 })]));
  const { playout, cache } = await setUp(
    { zeroCopy: true, memory: 1 << 20, sliceSize: 16 << 10, readAhead: 1 },
    titles,
  );
  const playing = Object.entries(titles).map(async ([title, bytes]) => {
    const receiver = await listen();
    const session = await playout.play({ title, destination: receiver.destination }, { splicing: "exact" });
    expect((await receiver.received(bytes.length)).equals(bytes)).toBe(true);
    await session.finished;
  });
  await Promise.all(playing);
  expect(playout.stats().zeroCopyMessages).toBeGreaterThan(100);
  expect(cache.stats()).toMatchObject({ pinnedBytes: 0, evictions: expect.toSatisfy((count) => count > 50) });
});

test("a closed port is reported on its own session, and the stream beside it loses nothing", async () => {
  const { playout } = await setUp({ threads: 1 });
  const [receiver, closed] = [await listen(), await startReceiver()];
  await closed.close();
  const dead = await playout.play({ title: "film", destination: closed.destination });
  const live = await playout.play({ title: "clip", destination: receiver.destination });
  expect((await receiver.received(clip.length)).equals(clip)).toBe(true);
  await expect
    .poll(() => dead.toJSON().trouble, { timeout: 20_000 })
    .toMatchObject({ at: "network", detail: expect.stringMatching(/ECONNREFUSED/) });
  expect(live.toJSON().trouble?.at).not.toBe("network");
});

describe("admission", () => {
  const held = (playout, destination, request = {}) =>
    playout.play({ title: "film", destination, ...request }, { begin: "held" });

  async function admitted(playout, request = {}) {
    for (let count = 0; ; count++) {
      const error = await held(playout, `udp://127.0.0.1:${1000 + count}`, request).then(
        () => undefined,
        (refusal) => refusal,
      );
      if (error) return { count, message: error.message };
    }
  }

  test("refuses the stream that memory cannot hold, and admits it once another has stopped", async () => {
    const { playout } = await setUp({ memory: 16 << 20 });
    expect(await admitted(playout)).toEqual({ count: 6, message: expect.stringMatching(/no-capacity.*"memory"/) });
    await playout.list()[0].stop();
    expect((await held(playout, "udp://127.0.0.1:1000")).state).toBe("paused");
    expect(playout.stats()).toMatchObject({ refusals: 1, bookedBitrate: expect.closeTo(6 * 3_750_000, -3) });
  });

  test("applies every matching cap in wire bits, and the longest prefix's defaults", async () => {
    const destinations = [
      { network: "127.0.0.0/8", maxBitrate: 20e6 },
      { network: "127.0.0.1/32", padTo: 5e6 },
    ];
    const { playout } = await setUp({ destinations });
    expect(await admitted(playout)).toEqual({
      count: 3,
      message: expect.stringMatching(/no-capacity.*127\.0\.0\.0\/8/),
    });
    expect((await held(playout, "udp://127.0.0.2:1000")).bitrate).toBeCloseTo(3_750_000, -2);
  });

  test("refuses the stream that the pacers cannot carry", async () => {
    const { playout } = await setUp({ threads: 1, burstMs: 0, readAhead: 0.5, memory: 256 << 20 });
    expect(await admitted(playout, { padTo: "400M" })).toEqual({
      count: 7,
      message: expect.stringMatching(/no-capacity.*pacer/),
    });
  });

  test("spreads streams evenly over the threads that were asked for", async () => {
    const { playout } = await setUp({ threads: 3 });
    for (let n = 0; n < 9; n++) await held(playout, `udp://127.0.0.1:${1000 + n}`);
    expect(playout.stats().pacers.map(({ streams }) => streams)).toEqual([3, 3, 3]);
  });

  test.skipIf(availableParallelism() < 2)("moves a lone stream to a pacer that has room, unnoticed", async () => {
    const { playout } = await setUp({ burstMs: 0, readAhead: 1, memory: 512 << 20 });
    const streams = () =>
      playout
        .stats()
        .pacers.map((pacer) => pacer.streams)
        .slice(0, 2);
    const receiver = await listen();
    await playout.play({ title: "film", destination: receiver.destination });
    await receiver.received(1);
    const crowd = [];
    while (streams()[1] === 0)
      crowd.push(await held(playout, `udp://127.0.0.1:${1000 + crowd.length}`, { padTo: "400M" }));
    expect(streams()).toEqual([crowd.length, 1]);
    await Promise.all(crowd.slice(0, -1).map((session) => session.stop()));
    await vi.waitFor(() => expect(streams()).toEqual([0, 2]), 10_000);
    const bytes = await receiver.received(receiver.length + 100_000);
    expect(bytes.equals(film.read(0, bytes.length))).toBe(true);
    expect(new Set(receiver.datagrams.map(({ fromPort }) => fromPort)).size).toBe(1);
  });

  test("gives a destination to one of two that ask at once, however it is spelt", async () => {
    const { playout } = await setUp();
    const results = await Promise.allSettled(
      ["udp://localhost:1000", "rtp://[::ffff:127.0.0.1]:1000"].map((to) => held(playout, to)),
    );
    expect(results.map((result) => result.reason?.code)).toEqual([undefined, "destination-in-use"]);
  });

  test("starts one session for an id, and refuses the id for another request", async () => {
    const { playout } = await setUp();
    const [first, again] = await Promise.all([1, 2].map(() => held(playout, "udp://127.0.0.1:1000", { id: "a" })));
    expect(again).toBe(first);
    await expect(held(playout, "udp://127.0.0.1:1001", { id: "a" })).rejects.toMatchObject({
      code: "session-conflict",
    });
  });

  test("names a source address that the machine does not have", async () => {
    const { playout, cache } = await setUp();
    await expect(held(playout, "udp://127.0.0.1:1000?localaddr=192.0.2.1")).rejects.toThrow(
      /destination-unusable.*192\.0\.2\.1/,
    );
    expect(cache.stats().reservedBytes).toBe(0);
  });
});

test.each([
  ["6.8.0-45-generic", true],
  ["7.0.0", false],
  ["7.1.4-arch1", false],
  ["7.1.5", true],
  ["7.1.40", true],
])("GSO is on by default on Linux %s: %s", (release, isOn) => {
  expect(kernelSegmentsSoundly(release)).toBe(isOn);
});
