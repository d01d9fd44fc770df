import { spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { FecDecoder, parseFec } from "../../../adapters/fec.ts";
import { watchStreams } from "../../../plugin/analysis/live.ts";
import { listenWithFec, onFreePorts } from "../../support/media/fec.ts";
import { FIXTURES } from "../../support/synthetic.ts";

const host = "127.0.0.1";

test("ffmpeg's FEC gives back lost datagrams exactly, and a live analysis counts them", async () => {
  const { port, close } = listenWithFec();
  const output = ["-c", "copy", "-f", "rtp_mpegts", "-fec", "prompeg=l=5:d=4", `rtp://${host}:${port}`];
  await once(
    spawn("ffmpeg", ["-readrate", "8", "-i", `${FIXTURES}mpeg2-cbr.m2t`, ...output], { stdio: "ignore" }),
    "exit",
  );
  const sent = await close();
  const media = sent.filter(({ flow }) => flow === 0);
  const [repairable, square] = [
    [23, 24, 25, 26, 27, 50],
    [60, 61, 65, 66],
  ].map((list) => list.map((n) => media[n]));
  const kept = sent.filter((one) => ![...repairable, ...square].includes(one));

  const repaired = [];
  const decoder = new FecDecoder((datagram) => repaired.push(datagram));
  for (const { flow, bytes } of kept) flow === 0 ? decoder.addMedia(bytes) : decoder.addParity(parseFec(bytes));
  expect(repaired.sort(Buffer.compare)).toEqual(repairable.map(({ bytes }) => bytes).sort(Buffer.compare));

  const [watched, watch] = onFreePorts((port) => watchStreams([{ host, port }], { fec: true }));
  const socket = createSocket("udp4");
  onTestFinished(() => void socket.close());
  for (const { flow, bytes } of kept) await promisify(socket.send).call(socket, bytes, watched + 2 * flow, host);
  const [{ delivery }] = await watch.finish(Infinity);
  expect(delivery.fec).toMatchObject({ columns: 5, rows: 4, repaired: 6, unrepaired: 4 });
});
