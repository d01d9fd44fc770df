import { test } from "vitest";
import { hasPayload, payloadAt, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";
import { pesHeaderBytes } from "../../../adapters/mpegts/pes.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startEdge } from "../../support/edge.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { framesIn, synthetic } from "../../support/synthetic.ts";

const SLICE = 16 << 10;
const film = synthetic({ duration: 1.9, bitrate: 2_000_000 });
const remake = synthetic({ duration: 1.9, bitrate: 2_000_000, seed: 9 });
const named = (bytes) => framesIn(bytes).map(({ seed, kind, frame }) => `${seed} ${kind} ${frame}`);
const PIDS = [...new Set(framesIn(film).map(({ pid }) => pid))];

/** One PID's elementary stream. An underrun resumes as a splice, which changes the headers round it but none of this. */
function mediaIn(bytes, pid) {
  const pieces = [];
  for (let at = 0; at < bytes.length; at += 188) {
    if (pidOf(bytes, at) !== pid || !hasPayload(bytes, at)) continue;
    pieces.push(
      bytes.subarray(payloadAt(bytes, at) + (startsUnit(bytes, at) ? pesHeaderBytes(bytes, at) : 0), at + 188),
    );
  }
  return Buffer.concat(pieces);
}

const times = (count, fault) => () => count-- > 0 && fault;

/** Plays a title whose origin works until the title has opened, and then does as `trouble` says. */
async function playThrough(trouble, { onTestFinished }, behaviour = {}) {
  const origin = await startOrigin({ "film.ts": film }, behaviour);
  const receiver = await startReceiver();
  const { edge, api, logs, close } = await startEdge({
    origin: origin.url.replace("//", "//me:hunter2@"),
    originHeaders: { token: "hunter2" },
    sign: (url) => `${url}?sig=hunter2`,
    memory: "4MiB",
    sliceSize: SLICE,
    readAhead: 0.5,
  });
  onTestFinished(() => Promise.all([close(), origin.close(), receiver.close()]));
  let playing = false;
  origin.fault = () => playing && trouble(origin);
  const session = await edge.play({ title: "film.ts", destination: receiver.destination });
  playing = true;
  const end = await session.finished;
  const bytes = await receiver.received(end.sentBytes);
  return { end, bytes, shown: JSON.stringify([end, logs, edge.stats(), (await api("GET", "metrics")).body]) };
}

test.concurrent.for([
  ["resets", { end: "reset", after: 5000 }, 4],
  ["hangs", { end: "hang" }, 1],
  ["trickles", { trickle: 1 }, 1],
  ["truncates", { end: "close", after: 3000 }, 4],
  ["answers 503", { status: 503 }, 6],
  ["answers the wrong range", { shift: 188 }, 4],
])("a session delivers its title though the origin %s", async ([, fault, count], context) => {
  const { expect } = context;
  const trouble = times(count, fault);
  const { end, bytes } = await playThrough(trouble, context);
  expect([end.endReason, trouble()]).toEqual(["finished", false]);
  expect(PIDS.map((pid) => mediaIn(bytes, pid).equals(mediaIn(film, pid)))).toEqual([true, true]);
  expect(bytes.equals(film)).toBe(end.underruns === 0);
  expect(named(bytes).sort()).toEqual(named(film).sort());
});

const replace = (origin) => origin.set("film.ts", remake);
const redirect = (location) => () => ({ status: 302, headers: { location } });

test.concurrent.for([
  ["always answers the wrong range", () => ({ shift: 188 }), /wrong range/],
  ["redirects in a loop", redirect("/film.ts"), /in a loop/],
  ["redirects to another host", redirect("http://127.0.0.1:1/film.ts?hunter2"), /not among the allowed hosts/],
  ["loses the file", () => ({ status: 404 }), /no such title/],
  ["replaces the file", replace, /replaced/],
  ["replaces the file, and has no validator", replace, /replaced/, { validator: "none" }],
])("a session fails with its cause, no wrong byte and no secret when the origin %s", async (row, context) => {
  const [, trouble, cause, behaviour] = row;
  const { expect } = context;
  const { end, bytes, shown } = await playThrough(trouble, context, behaviour);
  expect(end).toMatchObject({ endReason: "failed", error: { detail: expect.stringMatching(cause) } });
  expect(named(film)).toEqual(expect.arrayContaining(named(bytes)));
  for (const pid of PIDS) {
    const media = mediaIn(bytes, pid);
    expect(media.equals(mediaIn(film, pid).subarray(0, media.length))).toBe(true);
  }
  expect(bytes.equals(film.subarray(0, bytes.length)) || end.underruns > 0).toBe(true);
  expect(shown).toContain("origin");
  expect(shown).not.toMatch(new RegExp(`hunter2|${btoa("me:hunter2")}`));
});
