import { expect, test } from "vitest";
import { apiOf, startPair } from "../../support/playout/handover.ts";
import { synthetic } from "../../support/synthetic.ts";

const LIBRARY = Object.fromEntries(
  [1, 2, 3, 4].map((seed) => [`${seed}.ts`, synthetic({ duration: 20, bitrate: 4_000_000, seed })]),
);
const read = async ({ url }, name, headers = {}) =>
  Buffer.from(await (await fetch(`${url}/${name}`, { headers })).arrayBuffer());

test.each(["etag", "date", "none"] as const)(
  "the whole cache moves, at no cost to an origin with %s",
  async (validator) => {
    const { old, next, origin } = await startPair({}, { sliceSize: "64KiB" }, LIBRARY);
    Object.assign(origin, { validator, headers: { "cache-control": "max-age=3600" } });
    for (const name of ["1.ts", "2.ts", "3.ts"]) await read(old, name);
    await read(old, "4.ts", { range: "bytes=0-99" });
    await old.edge.handover(apiOf(next));
    const asked = origin.requests.length;
    for (const name of ["1.ts", "2.ts", "3.ts"]) expect((await read(next, name)).equals(LIBRARY[name])).toBe(true);
    expect(origin.requests.length).toBe(asked);
    expect((await read(next, "4.ts")).equals(LIBRARY["4.ts"])).toBe(true);
  },
);

test("a smaller edge gets the hottest, and nothing that is private", async () => {
  const { old, next, origin } = await startPair({ heat: "frequency" }, { memory: "16MiB" }, LIBRARY);
  origin.fault = ({ name }) => ({ headers: { "cache-control": name === "1.ts" ? "private" : "max-age=3600" } });
  for (const name of ["1.ts", "1.ts", "1.ts", "2.ts", "3.ts", "3.ts", "3.ts", "4.ts"]) await read(old, name);
  await old.edge.handover(apiOf(next));
  const asked = origin.requests.length;
  expect((await next.api("GET", "cache")).body.titles.map(({ title }) => title)).not.toContain("1.ts");
  expect((await read(next, "3.ts")).equals(LIBRARY["3.ts"])).toBe(true);
  expect(origin.requests.length).toBe(asked);
});
