import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { payloadPacket } from "../../../../adapters/mpegts/packet.ts";
import { Input } from "../../../../plugin/titles/live/sources/input.ts";
import { RtpOrder } from "../../../../plugin/titles/live/sources/rtp-order.ts";
import { serving } from "../../../support/clients/http.ts";
import { onFreePorts, sendWithFec } from "../../../support/media/fec.ts";
import { errorsIn } from "../../../support/media/soundness.ts";
import { broadcast, pacer } from "../../../support/playout/channel.ts";
import { type Deck, startDeck } from "../../../support/playout/deck.ts";
import { closing, PATIENT, stage } from "../../../support/stage.ts";
import { framesIn, synthetic } from "../../../support/synthetic.ts";

const SOURCE = synthetic({ duration: 40, bitrate: 300_000 });
const OTHER_PIDS = synthetic({
  duration: 40,
  bitrate: 300_000,
  seed: 2,
  videoPid: 0x200,
  audioPid: 0x201,
  pmtPid: 0x50,
  firstPcr: 5e11,
});
const SHORT = SOURCE.subarray(0, 1316 * 100);

function sender() {
  const socket = createSocket("udp4");
  onTestFinished(() => void socket.close());
  return (bytes: Buffer, port: number) => new Promise((sent) => socket.send(bytes, port, "127.0.0.1", sent));
}

const cut = (bytes: Buffer, size: number) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));

function rtp(payload: Buffer, sequence: number, ssrc = 7) {
  const header = Buffer.from([0x80, 33, (sequence >> 8) & 255, sequence & 255, 0, 0, 0, 0, 0, 0, 0, ssrc]);
  return Buffer.concat([header, payload]);
}

/** All that a channel holds. */
function heldBy({ window: { ring } }) {
  return Buffer.concat(Array.from({ length: ring.length }, (_, n) => ring.viewAt(ring.from + n * ring.blockBytes)));
}

function listening(deck: Deck, sourceAt: (port: number) => string | string[]) {
  const [port] = onFreePorts((port) => deck.channels.put("one", { source: sourceAt(port) }));
  return { port, channel: deck.channels.get("one") };
}

test.each([1316, 1472, 940])("UDP in datagrams of %i bytes is kept byte for byte", async (size) => {
  const { port, channel } = listening(await startDeck({}), (port) => `udp://127.0.0.1:${port}`);
  const send = sender();
  for (const datagram of cut(SHORT, size)) await send(datagram, port);
  await expect.poll(() => channel.toJSON().receivedBytes, PATIENT).toBe(SHORT.length);
  expect(heldBy(channel).equals(SHORT)).toBe(true);
});

test("RTP that is reordered and repeated across the wrap is put in order, and a loss is counted", async () => {
  const deck = await startDeck({});
  const { port, channel } = listening(deck, (port) => `rtp://127.0.0.1:${port}`);
  const payloads = cut(SHORT, 1316);
  const order = payloads.map((_, n) => n);
  for (let n = 3; n < 90; n += 7) [order[n], order[n + 3]] = [order[n + 3], order[n]];
  const send = sender();
  for (const n of order.flatMap((n) => (n === 95 ? [] : n % 10 === 0 ? [n, n] : n)))
    await send(rtp(payloads[n], 65500 + n), port);
  await expect.poll(() => channel.toJSON().receivedBytes, PATIENT).toBe(95 * 1316);
  await expect.poll(() => deck.run(0.1).then(() => channel.toJSON().receivedBytes), PATIENT).toBe(99 * 1316);
  expect(heldBy(channel).equals(Buffer.concat(payloads.toSpliced(95, 1)))).toBe(true);
  expect(channel.toJSON()).toMatchObject({ lostDatagrams: 1, trouble: { at: "source" } });
});

test.each([
  ["far off", 30_000, 7],
  ["a little behind", 400, 7],
  ["with another SSRC", 501, 8],
])("an RTP sender that starts again %s is followed", (_, sequence, ssrc) => {
  const input = new Input();
  const seen = { packets: 0, interruptions: 0 };
  input.sink = { write: () => seen.packets++, interrupt: () => seen.interruptions++ };
  const order = new RtpOrder(input);
  const later = cut(SHORT.subarray(0, 20 * 188), 188).map((one, n) => rtp(one, sequence + n, ssrc));
  [rtp(SHORT.subarray(0, 188), 500), ...later].forEach((datagram, n) => {
    order.tick(n / 10);
    order.addMedia(datagram, 0, datagram.length);
  });
  expect(seen.interruptions).toBe(1);
  expect(seen.packets).toBeGreaterThanOrEqual(18);
  expect(input.counts.lostDatagrams).toBe(0);
});

