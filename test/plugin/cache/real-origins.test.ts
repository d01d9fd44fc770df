import { expect, onTestFinished, test } from "vitest";
import { BLOCK, cacheOf, cacheWith, eventually, noise, originOf } from "../../support/cache.ts";
import { startEdge } from "../../support/edge.ts";

const film = noise(40 * BLOCK);
const MODIFIED = "Mon, 14 May 2018 08:50:26 GMT";

function serversInTurn(count, modified = () => MODIFIED) {
  let turn = 0;
  return () => ({ headers: { etag: `"server${++turn % count}"`, "last-modified": modified(turn % count) } });
}

test.for([2, 3, 5])("%i servers behind one address, each with its own ETag, serve one version", async (count) => {
  const { origin, open, stream } = await cacheWith({ film }, { fault: serversInTurn(count) });
  expect((await stream(await open("film"), { window: 1 })).equals(film)).toBe(true);
  expect(origin.sentBytes()).toBeLessThan(1.1 * film.length);
});

test("a server behind that address with other bytes under the same date is never mixed in", async () => {
  let turn = 0;
  const origin = await originOf({ film });
  origin.fault = () => {
    // The odd one answers once, and the old ones answer the request that is to prove it.
    const isOdd = ++turn === 2 || turn > 5;
    origin.set("film", isOdd ? noise(film.length, 1) : film);
    return { headers: { etag: `"${isOdd}"`, "last-modified": MODIFIED } };
  };
  const { open, read } = cacheOf(origin.url);
  const version = await open("film");
  await read(version, 0, 1);
  await expect(read(version, 20 * BLOCK, 21 * BLOCK)).rejects.toMatchObject({ code: "title-changed" });
});

test("another ETag with another date is a replacement", async () => {
  const fault = serversInTurn(2, (server) => new Date(1e12 + server * 1000).toUTCString());
  const { open, stream } = await cacheWith({ film }, { fault });
  await expect(stream(await open("film"))).rejects.toMatchObject({ code: "title-changed" });
});

test.for([
  ["turns from weak to strong", (turn) => ({ etag: turn === 1 ? 'W/"x"' : '"x"' })],
  ["turns from strong to weak", (turn) => ({ etag: turn === 1 ? '"x"' : 'W/"x"' })],
  [
    "is the time of each answer",
    (turn) => {
      const date = new Date(1e12 + turn * 1000).toUTCString();
      return { etag: undefined, date, "last-modified": date };
    },
  ],
])("the bytes decide when the validator %s", async ([, headersOf]) => {
  let turn = 0;
  const fault = () => ({ headers: headersOf(++turn) });
  const { origin, open, read } = await cacheWith({ film }, { fault });
  const version = await open("film");
  expect((await read(version, 0, 4 * BLOCK)).equals(film.subarray(0, 4 * BLOCK))).toBe(true);
  origin.fault = () => ({ headers: { ...headersOf(++turn), ...(headersOf(0).etag && { etag: 'W/"x"' }) } });
  origin.set("film", noise(film.length, 1));
  await expect(read(version, 30 * BLOCK)).rejects.toMatchObject({ code: "title-changed" });
});

test.for([
  ["20", 20],
  ["Sat, 01 Jan 2000 12:00:20 GMT", 20],
  ["86400", 30],
])("Retry-After: %s keeps that object's requests from the origin for %i s", async ([after, seconds]) => {
  const { origin, cache, open, skip } = await cacheWith({ film, other: "x" });
  const headers = { "retry-after": after, date: "Sat, 01 Jan 2000 12:00:00 GMT" };
  origin.fault = () => origin.requests.length === 1 && { status: 503, headers };
  const opening = open("film", { patient: true });
  await eventually(() => expect(cache.stats().originErrors).toBe(1));
  await open("other");
  expect(origin.requests.map(({ name }) => name)).toEqual(["film", "other"]);
  skip(seconds);
  expect((await opening).length).toBe(film.length);
});

test.for([
  [{ age: "7200", "last-modified": MODIFIED }, 3600],
  [{ age: "7200", "cache-control": "max-age=3600" }, 5],
])("a CDN's %o stays fresh for %i s", async ([headers, seconds]) => {
  let now = 0;
  const { cache, open } = await cacheWith({ film: "x" }, { headers }, { clock: () => now });
  const version = await open("film");
  now = seconds - 1;
  expect(cache.peek("film")).toBe(version);
  now = seconds;
  expect(cache.peek("film")).toBeUndefined();
});

test.for([[{ "kept/**": 60 }], [["*.m3u8=1", "kept/**=60"]]])(
  "an origin that says no-store is warned of once, and freshFor %j overrules it",
  async ([freshFor]) => {
    const origin = await originOf({ "kept/a.ts": "a", "b.ts": "b" }, { headers: { "cache-control": "no-store" } });
    const { url, logs, close } = await startEdge({ origin: origin.url, freshFor });
    onTestFinished(close);
    for (const path of ["kept/a.ts", "kept/a.ts", "b.ts", "b.ts"]) await (await fetch(`${url}/${path}`)).text();
    expect(origin.requests.map(({ name }) => name)).toEqual(["kept/a.ts", "b.ts", "b.ts"]);
    expect(logs.filter(({ msg }) => msg.includes("freshFor"))).toMatchObject([{ level: "warn", title: "b.ts" }]);
  },
);

test("a freshFor without its seconds is refused", async () => {
  await expect(startEdge({ origin: "http://127.0.0.1:1/", freshFor: "films/**" })).rejects.toThrow(/freshFor/);
});

test("a maintenance page with status 200 is an outage, and no new edition", async () => {
  const { origin, open, stream } = await cacheWith({ film });
  const version = await open("film");
  let pages = 0;
  origin.fault = () => ++pages <= 3 && { status: 200, headers: { "content-type": "text/html; charset=utf-8" } };
  expect((await stream(version, { window: 1 })).equals(film)).toBe(true);
  expect(pages).toBeGreaterThan(3);
});
