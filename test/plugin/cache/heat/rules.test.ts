import { expect, onTestFinished, test } from "vitest";
import { noise, originOf } from "../../../support/cache.ts";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { startEdge } from "../../../support/edge.ts";
import { SyntheticTitle } from "../../../support/synthetic.ts";

const MIB = 1 << 20;
const SLICES = 32;
const eventually = (read) => expect.poll(read, { timeout: 50_000 });
const longTitle = () => new SyntheticTitle({ duration: 600 });

/** An edge of 32 slices of 1 MiB, whose origin also has as many cold titles as a scan may want. */
async function edgeWith(files, options = {}) {
  const bytes = noise(MIB);
  const cold = Object.fromEntries(Array.from({ length: 100 }, (_, index) => [`cold-${index}.ts`, bytes]));
  const origin = await originOf({ ...cold, ...files });
  const { url, api, edge, close } = await startEdge({
    origin: origin.url,
    memory: SLICES * MIB,
    sliceSize: MIB,
    protection: 0,
    ...options,
  });
  onTestFinished(close);
  const get = async (name, headers = {}) => {
    const response = await fetch(`${url}/${name}`, { headers });
    expect(response.ok).toBe(true);
    await response.arrayBuffer();
  };
  return {
    origin,
    get,
    async scan(count) {
      for (let index = 0; index < count; index++) await get(`cold-${index}.ts`);
    },
    async play(title) {
      const receiver = await startReceiver();
      onTestFinished(() => receiver.close());
      return edge.play({ title, destination: receiver.destination });
    },
    async slicesOf(name) {
      const { titles } = (await api("GET", "cache")).body;
      return titles.find(({ title }) => title === name)?.slices ?? [];
    },
  };
}

test("slice n+1 is in RAM, and pinned, before it is due", async () => {
  const { play, slicesOf } = await edgeWith({ "a.ts": longTitle() }, { sliceSize: 4 * MIB, readAhead: 12 });
  const session = await play("a.ts");
  await session.pause();
  await eventually(async () => (await slicesOf("a.ts")).find(({ index }) => index === 1)?.bytes).toBeGreaterThan(MIB);
  const next = (await slicesOf("a.ts")).find(({ index }) => index === 1);
  expect(next.pins).toBeGreaterThan(0);
  expect(session.position).toBeLessThan(next.start);
});

test("a slice that viewers share is fetched once, and stays through any pressure", async () => {
  const { origin, play, scan, slicesOf } = await edgeWith({ "a.ts": longTitle() }, { heat: "lru" });
  const sessions = [await play("a.ts"), await play("a.ts")];
  for (const session of sessions) await session.pause();
  await sessions[0].stop();
  await scan(2 * SLICES);
  expect(await slicesOf("cold-0.ts")).toEqual([]);
  expect((await slicesOf("a.ts")).some(({ pinned }) => pinned)).toBe(true);
  await sessions[1].resume();
  const asked = origin.requests.filter(({ name }) => name === "a.ts").toSorted((a, b) => a.from - b.from);
  expect(asked.filter(({ from }, index) => index > 0 && from < asked[index - 1].to)).toEqual([]);
});

test("the coldest goes first: what lies behind the only viewer, not what lies ahead", async () => {
  const { get, play, scan, slicesOf } = await edgeWith({ "a.ts": longTitle() });
  const session = await play("a.ts");
  await session.pause();
  await session.seek(300);
  const range = (index) => ({ range: `bytes=${index * MIB}-${(index + 1) * MIB - 1}` });
  const [ahead, behind] = [170, 100];
  for (const index of [ahead, behind]) await get("a.ts", range(index));
  await get("a.ts", { range: `bytes=-1` });
  await scan(2 * SLICES);
  const kept = (await slicesOf("a.ts")).map(({ index }) => index);
  expect(kept).toContain(ahead);
  expect(kept).not.toContain(behind);
});

test("a protected slice outlasts a hotter unprotected one", async () => {
  const names = Array.from({ length: SLICES }, (_, index) => `hot-${index}.ts`);
  const bytes = noise(MIB);
  const { get, scan, slicesOf } = await edgeWith(Object.fromEntries(names.map((name) => [name, bytes])), {
    heat: "frequency",
    protection: 3600,
  });
  for (const name of names) for (let reads = 0; reads < 3; reads++) await get(name);
  await scan(4);
  const [cold] = await slicesOf("cold-0.ts");
  const hot = (await Promise.all(names.map(slicesOf))).flat();
  expect(cold).toMatchObject({ protected: true, bytes: MIB });
  expect(hot.length).toBeLessThanOrEqual(SLICES - 4);
  expect(Math.min(...hot.map(({ heat }) => heat))).toBeGreaterThan(cold.heat);
});

test.each([
  ["audience", false],
  ["frequency", false],
  ["lru", true],
])("under %s, whether a scan of cold titles over HTTP flushes the hot ones is %s", async (heat, flushed) => {
  const { origin, get, scan } = await edgeWith({ "hot.ts": noise(12 * MIB) }, { heat, protection: 10 });
  for (let reads = 0; reads < 4; reads++) await get("hot.ts");
  await scan(3 * SLICES);
  await get("hot.ts");
  expect(origin.sentBytes("hot.ts")).toBe((flushed ? 24 : 12) * MIB);
});