test("FEC repairs single losses and a burst", async () => {
  const title = synthetic({ duration: 0.9, bitrate: 1_200_000 });
  const all = await sendWithFec(title, "5x4");
  const media = all.filter(({ flow }) => flow === 0);
  const lost = new Set([2, 33, 61, 62, 63, 64, 65].map((n) => media[n]));
  const { port, channel } = listening(await startDeck({}), (port) => `rtp://127.0.0.1:${port}?fec=5x4`);
  const send = sender();
  for (const datagram of all) if (!lost.has(datagram)) await send(datagram.bytes, port + 2 * datagram.flow);
  await expect.poll(() => channel.toJSON().receivedBytes, PATIENT).toBeGreaterThanOrEqual(title.length);
  expect(heldBy(channel).subarray(0, title.length).equals(title)).toBe(true);
  expect(channel.toJSON()).toMatchObject({ lostDatagrams: 0, repairedDatagrams: 7 });
});

test("a list fails over to a source with other PIDs and back, and its viewer's stream is unbroken", async () => {
  const deck = await startDeck({});
  const { port, channel } = listening(deck, (port) => [`udp://127.0.0.1:${port}`, `udp://127.0.0.1:${port + 1}`]);
  // Channels share a source's socket, so these two tell when each has come.
  for (const n of [0, 1]) deck.channels.put(`${n}`, { source: `udp://127.0.0.1:${port + n}` });
  const due = [pacer(SOURCE), pacer(OTHER_PIDS)];
  const sent = [0, 0];
  const received = () => {
    deck.channels.tick();
    return [0, 1].map((n) => deck.channels.get(`${n}`).window.ring.to);
  };
  const send = sender();
  let seconds = 0;
  async function run(until: number, sending: number[]) {
    for (; seconds < until; seconds += 0.25) {
      const parts = due.map((next) => next(seconds));
      for (const n of sending) {
        await send(parts[n], port + n);
        sent[n] += parts[n].length;
      }
      await expect.poll(received, { ...PATIENT, interval: 5 }).toEqual(sent);
      await deck.run(0.25, 0.125);
    }
  }
  await run(3, [0, 1]);
  const viewer = await deck.play({ title: "live/one" });
  await run(9, [1]);
  expect(channel.toJSON()).toMatchObject({ failovers: 1, activeSource: `udp://127.0.0.1:${port + 1}` });
  await run(19, [0, 1]);
  expect(channel.toJSON()).toMatchObject({ failovers: 2, activeSource: `udp://127.0.0.1:${port}` });
  const pictures = framesIn(viewer.bytes()).filter(({ kind }) => kind !== "A");
  const changes = pictures.filter(({ seed }, n) => seed !== pictures[n - 1]?.seed);
  expect(changes.map(({ seed, kind, pid }) => [seed, kind, pid])).toEqual([1, 2, 1].map((seed) => [seed, "I", 0x100]));
  expect(errorsIn(viewer.bytes())).toEqual({});
  expect(channel.toJSON().sourceFaults).toEqual({ continuityErrors: 0, transportErrors: 0, syncLosses: 0 });
});

test.each([0, 3])(
  "an encoder that restarts with other PIDs after %i s leaves its viewer's as they were",
  async (rest) => {
    const deck = await startDeck({});
    const air = broadcast(deck, "one", SOURCE);
    await deck.run(3);
    const viewer = await deck.play({ title: "live/one" });
    await deck.run(3);
    air.isOn = false;
    await deck.run(rest);
    const [again, since] = [pacer(OTHER_PIDS), air.seconds()];
    deck.onStep.push(() => air.feed.write(again(air.seconds() - since)));
    await deck.run(8);
    const pictures = framesIn(viewer.bytes()).filter(({ kind }) => kind !== "A");
    expect([...new Set(pictures.map(({ seed, pid }) => `${seed} on ${pid}`))]).toEqual(["1 on 256", "2 on 256"]);
    expect(errorsIn(viewer.bytes())).toEqual({});
  },
);

