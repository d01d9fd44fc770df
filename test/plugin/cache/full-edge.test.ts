// Everything at once on an edge whose memory is fully booked, on a clock that only the test moves.
import { setImmediate as nextTurn } from "node:timers/promises";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { createPipeline } from "../../../plugin/http/pipeline.ts";
import { seededRandom } from "../../../plugin/simulation/synthetic.ts";
import { eventually, gate, noise } from "../../support/cache.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { synthetic } from "../../support/synthetic.ts";

const BLOCK = 32 << 10;
const DURATION = 40;
const STEP = 0.1;
const SECONDS = 30;
/** A start may take 30 s to open its title, and as long again to find its place. */
const CALL_DEADLINE = 61;
const SEEDS = (process.env.SEEDS ?? "1,2,3").split(",").map(Number);

const film = (options = {}) => Buffer.from(synthetic({ duration: DURATION, bitrate: 500_000, ...options }));
const sound = film();
const third = sound.length / 3;
const titles = {
  sound,
  varying: film({ vbr: true, seed: 2 }),
  "half-written": Buffer.from(sound).fill(0, sound.length / 2),
  "zeros-inside": Buffer.from(sound).fill(0, Math.floor(third), Math.floor(2 * third)),
  "noise-inside": Buffer.concat([sound.subarray(0, third), noise(900_001), sound.subarray(third)]),
  truncated: sound.subarray(0, 300_007),
};
const kinds = Object.keys(titles);
/** What a viewer may rightly be told. */
const REFUSALS =
  /^(no-capacity|origin-failed|title-not-found|session-over|no-keyframe|cannot-wind|position-out-of-range)$/;

