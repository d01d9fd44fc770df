import { expect, test } from "vitest";
import { PortQueue } from "../../../plugin/analysis/network/port-queue.ts";

const FRAME = 1316 + 42;

/** Two seconds of 100 streams, each with a datagram every 4 ms, handed over a socket at a time. */
function queueOf(phaseOf, hostOf = (_stream) => 0, portSpeed = 1e9) {
  const queue = new PortQueue(portSpeed);
  for (let batch = 0; batch < 100; batch++)
    for (let stream = 0; stream < 100; stream++)
      for (let n = 0; n < 5; n++) queue.add((batch * 5 + n + phaseOf(stream)) * 0.004, 1316, hostOf(stream));
  return queue.finish();
}
const together = () => 0;

test("evenly spread datagrams meet no queue, in whatever order their sockets are read", () => {
  expect(queueOf((stream) => stream / 100)).toEqual({ portSpeed: 1e9, queueBytes: 0, worstQueueBytes: 0 });
});

test("of a burst at 10 Gb/s, nine tenths wait at a 1 Gb/s port, and half at a 5 Gb/s one", () => {
  const { queueBytes, worstQueueBytes } = queueOf(together);
  expect(worstQueueBytes / FRAME).toBeCloseTo(99 * 0.9, 0);
  expect(queueBytes / FRAME).toBeCloseTo(94 * 0.9, 0);
  expect(queueOf(together, undefined, 5e9).worstQueueBytes / FRAME).toBeCloseTo(99 * 0.5, 0);
});

test("hosts share the link and not a port, so interleaving them shortens the queue", () => {
  expect(queueOf(together, (stream) => Math.floor(stream / 10)).worstQueueBytes / FRAME).toBeCloseTo(9 * 0.9, 0);
  expect(queueOf(together, (stream) => stream % 10).worstQueueBytes).toBe(0);
});

test("with no datagram there is no figure", () => {
  expect(new PortQueue().finish()).toBeNull();
});
