import { createSocket } from "node:dgram";
import { promisify } from "node:util";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseDestination } from "../../../adapters/destination.ts";
import { loadAddon } from "../../../addon/addon.ts";
import { Listener } from "../../../plugin/analysis/listener.ts";
import { verify, watchStreams } from "../../../plugin/analysis/live.ts";
import { datagramsOf } from "../../support/media/faults.ts";
import { synthetic } from "../../support/synthetic.ts";

const LOOPBACK = { host: "127.0.0.1", port: 0 };
/** Few enough datagrams for the smallest default socket buffer, so that no load on the machine drops any. */
const stream = synthetic({ duration: 1.92, bitrate: 500_000 });

function sender(type = "udp4") {
  const socket = createSocket(type);
  onTestFinished(() => void socket.close());
  return promisify(socket.send).bind(socket);
}

test("loss on a real socket is counted exactly, for each stream by itself", async () => {
  const send = sender();
  const watch = watchStreams([LOOPBACK, LOOPBACK, LOOPBACK]);
  for (const [n, { payload }] of datagramsOf(stream, "rtp").entries()) {
    await send(payload, watch.ports[0], "127.0.0.1");
    if (![20, 21, 50].includes(n)) await send(payload, watch.ports[1], "127.0.0.1");
  }
  expect(await watch.finish(Infinity)).toMatchObject([
    { bytes: stream.length, faults: [], delivery: { rtp: { lost: 0 }, analyserDrops: 0 } },
    { delivery: { rtp: { lost: 3 }, lostPackets: 21, analyserDrops: 0 } },
    { packets: 0, delivery: { datagrams: 0, jitterMs: null } },
  ]);
});

test.each([
  ["udp4", "127.0.0.1", /^127\.0\.0\.1:\d+$/],
  ["udp6", "::1", /^\[::1\]:\d+$/],
])("over %s, a second sender is told from the first by its address", async (type, host, name) => {
  const [first, second] = [sender(type), sender(type)];
  const watch = watchStreams([{ host, port: 0 }]);
  const sent = datagramsOf(stream, "udp");
  for (const [n, { payload }] of sent.entries()) {
    await first(payload, watch.ports[0], host);
    if (n < 10) await second(sent[n + 30].payload, watch.ports[0], host);
  }
  const [{ bytes, delivery }] = await watch.finish(Infinity);
  expect(delivery.otherSenders).toEqual({ names: [expect.stringMatching(name)], datagrams: 10 });
  expect([bytes, delivery.lostPackets]).toEqual([stream.length, 0]);
});

test("the silence after the last datagram counts, and burstiness is judged for the port's speed", async () => {
  const send = sender();
  const watch = watchStreams([LOOPBACK], { portSpeed: 1e3 });
  for (const { payload } of datagramsOf(stream, "udp")) await send(payload, watch.ports[0], "127.0.0.1");
  await new Promise((resolve) => setTimeout(resolve, 700));
  const [{ errors, delivery }] = await watch.finish();
  expect(errors["1.3"]).toBeGreaterThan(0);
  expect(delivery.portQueue.worstQueueBytes / stream.length).toBeCloseTo(1, 1);
});

test("times are the kernel's, however late JavaScript looks", async () => {
  const send = sender();
  const times = [];
  const listener = new Listener([LOOPBACK], (_socket, _payload, time) => times.push(time));
  // The kernel turns stamping on in the background, so the very first datagram may be stamped only as it is read.
  await send("x", listener.ports[0], "127.0.0.1");
  await vi.waitUntil(() => times.pop() !== undefined, { timeout: 30_000 });
  const bounds = [];
  for (let n = 0; n < 2; n++) {
    const before = performance.now();
    await send("x", listener.ports[0], "127.0.0.1");
    bounds.push({ before, after: performance.now() });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 40 - 30 * n);
  }
  await listener.close();
  const gap = (times[1] - times[0]) * 1000;
  expect(gap).toBeGreaterThan(bounds[1].before - bounds[0].after - 1);
  expect(gap).toBeLessThan(bounds[1].after - bounds[0].before + 1);
});

test("datagrams that find no room are counted, and the rest are whole", async () => {
  vi.useFakeTimers({ toFake: ["setInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const send = sender();
  const sizes = [];
  const listener = new Listener([LOOPBACK], (_socket, payload) => sizes.push(payload.length), 70_000);
  for (let n = 0; n < 10; n++) await send(Buffer.alloc(20_000), listener.ports[0], "127.0.0.1");
  expect(await listener.close()).toEqual([7]);
  expect(sizes).toEqual([20_000, 20_000, 20_000]);
});

test("a port in use is refused by name, and is free again once closed", async () => {
  const first = watchStreams([LOOPBACK]);
  const address = { ...LOOPBACK, port: first.ports[0] };
  expect(() => watchStreams([address])).toThrow(`port ${address.port}: Address already in use`);
  await first.finish();
  await watchStreams([address]).finish();
});

test("verify reports on what was sent to it, and passes on the sender's failure", async () => {
  const send = sender();
  const analysis = await verify("a title", async (destination) => {
    const { protocol, port, host } = parseDestination(destination);
    for (const { payload } of datagramsOf(stream, protocol)) await send(payload, port, host);
  });
  expect(analysis).toMatchObject({ source: "a title", bytes: stream.length, faults: [] });
  await expect(verify("a title", () => Promise.reject(new Error("no clock")))).rejects.toThrow("no clock");
});

test("no argument crashes the native receiver", () => {
  const { Receiver } = loadAddon();
  const sound = { ...LOOPBACK, localaddr: "", sources: [] };
  const receiver = new Receiver([sound], 1 << 17);
  const junk = fc.anything({ withTypedArray: true, withSparseArray: true, withBigInt: true });
  fc.assert(
    fc.property(junk, fc.constantFrom(...Object.keys(sound)), (value, field) => {
      const attempts = [
        () => new Receiver(value, value).close(),
        () => new Receiver([{ ...sound, [field]: field === "host" ? [value] : value }], 1).close(),
        () => Receiver.prototype.drain.call(value, value),
      ];
      for (const attempt of attempts) expect(attempt).toThrow();
      if (value instanceof Uint8Array) expect(receiver.drain(value)).toBe(0);
      else expect(() => receiver.drain(value)).toThrow();
    }),
  );
  receiver.close();
  receiver.close();
  expect(() => receiver.drain(Buffer.alloc(8))).toThrow("closed");
});
