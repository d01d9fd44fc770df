import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isCapture } from "../../../adapters/pcap/capture.ts";
import { chooseFlow, listFlows, readFlow } from "../../../adapters/pcap/flows.ts";
import { openCapturedTitle } from "../../../adapters/pcap/title.ts";
import { captureOf, datagramsOf, overIp } from "../../support/media/faults.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { synthetic } from "../../support/synthetic.ts";

const stream = synthetic({ duration: 7 });
const few = datagramsOf(stream, "udp").slice(0, 20);
const saved = (bytes) => join(scratchFolder({ capture: bytes }), "capture");

async function read(path, choice) {
  const all = [];
  for await (const { datagrams } of readFlow(path, await chooseFlow(path, choice))) {
    all.push(...datagrams.map(({ time, payload }) => ({ time, payload: payload.toString("hex") })));
  }
  return all;
}

const like = (sent) =>
  sent.map(({ time, payload }) => ({ time: expect.closeTo(1.7e9 + time, 5), payload: payload.toString("hex") }));

const FORMS = ["pcap", "pcapng"].flatMap((format) =>
  [false, true].flatMap((bigEndian) => [false, true].map((nanoseconds) => ({ format, bigEndian, nanoseconds }))),
);

test.each(FORMS)("a capture is read as %o", async (form) => {
  const path = saved(captureOf(overIp(few), form));
  expect(await isCapture(path)).toBe(true);
  expect(await read(path)).toEqual(like(few));
});

test.each([
  ["Ethernet", 1, `${"00".repeat(12)}0800`],
  ["Ethernet with two VLAN tags", 1, `${"00".repeat(12)}88a80001810000020800`],
  ["Linux any", 113, `${"00".repeat(14)}0800`],
  ["Linux any, version 2", 276, `0800${"00".repeat(18)}`],
  ["BSD loopback", 0, "02000000"],
])("datagrams are found in %s", async (_, link, header) => {
  const frames = overIp(few).map((one) => ({
    ...one,
    payload: Buffer.concat([Buffer.from(header, "hex"), one.payload]),
  }));
  expect(await read(saved(captureOf(frames, { link })))).toEqual(like(few));
});

test("joined pcapng files, each with its own byte order and clock, are one capture", async () => {
  const first = captureOf(overIp(few.slice(0, 9)), { format: "pcapng" });
  const second = captureOf(overIp(few.slice(9)), { format: "pcapng", bigEndian: true, nanoseconds: true });
  expect(await read(saved(Buffer.concat([first, second])))).toEqual(like(few));
});

test("a flow is chosen by port, host, both or its whole name, and other traffic is no flow", async () => {
  const noise = overIp([{ time: 0, payload: Buffer.from("GET / HTTP/1.1\r\n".repeat(30)) }], 53);
  const path = saved(captureOf([...noise, ...overIp(few), ...overIp(few.slice(5), 5002, 6)]));
  const [v4, v6] = ["192.0.2.1:4000>239.1.1.1:5000", "[2001:db8::1]:4000>[ff3e::1]:5002"];
  expect((await listFlows(path)).map(({ name }) => name)).toEqual([v4, v6]);
  for (const choice of ["5002", "FF3E::1", "udp://@[ff3e::1]:5002", v6]) {
    expect(await read(path, choice)).toEqual(like(few.slice(5)));
  }
  await expect(chooseFlow(path)).rejects.toThrow(`Choose one with --flow:\n  ${v4}  udp, 20 datagrams\n  ${v6}`);
  await expect(chooseFlow(path, "500")).rejects.toThrow('no stream in the capture fits "500"');
});

test.each(["rtp", "udp"])("a GSO message captured on its sender is split into its %s datagrams", async (protocol) => {
  const sent = datagramsOf(stream, protocol).slice(0, 4);
  const path = saved(captureOf(overIp([{ time: 0, payload: Buffer.concat(sent.map(({ payload }) => payload)) }])));
  expect(await read(path)).toEqual(like(sent.map((one) => ({ ...one, time: 0 }))));
  expect(await listFlows(path)).toMatchObject([{ datagrams: 4 }]);
});

test("a capture that ends within a record is read up to it", async () => {
  expect(await read(saved(captureOf(overIp(few)).subarray(0, -100)))).toEqual(like(few.slice(0, -1)));
});

test.each([
  [
    "a short snap length",
    captureOf(overIp(few).map((one) => ({ ...one, payload: one.payload.subarray(0, 96) }))),
    "-s 0",
  ],
  ["an unknown link", captureOf(overIp(few), { link: 127 }), "link type 127"],
  ["no stream", captureOf([]), "no MPEG-TS over UDP or RTP"],
  ["a wild length", captureOf(overIp(few)).fill(0xff, 32, 36), "a record of 4294967311 bytes at byte 24"],
])("a capture with %s is refused, with the cause", async (_, bytes, cause) => {
  await expect(chooseFlow(saved(bytes))).rejects.toThrow(cause);
});

test("a damaged capture is read or refused, and never fails another way", async () => {
  const path = saved("");
  const small = overIp(few.slice(0, 3).map((one) => ({ ...one, payload: one.payload.subarray(0, 188) })));
  const edits = fc.array(fc.tuple(fc.nat(400), fc.nat(255)), { minLength: 1 });
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...FORMS), edits, async (form, changes) => {
      const bytes = captureOf(small, form);
      for (const [at, value] of changes) bytes[at] = value;
      writeFileSync(path, bytes);
      await read(path).catch((error) => expect(error.name).toBe("SlicecastError"));
    }),
    { numRuns: 300 },
  );
});

test.each(["udp", "rtp"])(
  "a flow of %s is served as a title, in any range, with its capture times",
  async (protocol) => {
    const sent = datagramsOf(stream, protocol).map((one, n) => ({ ...one, time: one.time + (n >= 1000 ? 2 : 0) }));
    const { origin, schedule } = await openCapturedTitle(saved(captureOf(overIp(sent))));
    const get = (headers) => origin(new Request("http://capture/any.ts", { headers }));
    expect(Buffer.from(await (await get()).arrayBuffer()).equals(stream)).toBe(true);
    for (const [from, to] of [
      [0, 1],
      [1_000_000, 2_500_001],
      [stream.length - 5, stream.length],
    ]) {
      const response = await get({ range: `bytes=${from}-${to - 1}` });
      expect(response.headers.get("content-range")).toBe(`bytes ${from}-${to - 1}/${stream.length}`);
      expect(Buffer.from(await response.arrayBuffer()).equals(stream.subarray(from, to))).toBe(true);
    }
    expect((await get({ range: `bytes=${stream.length}-` })).status).toBe(416);
    expect(schedule.packets).toEqual([...sent.map((_, n) => n * 7), stream.length / 188]);
    expect(schedule.seconds.slice(0, -1)).toEqual(sent.map(({ time }) => expect.closeTo(time, 5)));
  },
);
