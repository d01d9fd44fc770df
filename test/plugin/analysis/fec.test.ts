import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FecDecoder, parseFec } from "../../../adapters/fec.ts";
import { analyseFile } from "../../../plugin/analysis/inputs.ts";
import { summary } from "../../../plugin/analysis/output/summary.ts";
import { judge } from "../../../plugin/analysis/verdict.ts";
import { captureOf, cut, datagramsOf, overIp } from "../../support/media/faults.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { synthetic } from "../../support/synthetic.ts";

const [COLUMNS, ROWS] = [5, 4];
const stream = synthetic({ duration: 0.96 });
/** Ten matrices, across the wrap of the sequence numbers, and one datagram is short. */
const media = datagramsOf(stream, "rtp").slice(0, 200);
const varied = media.with(42, { ...media[42], payload: media[42].payload.subarray(0, 12 + 188) });

function parityOf(group, step) {
  const bytes = Buffer.alloc(28 + 1316);
  bytes.set([0x80, 96]);
  group[0].payload.copy(bytes, 12, 2, 4);
  bytes.set([0x80, 0, 0, 0, 0, 0, 0, 0, step === 1 ? 0x40 : 0, step, group.length], 16);
  for (const { payload } of group) {
    bytes.writeUInt16BE(bytes.readUInt16BE(14) ^ (payload.length - 12), 14);
    bytes[16] ^= payload[1];
    for (let at = 12; at < payload.length; at++) bytes[at + 16] ^= payload[at];
  }
  return { time: group.at(-1).time, payload: bytes };
}

const rowsOf = (sent) => sent.flatMap((_, n) => (n % COLUMNS ? [] : parityOf(sent.slice(n, n + COLUMNS), 1)));
const columnsOf = (sent) =>
  sent.flatMap((_, n) =>
    n % (COLUMNS * ROWS) >= COLUMNS
      ? []
      : parityOf(
          Array.from({ length: ROWS }, (_, row) => sent[n + row * COLUMNS]),
          COLUMNS,
        ),
  );
const inOrder = (...flows) => flows.flat().sort((a, b) => a.time - b.time);

test("any three losses are rebuilt byte for byte, whenever the parity comes", () => {
  fc.assert(
    fc.property(
      fc.uniqueArray(fc.integer({ min: 20, max: 59 }), { maxLength: 3 }),
      fc.integer({ min: -1, max: 1 }),
      (lost, shift) => {
        const repaired = [];
        const decoder = new FecDecoder((datagram) => repaired.push(datagram));
        const parity = [...rowsOf(varied), ...columnsOf(varied)].map((one) => ({
          ...one,
          time: one.time + shift / 10,
        }));
        for (const { payload } of inOrder(
          varied.filter((_, n) => !lost.includes(n)),
          parity,
        )) {
          const packet = parseFec(payload);
          if (packet) decoder.addParity(packet);
          else decoder.addMedia(payload);
        }
        expect(repaired.sort(Buffer.compare)).toEqual(lost.map((n) => varied[n].payload).sort(Buffer.compare));
      },
    ),
    { numRuns: 25, examples: [[[42, 43, 47], 0]] },
  );
});

async function captured(sent, columns, rows = []) {
  const frames = inOrder(overIp(sent, 5000), overIp(columns, 5002), overIp(rows, 5004));
  return analyseFile(join(scratchFolder({ capture: captureOf(frames) }), "capture"));
}
const without = (...lost) => media.filter((_, n) => !lost.includes(n));

test.each([
  ["a row's worth across the wrap", [133, 134, 135, 136, 137], true, 5],
  ["losses that rows and columns must take turns at", [20, 21, 26, 27, 32], true, 5],
  ["a square", [20, 21, 25, 26, 90], true, 1],
  ["two in a column, with no row parity", [20, 25, 91], false, 1],
])("a capture's FEC is found, and judged on %s", async (_, lost, hasRows, repaired) => {
  const report = await captured(without(...lost), columnsOf(media), hasRows ? rowsOf(media) : []);
  expect(report.delivery.fec).toMatchObject({
    columns: COLUMNS,
    rows: ROWS,
    repaired,
    unrepaired: lost.length - repaired,
  });
  expect(summary([judge(report)])).toContain(`would repair ${repaired} of ${lost.length} lost datagrams`);
});

test("a datagram that is only late is not repaired loss, and wrong parity repairs nothing", async () => {
  const late = media.with(22, { ...media[22], time: media[60].time });
  expect((await captured(late, columnsOf(media), rowsOf(media))).delivery.fec).toMatchObject({
    repaired: 0,
    unrepaired: 0,
  });
  const wrong = columnsOf(media).map((one) => ({ ...one, payload: one.payload.fill(1, 28) }));
  expect((await captured(without(22), wrong)).delivery.fec).toMatchObject({ repaired: 0, unrepaired: 1 });
});

test.each(
  [188, 204].flatMap((size) => [
    [size, 7 * size],
    [size, 1472],
  ]),
)("a capture of %i-byte packets in datagrams of %i bytes is read, and has no FEC", async (size, datagramBytes) => {
  const bytes = Buffer.concat(cut(stream).map((packet) => Buffer.concat([packet], size)));
  const report = await captured(
    cut(bytes, datagramBytes).map((payload, n) => ({ payload, time: n * 0.003 })),
    [],
  );
  expect(report).toMatchObject({ packetSize: size, packets: stream.length / 188, faults: [], delivery: { fec: null } });
});
