import { expect, test } from "vitest";
import { freshnessOf } from "../../../plugin/cache/store/freshness.ts";
import { BLOCK, cacheWith, noise } from "../../support/cache.ts";

const NOW = "Sat, 01 Jan 2000 12:00:00 GMT";
const withControl = (control, behaviour = {}) =>
  cacheWith({ film: "first" }, { headers: { "cache-control": control }, ...behaviour });

test.for([
  [{ "cache-control": "Max-Age=60" }, { lifetime: 60, shared: true, mustRevalidate: false }],
  [{ "cache-control": "max-age=60, s-maxage=5" }, { lifetime: 5, mustRevalidate: true }],
  [{ "cache-control": "no-cache, max-age=60" }, { lifetime: 0, mustRevalidate: true }],
  [{ expires: "Sat, 01 Jan 2000 12:02:00 GMT" }, { lifetime: 120 }],
  [{ expires: "never" }, { lifetime: 0 }],
  [{ expires: "-1" }, { lifetime: 0 }],
  [{ "last-modified": "Sat, 01 Jan 2000 11:00:00 GMT" }, { lifetime: 360 }],
  [{ "last-modified": "Fri, 01 Jan 1999 12:00:00 GMT" }, { lifetime: 3600 }],
  [{ "last-modified": NOW }, { lifetime: 5 }],
  [{ "cache-control": "private, max-age=60" }, { shared: false }],
  [{ "cache-control": "no-store" }, { shared: false }],
  [{ vary: "*" }, { shared: false }],
])("%o means %o", ([headers, expected]) => {
  expect(freshnessOf(headers, NOW, false)).toMatchObject(expected);
});

test.for(["etag", "weak", "date"])(
  "a stale version is revalidated by its %s, at no cost in bytes",
  async (validator) => {
    const { origin, cache, open, read, skip } = await withControl("max-age=600", { validator });
    const version = await open("film");
    await read(version);
    skip(601);
    expect(cache.peek("film")).toBeUndefined();
    expect(await Promise.all([open("film"), open("film")])).toEqual([version, version]);
    expect(origin.requests.map(({ status }) => status)).toEqual([206, 304]);
    expect(cache.peek("film")).toBe(version);
  },
);

test("a replaced object gets a new version, while the old one's reader keeps its bytes until it falls idle", async () => {
  const { origin, open, read } = await withControl("no-cache");
  const first = await open("film");
  await read(first);
  origin.set("film", "second");
  expect(String(await read(await open("film")))).toBe("second");
  expect(String(await read(first))).toBe("first");
});

test("the age that the origin states counts, and its cookies are not kept", async () => {
  const headers = { "cache-control": "max-age=600", age: "500", "set-cookie": "a=b", "content-type": "video/mp2t" };
  const { cache, open, skip } = await cacheWith({ film: "x" }, { headers });
  expect(Object.keys((await open("film")).headers).sort()).toEqual(["cache-control", "content-type", "etag"]);
  skip(101);
  expect(cache.peek("film")).toBeUndefined();
});

test("what the origin marks private is shared by nobody, not even by those who ask at the same time", async () => {
  const { origin, cache, open } = await withControl("private, max-age=600");
  expect(new Set(await Promise.all([open("film"), open("film"), open("film")])).size).toBe(3);
  expect(origin.requests).toHaveLength(3);
  expect(cache.peek("film")).toBeUndefined();
  await expect(cache.warm("film")).rejects.toMatchObject({ code: "forbidden" });
});

test("a stale version stands in for an origin that hangs or fails, unless that is forbidden or the title is gone", async () => {
  const { origin, open } = await withControl("max-age=0, must-revalidate");
  const version = await open("film");
  origin.fault = () => ({ status: 500 });
  await expect(open("film", { staleIfError: "if-allowed" })).rejects.toMatchObject({ status: 500 });
  origin.fault = () => ({ end: "hang" });
  expect(await open("film", { staleIfError: true })).toBe(version);
  origin.fault = () => ({ status: 404 });
  await expect(open("film")).rejects.toMatchObject({ code: "title-not-found" });
  await expect(open("film", { staleIfError: true })).rejects.toMatchObject({ code: "title-not-found" });
});

test("a growing object keeps its version as it is appended to, and its new bytes can be read", async () => {
  const film = noise(5 * BLOCK);
  const { origin, cache, open, read } = await cacheWith({ film: "" }, {}, { growing: () => true });
  const version = await open("film");
  for (const length of [1880, BLOCK, BLOCK + 188, 5 * BLOCK]) {
    origin.set("film", film.subarray(0, length));
    expect(await Promise.all([cache.grow(version, {}), cache.grow(version, {})])).toEqual([true, true]);
    expect((await read(version)).equals(film.subarray(0, length))).toBe(true);
  }
  expect(await cache.grow(version, {})).toBe(false);
  expect(origin.requests.at(-1).status).toBe(304);
  expect(await open("film", { maxAge: 0 })).toBe(version);
});

test.for([50_000, 200_000])(
  "a growing object that is replaced by one of %i bytes is another version",
  async (length) => {
    const { origin, cache, open, read } = await cacheWith({ film: noise(100_000) }, {}, { growing: () => true });
    const version = await open("film");
    origin.set("film", noise(length, 1));
    await expect(cache.grow(version, {})).rejects.toMatchObject({ code: "title-changed" });
    expect((await read(await open("film"))).equals(noise(length, 1))).toBe(true);
  },
);

test("a recording that has stopped growing costs only one block more than its length", async () => {
  const film = noise(40 * BLOCK);
  const { origin, open, stream } = await cacheWith({ film }, {}, { growing: () => true });
  expect((await stream(await open("film"), { window: 1 })).equals(film)).toBe(true);
  expect(origin.sentBytes()).toBe(film.length + BLOCK);
});
