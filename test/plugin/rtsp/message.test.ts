import fc from "fast-check";
import { expect, test } from "vitest";
import {
  formatFrames,
  formatMessage,
  MAX_BODY_BYTES,
  MAX_HEAD_BYTES,
  MessageParser,
} from "../../../plugin/rtsp/protocol/message.ts";
import { parseRange, parseScale } from "../../../plugin/rtsp/protocol/range.ts";
import { Refusal } from "../../../plugin/rtsp/protocol/status.ts";
import { chooseTransport } from "../../../plugin/rtsp/protocol/transport.ts";

const SEEDED = { seed: 2326, numRuns: 1500 };

/** What the parser makes of the bytes when they are cut at these offsets. A refusal shows as its status. */
function parse(input, cuts = []) {
  const bytes = Buffer.from(input, "latin1");
  const parser = new MessageParser();
  const results = [];
  const offsets = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  try {
    for (let i = 1; i < offsets.length; i++)
      for (const message of parser.push(bytes.subarray(offsets[i - 1], offsets[i])))
        results.push(message === "frame" ? message : { ...message, headers: Object.fromEntries(message.headers) });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    results.push(error.status);
  }
  return results;
}

const PIPELINE =
  "OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n" +
  "$\x01\x00\x05\n\r\n$x" +
  "\r\nGET_PARAMETER rtsp://edge/a b.ts RTSP/1.0\ncSEQ:2\nX-Long: a\n\tb\nx-long: c\ncontent-LENGTH: 9\n\nposition\n" +
  "RTSP/1.0 200 OK\r\nCSeq: 1\r\n\r\n";

test("pipelined messages in any case, with bare line feeds, are read the same when split at any byte", () => {
  const expected = [
    { startLine: "OPTIONS * RTSP/1.0", headers: { cseq: "1" }, body: "" },
    "frame",
    {
      startLine: "GET_PARAMETER rtsp://edge/a b.ts RTSP/1.0",
      headers: { cseq: "2", "x-long": "a b, c", "content-length": "9" },
      body: "position\n",
    },
    { startLine: "RTSP/1.0 200 OK", headers: { cseq: "1" }, body: "" },
  ];
  const everyByte = [...Array(PIPELINE.length).keys()];
  for (const cut of everyByte) expect(parse(PIPELINE, [cut])).toEqual(expected);
  expect(parse(PIPELINE, everyByte)).toEqual(expected);
});

test.each([
  ["an endless line", "A".repeat(MAX_HEAD_BYTES + 1), 413],
  ["endless headers", `OPTIONS * RTSP/1.0\r\n${"A: b\r\n".repeat(MAX_HEAD_BYTES / 4)}`, 413],
  ["endless blank lines", "\n".repeat(MAX_HEAD_BYTES + 1), 413],
  ["an oversized body, before it comes", `SETUP * RTSP/1.0\nContent-Length: ${MAX_BODY_BYTES + 1}\n\n`, 413],
  ["a negative length", "SETUP * RTSP/1.0\nContent-Length: -1\n\n", 400],
  ["two lengths", "SETUP * RTSP/1.0\nContent-Length: 1\nContent-Length: 2\n\n", 400],
  ["HTTP, at its first line", "GET / HTTP/1.1\r\n", 400],
  ["a header without a colon", "OPTIONS * RTSP/1.0\nCSeq 1\n", 400],
  ["a carriage return that would start a header in the reply", "OPTIONS * RTSP/1.0\nCSeq: 1\rX: y\n", 400],
])("the parser refuses %s", (_, input, status) => {
  expect(parse(input)).toEqual([status]);
});

test("a head and a body of exactly the limits are read", () => {
  const head = `SETUP * RTSP/1.0\nContent-Length: ${MAX_BODY_BYTES}\nX: `.padEnd(MAX_HEAD_BYTES - 2, "x");
  const [message] = parse(`${head}\n\n${"b".repeat(MAX_BODY_BYTES)}`);
  expect(message.body).toHaveLength(MAX_BODY_BYTES);
});

test("whatever is written is read back, between frames and however it is cut", () => {
  const fields = fc.dictionary(fc.stringMatching(/^x-[a-z]{1,8}$/), fc.stringMatching(/^[!-~]{0,20}$/));
  const message = fc.record({ fields, body: fc.string({ unit: "grapheme" }), frame: fc.uint8Array() });
  fc.assert(
    fc.property(fc.array(message, { maxLength: 4 }), fc.array(fc.nat()), (messages, cuts) => {
      const bytes = messages.flatMap(({ fields, body, frame }) => [
        formatMessage("PLAY * RTSP/1.0", fields, body),
        formatFrames(1, [Buffer.from(frame)]),
      ]);
      expect(parse(Buffer.concat(bytes), cuts)).toMatchObject(
        messages.flatMap(({ fields, body }) => [{ headers: { ...fields }, body }, "frame"]),
      );
    }),
    { ...SEEDED, numRuns: 300 },
  );
});

/** The text with random stretches replaced by random bytes. */
const damaged = (text) =>
  fc
    .array(fc.tuple(fc.nat(text.length), fc.nat(6), fc.uint8Array({ maxLength: 4 })), { maxLength: 5 })
    .map((edits) =>
      edits.reduce(
        (result, [at, cut, bytes]) => result.slice(0, at) + String.fromCharCode(...bytes) + result.slice(at + cut),
        text,
      ),
    );

test("damaged input gives messages or a refusal, and the same ones however it is cut", () => {
  fc.assert(
    fc.property(damaged(PIPELINE), fc.array(fc.nat()), (input, cuts) => {
      const results = parse(input);
      expect(parse(input, cuts)).toEqual(results);
      for (const { headers = {} } of results) expect(Object.values(headers).join()).not.toMatch(/[\r\n\0]/);
    }),
    SEEDED,
  );
});

test.each([
  ["RTP/AVP;unicast;client_port=5000-5001", (text) => chooseTransport(text, new Set()).media],
  ["npt=0:01:02.5-70", (text) => parseRange(text).from ?? 0],
  ["-8.000", parseScale],
])("a damaged %s gives a number or a refusal", (header, read) => {
  fc.assert(
    fc.property(damaged(header), (text) => {
      try {
        return Number.isFinite(read(text));
      } catch (error) {
        return error instanceof Refusal;
      }
    }),
    SEEDED,
  );
});