test("a break that takes a moment is not taken for drift", async () => {
  const deck = await startDeck({});
  const air = broadcast(deck, "one", SOURCE);
  await deck.run(14);
  air.isOn = false;
  air.feed.interrupt();
  await deck.run(0.2);
  air.isOn = true;
  await deck.run(24);
  expect(Math.abs(air.channel.toJSON().clockDriftPpm)).toBeLessThan(30);
});

test("junk is trouble, and a viewer is told why there is nothing to play", async () => {
  const deck = await startDeck({});
  const { feed, channel } = broadcast(deck, "one", Buffer.alloc(0));
  deck.onStep.push(() => feed.write(Buffer.alloc(5000, "junk")));
  const refusal = expect(deck.play({ title: "live/one" })).rejects.toThrow(/nothing to play.*no transport stream/);
  await deck.run(12, 0.5);
  await refusal;
  expect(channel.trouble.at).toBe("source");
});

test("an HTTP source gets its credentials, and they are shown nowhere", async () => {
  const asked = [];
  const url = await serving((request, response) => {
    asked.push([request.url, request.headers.authorization]);
    if (request.url.startsWith("/one")) response.writeHead(302, { location: "/two" }).end();
    else response.writeHead(403).end();
  });
  const { api, logs } = await stage();
  const source = `${url.replace("//", "//user:s3cret@")}/one.ts?key=s3cret`;
  expect((await api("PUT", "channels/one", { source })).status).toBe(201);
  await expect
    .poll(async () => (await api("GET", "channels/one")).body.trouble?.detail, PATIENT)
    .toMatch(/answers 403/);
  const basic = `Basic ${btoa("user:s3cret")}`;
  expect(asked.slice(0, 2)).toEqual([
    ["/one.ts?key=s3cret", basic],
    ["/two", basic],
  ]);
  const wrong = [
    "ftp://user:s3cret@host/",
    "udp://user:s3cret@127.0.0.1:5000",
    "udp://127.0.0.1:5000?key=s3cret",
    "http://u:s3cret@:x",
  ];
  const refusals = await Promise.all(wrong.map((source) => api("PUT", "channels/two", { source })));
  expect(refusals.map(({ status }) => status)).toEqual([400, 400, 400, 400]);
  const shown = await Promise.all(["channels", "stats", "metrics"].map((path) => api("GET", path)));
  expect(JSON.stringify([shown, refusals, logs])).not.toContain("s3cret");
});

test("a second edge's copy is byte for byte the first's, though its connection breaks inside packets", async () => {
  const first = await stage();
  const feed = first.edge.channels.publish("one", { window: 600 });
  feed.write(SHORT);
  const budgets = [10_001, 777, 33_333];
  const proxy = createServer((client) => {
    const server = connect(Number(new URL(first.url).port), "127.0.0.1");
    let left = budgets.shift() ?? Infinity;
    client
      .on("error", () => {})
      .on("close", () => server.destroy())
      .pipe(server);
    server
      .on("error", () => {})
      .on("data", (bytes) => {
        if (left > 0) client.write(bytes.subarray(0, Math.min(left, bytes.length)));
        left -= bytes.length;
        if (left <= 0) client.end();
      });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  await closing(proxy);
  const source = `http://127.0.0.1:${proxy.address().port}/live/one.ts?start=-600`;
  const second = await stage({ channels: { copy: { source, window: 600 } } });
  const copy = second.edge.channels.get("copy");
  await expect.poll(() => copy.window.ring.to, PATIENT).toBeGreaterThan(0);
  feed.write(SOURCE.subarray(SHORT.length));
  const expected = SOURCE.subarray(framesIn(SOURCE).find(({ kind }) => kind === "I").at);
  await expect.poll(() => copy.window.ring.to, PATIENT).toBe(expected.length);
  expect(heldBy(copy).equals(expected)).toBe(true);
  expect(budgets).toEqual([]);
  expect(copy.toJSON().sourceFaults).toEqual({ continuityErrors: 0, transportErrors: 0, syncLosses: 0 });
});

test.each([
  [0x1fff, /silent/],
  [0x11, /clock has stopped/],
])("a source that goes on with nothing but PID %i is trouble", async (pid, words) => {
  const deck = await startDeck({});
  const air = broadcast(deck, "one", SOURCE);
  await deck.run(3, 0.1);
  air.isOn = false;
  deck.onStep.push(() => air.feed.write(payloadPacket(pid, Buffer.alloc(184), false)));
  await deck.run(4, 0.1);
  expect(air.channel.trouble).toMatchObject({ at: "source", detail: expect.stringMatching(words) });
});
