import { expect, onTestFinished, test } from "vitest";
import { parseDestination } from "../../../../adapters/destination.ts";
import { FecDecoder, parseFec } from "../../../../adapters/fec.ts";
import { startEdge } from "../../../support/edge.ts";
import { sendWithFec } from "../../../support/media/fec.ts";
import { startOrigin } from "../../../support/servers/origin.ts";
import { synthetic } from "../../../support/synthetic.ts";

const title = synthetic({ duration: 0.4, bitrate: 20e6 });

test.concurrent.each([
  ["4x4", { minBurstMs: 12 }],
  ["20x5", { minBurstMs: 100, burstMs: 100 }],
  ["5x20", {}],
  ["10x10", { minBurstMs: 12, gso: false }],
  ["7x5", { minBurstMs: 12, destinations: [{ network: "127.0.0.0/8", maxBitrate: "30M" }] }],
])("with %s and %j, every row and column has parity that gives back its datagrams", async (matrix, options) => {
  const [columns, rows] = matrix.split("x").map(Number);
  const sent = await sendWithFec(title, matrix, options);
  const media = sent.filter(({ flow }) => flow === 0).map(({ bytes }) => bytes);
  expect(Buffer.concat(media.map((bytes) => bytes.subarray(12))).equals(title)).toBe(true);
  const parity = (of) => sent.filter(({ flow }) => flow === of).map(({ bytes }) => bytes);
  expect(parity(1)).toHaveLength(Math.floor(media.length / (columns * rows)) * columns);
  expect(parity(2)).toHaveLength(Math.floor(media.length / columns));

  const first = media[0].readUInt16BE(2);
  for (const packet of [...parity(1), ...parity(2)].map(parseFec)) {
    const [head, missing, ...rest] = Array.from(
      { length: packet.count },
      (_, n) => media[packet.base - first + n * packet.step],
    );
    const repaired = [];
    const decoder = new FecDecoder((datagram) => repaired.push(datagram));
    for (const datagram of [head, ...rest]) decoder.addMedia(datagram);
    decoder.addParity(packet);
    expect(repaired.map((datagram) => datagram.equals(missing))).toEqual([true]);
  }
});

test("admission counts the parity, and its ports", async () => {
  const origin = await startOrigin({ "a.ts": synthetic({ duration: 30 }) });
  const destinations = [{ network: "127.0.0.0/8", maxBitrate: "9M" }];
  const { edge, close } = await startEdge({ origin: origin.url, memory: "32MiB", destinations });
  onTestFinished(() => close().then(origin.close));
  const play = (to) => edge.play({ title: "a.ts", destination: `rtp://127.0.0.1:${to}` });
  const first = await play("1000?fec=10x10");
  await expect(play("1004")).rejects.toMatchObject({ code: "destination-in-use" });
  await expect(play("998?fec=10x10")).rejects.toMatchObject({ code: "destination-in-use" });
  await expect(play("1006?fec=10x10")).rejects.toMatchObject({ code: "no-capacity" });
  await play("1006");
  await first.stop();
  await play("1004");
});

test.each([
  ["udp://10.0.0.1:5000?fec=10x10", "needs rtp://"],
  ["rtp://10.0.0.1:5000?fec=3x10", "each from 4 to 20"],
  ["rtp://10.0.0.1:5000?fec=20x6", "100 at most"],
  ["rtp://10.0.0.1:5000?fec=prompeg", "COLUMNSxROWS"],
  ["rtp://10.0.0.1:65534?fec=4x4", "port from 1 to 65531"],
])("%s is refused", (text, why) => {
  expect(() => parseDestination(text)).toThrow(why);
});