test.for(SEEDS)("seed %i: every call settles, no bystander underruns, and nothing stays pinned", async (seed) => {
  const random = seededRandom(seed);
  const below = (limit) => Math.floor(random() * limit);
  const pick = (list) => list[below(list.length)];
  const files = {};
  for (let n = 0; n < 6; n++) {
    files[`bystander-${n}.ts`] = sound;
    for (const kind of kinds) files[`${n}/${kind}.ts`] = titles[kind];
  }
  const { origin, cache, playout, run } = await startDeck(files, { memory: 320 * BLOCK, sliceSize: BLOCK });
  const http = createPipeline({ cache, authorize: true, logger: pino({ level: "silent" }) });
  onTestFinished(() => http.close());
  const anyTitle = () => `${below(6)}/${pick(kinds)}.ts`;
  let ports = 10_000;
  const play = (request) =>
    playout.play({ destination: `udp://127.0.0.1:${ports++}`, ...request }, { delivery: { sink: { write() {} } } });

  // Bystanders' fills only break off after some progress, which costs them no time. The others' may fail or be late.
  const late = new Set();
  const faults = [{ end: "reset" }, { status: 500 }, { status: 404 }, { end: "close", after: 100 }, { shift: 188 }];
  const anyFault = ({ name }) => {
    if (below(8) > 0) return undefined;
    if (name.startsWith("bystander")) return { end: "close", after: 8000 };
    if (below(2) || late.size >= 4) return pick(faults);
    const answer = { ...gate(), at: cache.now() + random() * 3 };
    late.add(answer);
    return { wait: answer.opened };
  };
  const calls = new Set();
  const counts = { settled: 0, refused: 0 };
  const surprises = [];
  async function step() {
    for (const answer of late) if (answer.at <= cache.now() && late.delete(answer)) answer.open();
    for (let idle = 0; idle < 3; await nextTurn()) {
      const { fillsActive, fillsWaiting } = cache.stats();
      idle = fillsActive + fillsWaiting <= late.size ? idle + 1 : 0;
    }
    await run(STEP, STEP);
    for (const { name, since } of calls) expect(cache.now() - since, name).toBeLessThan(CALL_DEADLINE);
  }
  function call(name, work) {
    const entry = { name, since: cache.now() };
    calls.add(entry);
    return work()
      .then(() => counts.settled++)
      .catch((error) => (REFUSALS.test(error.code) ? counts.refused++ : surprises.push(`${name}: ${error.stack}`)))
      .finally(() => calls.delete(entry));
  }
  const settleCalls = async () => {
    while (calls.size > 0) await step();
  };

  const [bystanders, viewers] = [[], new Set()];
  const start = (request) =>
    call(`start ${JSON.stringify(request)}`, async () => {
      const session = await play(request);
      viewers.add(session);
      void session.finished.then(() => viewers.delete(session));
    });
  for (let n = 0; n < 6; n++) {
    const items = [0, 1].map((item) => ({ title: `bystander-${n}.ts`, from: 10 * item, to: 10 * item + 7 }));
    const request = n % 2 ? { title: `bystander-${n}.ts`, loop: true } : { items, loop: true };
    call("bystander", async () => bystanders.push(await play(request)));
  }
  await settleCalls();
  for (let n = 0; n < 30; n++) start({ title: anyTitle() });
  await settleCalls();
  expect([bystanders.length, viewers.size > 10, counts.refused > 0]).toEqual([6, true, true]);

  const anyStart = () => {
    const what = below(4) ? { title: anyTitle() } : { items: [{ title: anyTitle(), to: 3 }, { title: anyTitle() }] };
    return start({ ...what, start: below(2) * below(DURATION), loop: below(4) === 0 });
  };
  const press = (name, action, session = pick([...viewers])) =>
    session && call(`${name} ${session.toJSON().title}`, () => action(session));
  const seek = (session) => session.seek(below(DURATION));
  async function read() {
    const name = anyTitle();
    const from = below(files[name].length);
    const wanted = files[name].subarray(from, from + 1 + below(400_000));
    const headers = { range: `bytes=${from}-${from + wanted.length - 1}` };
    const response = await http.fetch(new Request(`http://edge/${name}`, { headers }));
    if (!response.ok) throw await response.json();
    if (below(4) === 0) await response.body.cancel();
    else expect(wanted.equals(Buffer.from(await response.arrayBuffer()))).toBe(true);
  }
  const actions = [
    anyStart,
    anyStart,
    () => press("seek", seek),
    () => press("seek", seek),
    () => below(10) === 0 && [...viewers].map((session) => press("seek together", seek, session)),
    () => press("pause", (session) => session.pause()),
    () => press("resume", (session) => session.resume()),
    () => press("wind", (session) => session.setScale(pick([-8, 1, 4, 16]))),
    () => press("stop", (session) => session.stop()),
    () => call("read", read),
    () => cache.purge(anyTitle()),
  ];
  origin.fault = anyFault;
  // What a stream leaves is booked at once, so that nothing unbooked ever helps a seek or a reader.
  const rest = cache.reserve(0);
  for (let time = 0; time < SECONDS; time += STEP) {
    const isOpen = Math.floor(time) % 5 === 0;
    if (isOpen) rest.resize(0);
    else while (rest.resize(rest.blocks + 1));
    for (let n = below(3); n >= 0; n--) (isOpen && n === 0 ? anyStart : pick(actions))();
    await step();
  }
  await settleCalls();

  expect(surprises).toEqual([]);
  expect(counts.settled).toBeGreaterThan(200);
  expect(bystanders.map((session) => session.toJSON())).toMatchObject(
    Array(6).fill({ state: "playing", underruns: 0 }),
  );
  expect(cache.stats()).toMatchObject({ evictions: expect.toSatisfy((count) => count > 0), memoryWaits: 0 });
  for (const session of [...bystanders, ...viewers]) call("stop", () => session.stop());
  await settleCalls();
  rest.release();
  for (const answer of late) answer.open();
  await eventually(() => expect(cache.stats()).toMatchObject({ pinnedBytes: 0, reservedBytes: 0, memoryWaits: 0 }));
  expect((await cache.lease(160)).blocks).toBe(158);
});

test("a list finds its next item while other viewers' seeks hold and wait for all the spare memory", async () => {
  const { cache, play, run } = await startDeck({ "a.ts": sound }, { memory: 320 * BLOCK, sliceSize: BLOCK });
  const { session } = await play({
    items: [
      { title: "a.ts", to: 6 },
      { title: "a.ts", from: 25 },
    ],
  });
  const rest = cache.reserve(0);
  while (rest.resize(rest.blocks + 1));
  void Promise.allSettled(Array.from({ length: 100 }, () => cache.lease(1)));
  await run(9);
  expect(cache.stats().memoryWaits).toBeGreaterThan(50);
  expect(session.toJSON()).toMatchObject({ state: "playing", item: 1, underruns: 0 });
});
