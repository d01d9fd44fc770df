import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { FecDecoder, parseFec } from "../../adapters/fec.ts";
import { Listener } from "../../plugin/analysis/listener.ts";
import { watchStreams } from "../../plugin/analysis/live.ts";
import { FIXTURES } from "../support/synthetic.ts";

const host = "127.0.0.1";

/** FEC needs three ports in step, which port 0 cannot give. */
function onFreePorts(open) {
  for (let tries = 1; ; tries++) {
    const port = 20_000 + 2 * Math.floor(Math.random() * 5000);
    try {
      return [port, open(port)];
    } catch (error) {
      if (tries === 20) throw error;
    }
  }
}

test("ffmpeg's FEC gives back lost datagrams exactly, and a live analysis counts them", async () => {
  const sent = [];
  const keep = (flow, payload, time) => sent.push({ flow, time, payload: Buffer.from(payload) });
  const [port, listener] = onFreePorts(
    (port) =>
      new Listener(
        [0, 2, 4].map((up) => ({ host, port: port + up })),
        keep,
      ),
  );
  const output = ["-c", "copy", "-f", "rtp_mpegts", "-fec", "prompeg=l=5:d=4", `rtp://${host}:${port}`];
  await once(
    spawn("ffmpeg", ["-readrate", "8", "-i", `${FIXTURES}mpeg2-cbr.m2t`, ...output], { stdio: "ignore" }),
    "exit",
  );
  await listener.close();
  const media = sent.filter(({ flow }) => flow === 0);
  const [repairable, square] = [
    [23, 24, 25, 26, 27, 50],
    [60, 61, 65, 66],
  ].map((list) => list.map((n) => media[n]));
  const kept = sent.filter((one) => ![...repairable, ...square].includes(one)).sort((a, b) => a.time - b.time);

  const repaired = [];
  const decoder = new FecDecoder((datagram) => repaired.push(datagram));
  for (const { flow, payload } of kept) flow === 0 ? decoder.addMedia(payload) : decoder.addParity(parseFec(payload));
  expect(repaired.sort(Buffer.compare)).toEqual(repairable.map(({ payload }) => payload).sort(Buffer.compare));

  const [watched, watch] = onFreePorts((port) => watchStreams([{ host, port }], { fec: true }));
  const socket = createSocket("udp4");
  onTestFinished(() => void socket.close());
  for (const { flow, payload } of kept) await promisify(socket.send).call(socket, payload, watched + 2 * flow, host);
  const [{ delivery }] = await watch.finish(Infinity);
  expect(delivery.fec).toMatchObject({ columns: 5, rows: 4, repaired: 6, unrepaired: 4 });
});
