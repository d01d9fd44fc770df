import fc from "fast-check";
import { expect, test } from "vitest";
import { Arena, Engine, loadAddon, NEVER, RunFlag, Stream } from "../../addon/addon.ts";
import { synthetic } from "../support/synthetic.ts";

const shape = { packetsPerDatagram: 7, padTo: 0, padSlack: 0, fillerStep: 135_000, silent: false };
const patch = {
  rewrites: true,
  offset: 300,
  clock: 0,
  pcrPid: 0x100,
  hasOtherClocks: false,
  pids: Uint16Array.of(1, 2),
  tables: synthetic().subarray(0, 376),
};
const route = {
  host: "127.0.0.1",
  port: 9,
  localHost: "",
  localPort: 0,
  interface: "",
  ttl: 0,
  dscp: 0,
  gso: true,
  zeroCopy: false,
};

const share = { host: "a", bitrate: 1e6, overheadBytes: 66, caps: [{ name: "a", bitrate: 1e6, depthBytes: 3000 }] };

const number = fc.oneof(
  fc.nat(9),
  fc.constantFrom(-1, 0.5, 188, 204, 511, 2 ** 20, 2 ** 31, 2 ** 32, NEVER, -NEVER, 1e300, Number.NaN, Infinity),
);
const changed = (base) =>
  fc
    .tuple(fc.constantFrom(...Object.keys(base)), fc.oneof(number, fc.constant(undefined)))
    .map(([key, value]) => ({ ...base, [key]: value }));
const packets = fc.oneof(
  fc.nat(3).map((count) => new Uint8Array(count * 188).fill(0x47)),
  fc.uint8Array({ minLength: 188, maxLength: 188 }),
);
const anything = fc.oneof(number, packets, fc.anything({ withTypedArray: true, withBigInt: true, maxDepth: 1 }));
const id = fc.constantFrom(1, 1, 1, 2);

/** Calls that are nearly right get past the argument checks, to what is behind them. */
const call = fc.oneof(
  fc.tuple(fc.constant("open"), changed(shape)),
  fc.tuple(fc.constant("patch"), id, changed(patch)),
  { weight: 3, arbitrary: fc.tuple(fc.constant("push"), id, number, number, fc.nat(511), packets) },
  {
    weight: 3,
    arbitrary: fc.tuple(
      fc.constant("push"),
      id,
      number,
      number,
      fc.nat(511),
      number,
      number,
      fc.constantFrom(188, 204, 0),
    ),
  },
  fc.tuple(fc.constant("move"), fc.uint32Array({ max: 2, maxLength: 2 }), fc.nat(2), fc.nat(2)),
  fc.tuple(fc.constant("cut"), id, number, number, number),
  { weight: 2, arbitrary: fc.tuple(fc.constant("pull"), id, number, fc.nat(100)) },
  fc.tuple(fc.constantFrom("hold", "letGo", "start", "free", "written"), id, number),
  fc.tuple(
    fc.constant("connect"),
    id,
    fc.nat(1),
    fc.constant("group"),
    fc.constant(route),
    fc.oneof(fc.constant(share), changed(share)),
  ),
  fc.tuple(fc.constant("setBurst"), number, number),
  fc
    .tuple(
      fc.constantFrom("open", "patch", "push", "cut", "pull", "status", "stats", "connect", "close"),
      fc.array(anything, { maxLength: 7 }),
    )
    .map(([method, args]) => [method, ...args]),
);

test("no arguments, in any order of calls, crash the addon", () => {
  const arena = new Arena(1 << 20);
  synthetic({ duration: 1 }).copy(arena.chunks[0]);
  const outcomes = { done: 0, refused: 0 };
  const property = fc.property(fc.array(call, { maxLength: 60, size: "max" }), fc.boolean(), (calls, isPadded) => {
    const { native } = new Engine(arena, 0, [-1, -1]);
    native.open({ ...shape, padTo: isPadded ? 1e6 : 0 });
    for (const [method, ...args] of calls) {
      try {
        native[method](...args);
        outcomes.done++;
      } catch (error) {
        expect(error).toBeInstanceOf(Error);
        outcomes.refused++;
      }
    }
    native.close();
  });
  fc.assert(property, { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 500) });
  expect(Math.min(outcomes.done, outcomes.refused)).toBeGreaterThan(1000);
  arena.close();
});

test("after close, every call throws, and views read zeros", () => {
  const arena = new Arena(1 << 20);
  const engine = new Engine(arena, 0, [-1]);
  const stream = new Stream(engine, shape);
  stream.pushPackets(0, NEVER, RunFlag.filler, new Uint8Array(0));
  arena.chunks[0].fill(1);
  engine.close();
  arena.close();
  for (const use of [
    () => stream.poll(),
    () => stream.pull(0, 1),
    () => stream.free(),
    () => engine.counters(),
    () => new Engine(arena, 0, []),
  ]) {
    expect(use).toThrow(/closed/);
  }
  expect(arena.chunks[0].some((byte) => byte !== 0)).toBe(false);
});

test("an argument that closes the engine while it is read does no harm", () => {
  const arena = new Arena(1 << 20);
  const engine = new Engine(arena, 0, []);
  const stream = new Stream(engine, shape);
  const closing = Object.defineProperty({ ...patch }, "clock", { get: () => engine.close() ?? 0 });
  expect(() => stream.setPatch(closing)).toThrow(/closed/);
  expect(() => new (loadAddon().Engine)(engine.native, 0, new Int32Array())).toThrow(/an arena is needed/);
  expect(() => engine.native.status.call(arena.native, 1)).toThrow();
  arena.close();
});
