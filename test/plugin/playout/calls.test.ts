import { describe, expect, test } from "vitest";
import { BUTTON_TIMEOUT } from "../../../plugin/playout/scheduling/deadlines.ts";
import { faultsOf } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { synthetic } from "../../support/synthetic.ts";

const film = synthetic({ bitrate: 1_000_000, duration: 120 });
const SMALL = { memory: 4 << 20, sliceSize: 64 << 10 };

/** Has the origin sit on the requests that `holds` picks. Returns what lets it answer. */
function stall({ origin }, holds = (_request) => true) {
  let answer;
  const wait = new Promise((resolve) => {
    answer = resolve;
  });
  origin.fault = (request) => holds(request) && { wait };
  return () => {
    origin.fault = undefined;
    answer();
  };
}

describe("while the origin does not answer", () => {
  test.each([
    ["a seek", (session) => session.seek(70)],
    ["a resume at a place that was never read", (session) => session.resume()],
  ])("%s fails at its deadline, and the session can go on", async (_, call) => {
    const deck = await startDeck({ film }, SMALL);
    // Only the head and the tail come, which is enough to open it.
    const restore = stall(deck, ({ from }) => from > 0 && from < film.length - (1 << 20));
    const output = await deck.play({ title: "film" }, { hold: true });
    let outcome;
    call(output.session).catch((error) => {
      outcome = error;
    });
    await deck.run(BUTTON_TIMEOUT - 1, 0.5);
    expect(outcome).toBeUndefined();
    await deck.run(1.5, 0.5);
    expect(outcome).toMatchObject({ code: "origin-failed" });
    restore();
    await deck.run(1);
    expect(output.session.toJSON()).toMatchObject({ state: "paused", position: 0, sentBytes: 0 });
    await output.session.resume();
    await deck.run(2);
    expect(output.session.position).toBeCloseTo(2, 0);
    expect(await deck.close()).toBe(0);
  });

  test("every call ends with its session, and an open with the edge", async () => {
    const deck = await startDeck({ film, other: film }, SMALL);
    const sessions = await Promise.all([1, 2, 3].map(() => deck.play({ title: "film" }, { hold: true })));
    const [seeking, winding, resuming] = sessions.map(({ session }) => session);
    await winding.seek(50);
    await deck.settle();
    const restore = stall(deck);
    const calls = [seeking.seek(70), winding.seek(100).then(() => winding.setScale(8)), resuming.resume()];
    const settled = Promise.allSettled(calls);
    const opening = deck.play({ title: "other" }).catch((error) => error.code);
    await deck.run(0.2);
    await Promise.all(sessions.map(({ session }) => session.stop()));
    expect((await settled).map(({ reason }) => reason?.code)).toEqual([undefined, "session-over", undefined]);
    await deck.playout.close();
    expect(await opening).toBe("closed");
    restore();
    expect(await deck.close()).toBe(0);
  });
});

test("paused viewers of a full edge can seek again and again", async () => {
  const names = Array.from({ length: 20 }, (_, n) => `film-${n}`);
  const deck = await startDeck(Object.fromEntries(names.map((name) => [name, film])), SMALL);
  const outputs = [];
  const refusal = await (async () => {
    for (const title of names) outputs.push(await deck.play({ title }));
  })().catch((error) => error);
  expect(refusal).toMatchObject({ code: "no-capacity" });
  await deck.run(1);
  for (const { session } of outputs) await session.pause();
  for (const position of [90, 30, 60, 10]) {
    await deck.run(1.2, 0.2);
    await Promise.all(outputs.map(({ session }) => session.seek(position)));
    for (const { session } of outputs) expect(position - session.position).toBeCloseTo(0.25, 0);
  }
  for (const { session } of outputs) await session.resume();
  await deck.run(3);
  expect(faultsOf(outputs[0], [film])).toEqual([]);
  expect(deck.playout.stats()).toMatchObject({ underruns: 0, sessions: { playing: outputs.length } });
  expect(await deck.close()).toBe(0);
});

test("the event loop turns between starts that are asked for together, and between such seeks", async () => {
  const short = synthetic({ bitrate: 1_000_000, duration: 12 });
  const deck = await startDeck({ short });
  await (await deck.play({ title: "short" })).toEnd();
  // Each call takes this long however fast the machine is, which is more than a time slice.
  const { lease } = deck.cache;
  let inThisTurn = 0;
  let mostInOneTurn = 0;
  deck.cache.lease = (...asked) => {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 6);
    mostInOneTurn = Math.max(mostInOneTurn, ++inThisTurn);
    setImmediate(() => {
      inThisTurn = 0;
    });
    return lease.apply(deck.cache, asked);
  };
  const outputs = await Promise.all(Array.from({ length: 20 }, () => deck.play({ title: "short", start: 3 })));
  await Promise.all(outputs.map(({ session }) => session.seek(6)));
  expect(mostInOneTurn).toBeGreaterThan(0);
  expect(mostInOneTurn).toBeLessThan(5);
});

describe("playedSeconds", () => {
  test.each([false, true])("leaves out a pause (silent: %s), and ends with the title", async (silent) => {
    const deck = await startDeck({ short: synthetic({ bitrate: 1_000_000, duration: 9.6 }) });
    const output = await deck.play({ title: "short" }, { silent });
    await deck.run(3);
    await output.session.pause();
    await deck.run(20, 0.2);
    expect(output.session.playedSeconds).toBeCloseTo(3, 0);
    await output.session.resume();
    expect((await output.toEnd()).playedSeconds).toBeCloseTo(9.5, 0);
  });

  test("leaves out the time for which the process stood still with nothing queued", async () => {
    const deck = await startDeck({ film });
    const { session } = await deck.play({ title: "film" });
    await deck.run(1);
    await deck.run(60, 60);
    await deck.run(5);
    expect(session.underruns).toBe(1);
    expect(session.playedSeconds).toBeCloseTo(session.position, 0);
  });
});
