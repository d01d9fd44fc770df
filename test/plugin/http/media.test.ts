import { expect, test } from "vitest";
import { seededRandom } from "../../../plugin/simulation/synthetic.ts";
import { BLOCK, noise } from "../../support/cache.ts";
import { pipelineWith } from "../../support/clients/http.ts";

const FILM = noise(3 * BLOCK + 1000);
const LENGTH = FILM.length;
const MODIFIED = "Wed, 01 Jan 2020 00:00:00 GMT";
const EARLIER = "Tue, 31 Dec 2019 00:00:00 GMT";
const lasting = (control) => ({ origin: { headers: { "cache-control": control } } });

test("a miss and then a hit give the origin's bytes, and say which they were", async () => {
  const { get, origin, skip, pipeline } = await pipelineWith({ "a.ts": FILM });
  const miss = await get("/a.ts");
  const asked = origin.requests.length;
  skip(100);
  const hit = await get("/a.ts");
  expect([miss.body.equals(FILM), hit.body.equals(FILM), origin.requests.length]).toEqual([true, true, asked]);
  expect(miss.headers["cache-status"]).toBe("slicecast; fwd=uri-miss");
  expect(hit.headers).toMatchObject({
    "cache-status": "slicecast; hit",
    "cache-control": "max-age=3600",
    "content-type": "video/mp2t",
    "accept-ranges": "bytes",
  });
  expect(Number(hit.headers.age)).toBeGreaterThanOrEqual(100);
  expect(pipeline.stats()).toMatchObject({ requests: 2, hits: 1, misses: 1, sentBytes: 2 * LENGTH });
});

test.for([
  ["bytes=0-0", 206, 0, 1],
  [`bytes=${BLOCK - 1}-${BLOCK}`, 206, BLOCK - 1, BLOCK + 1],
  ["bytes=500000-", 206, 500_000, LENGTH],
  ["bytes=500000-99999999999999999999", 206, 500_000, LENGTH],
  ["bytes=-188", 206, LENGTH - 188, LENGTH],
  ["bytes=-99999999", 206, 0, LENGTH],
  ["bytes=0-9, 10-19", 206, 0, 20],
  ["bytes=0-9,500-509", 200, 0, LENGTH],
  ["bytes=a-b", 200, 0, LENGTH],
  ["items=0-9", 200, 0, LENGTH],
  [`bytes=${LENGTH}-`, 416, 0, 0],
  ["bytes=999999999-", 416, 0, 0],
  ["bytes=-0", 416, 0, 0],
])("Range: %s gets %i, cold and warm", async ([range, status, from, to]) => {
  const { get } = await pipelineWith({ "a.ts": FILM });
  const contentRange = { 206: `bytes ${from}-${to - 1}/${LENGTH}`, 416: `bytes */${LENGTH}` }[status];
  for (const answer of [await get("/a.ts", { range }), await get("/a.ts", { range })]) {
    expect([answer.status, answer.headers["content-range"]]).toEqual([status, contentRange]);
    expect(answer.body.equals(FILM.subarray(from, to))).toBe(true);
  }
});

test("conditions are weighed in RFC 9110's order, without asking the origin", async () => {
  const headers = { "cache-control": "max-age=3600", "last-modified": MODIFIED };
  const { get, origin } = await pipelineWith({ "a.ts": FILM }, { origin: { headers } });
  const { etag } = (await get("/a.ts")).headers;
  const asked = origin.requests.length;
  const range = "bytes=0-9";
  for (const [conditions, status] of [
    [{ "if-none-match": `"x", W/${etag}` }, 304],
    [{ "if-none-match": "*", range }, 304],
    [{ "if-none-match": '"x"', "if-modified-since": MODIFIED }, 200],
    [{ "if-modified-since": MODIFIED }, 304],
    [{ "if-modified-since": EARLIER }, 200],
    [{ "if-match": `"x", ${etag}`, "if-unmodified-since": EARLIER }, 200],
    [{ "if-match": `W/${etag}` }, 412],
    [{ "if-match": '"x"', "if-none-match": etag }, 412],
    [{ "if-unmodified-since": EARLIER }, 412],
    [{ "if-unmodified-since": "never" }, 200],
    [{ range, "if-range": etag }, 206],
    [{ range, "if-range": MODIFIED }, 206],
    [{ range, "if-range": `W/${etag}` }, 200],
    [{ range, "if-range": EARLIER }, 200],
  ]) {
    expect([conditions, (await get("/a.ts", conditions)).status]).toEqual([conditions, status]);
  }
  expect((await get("/a.ts", { "if-none-match": etag })).headers).toMatchObject({ etag, ...headers });
  expect(origin.requests.length).toBe(asked);
});

test("HEAD gives the length for one block's fetch, and an empty object is served", async () => {
  const { get, origin } = await pipelineWith({ "a.ts": FILM, "empty.ts": "" });
  const head = await get("/a.ts", {}, { method: "HEAD" });
  expect([head.status, head.headers["content-length"], head.body.length]).toEqual([200, `${LENGTH}`, 0]);
  expect(origin.sentBytes()).toBeLessThanOrEqual(BLOCK);
  expect(await get("/empty.ts")).toMatchObject({ status: 200, headers: { "content-length": "0" } });
});

test("a stale object is revalidated, and fetched again only if it has changed", async () => {
  const { get, origin, skip } = await pipelineWith({ "a.ts": "old" }, lasting("max-age=600, must-revalidate"));
  await get("/a.ts");
  skip(601);
  expect((await get("/a.ts")).headers["cache-status"]).toBe("slicecast; fwd=stale");
  expect(origin.requests.map(({ status }) => status)).toEqual([206, 304]);
  origin.set("a.ts", "new");
  expect(`${(await get("/a.ts")).body}`).toBe("old");
  const reloaded = await get("/a.ts", { "cache-control": "no-cache" });
  expect([`${reloaded.body}`, reloaded.headers["cache-status"]]).toEqual(["new", "slicecast; fwd=request"]);
});

test("with the origin down, a stale object is served unless the origin forbade that", async () => {
  for (const [control, status] of [
    ["max-age=60", 200],
    ["max-age=60, must-revalidate", 502],
  ]) {
    const { get, origin, skip } = await pipelineWith({ "a.ts": "old" }, lasting(control));
    await get("/a.ts");
    skip(61);
    // Each failure takes a minute, so that the retries are soon over.
    origin.fault = () => skip(60) ?? { status: 503 };
    expect((await get("/a.ts")).status).toBe(status);
  }
});

test.for(["private, max-age=600", "no-store"])("what the origin marks %s is never shared", async (control) => {
  const { get, origin } = await pipelineWith({ "a.ts": "mine" }, lasting(control));
  await Promise.all([get("/a.ts"), get("/a.ts"), get("/a.ts")]);
  const later = await get("/a.ts");
  expect([`${later.body}`, later.headers["cache-control"], origin.requests.length]).toEqual(["mine", control, 4]);
});

test("cookies and credentials cross the edge in neither direction", async () => {
  const { get, origin } = await pipelineWith({ "a.ts": "x" }, { origin: { headers: { "set-cookie": "id=1" } } });
  const answer = await get("/a.ts", { cookie: "secret", authorization: "secret" });
  expect([answer.status, answer.headers["set-cookie"]]).toEqual([200, undefined]);
  expect(JSON.stringify(origin.requests)).not.toContain("secret");
});

test("the query is part of the key, but for ignored parameters, and the path reaches the origin as it was", async () => {
  const { get, origin } = await pipelineWith({ "电 a.ts": "x" }, { ignoreQuery: ["token"] });
  const path = "/%e7%94%B5%20a.ts";
  for (const query of ["?token=1", "", "?v=%7e&token=2&b", "?token=3&v=%7e&b", "?v=2"]) await get(path + query);
  expect(origin.requests.map(({ url }) => url)).toEqual([path, `${path}?v=%7e&b`, `${path}?v=2`]);
});

test("a missing title, a refused one and a path that leaves the origin each get their own problem", async () => {
  const fault = ({ name }) => name === "paid.ts" && { status: 403 };
  const { get, origin } = await pipelineWith({}, { origin: { fault } });
  for (const [path, status, code] of [
    ["/none.ts", 404, "title-not-found"],
    ["/paid.ts", 403, "forbidden"],
    ["/a/../../b.ts", 403, "title-not-allowed"],
    ["/%2e%2e/b.ts", 403, "title-not-allowed"],
  ]) {
    expect(JSON.parse((await get(path)).body)).toMatchObject({ status, code });
  }
  expect(origin.requests.length).toBe(2);
});

test.for([{ ranges: false }, { length: false, ranges: false }, { validator: "none" }])(
  "an origin with %o still serves ranges",
  async (origin) => {
    const { get } = await pipelineWith({ "a.ts": FILM }, { origin });
    expect((await get("/a.ts", { range: "bytes=600000-" })).body.equals(FILM.subarray(600_000))).toBe(true);
    expect((await get("/a.ts")).body.equals(FILM)).toBe(true);
  },
);

test("a growing title is served as far as it has got, with no validator", async () => {
  const { get, origin, skip } = await pipelineWith(
    { "a.ts": FILM.subarray(0, 300_000) },
    { origin: { headers: { "cache-control": "no-cache" } }, cache: { growing: () => true } },
  );
  expect((await get("/a.ts")).body.length).toBe(300_000);
  origin.set("a.ts", FILM);
  skip(1);
  const grown = await get("/a.ts");
  expect([grown.body.equals(FILM), grown.headers.etag]).toEqual([true, undefined]);
});

test("an object replaced while part of it is cached is served anew, not in error", async () => {
  const { get, origin } = await pipelineWith({ "a.ts": FILM });
  await get("/a.ts", { range: "bytes=0-9" });
  const next = noise(LENGTH, 1);
  origin.set("a.ts", next);
  expect((await get("/a.ts")).body.equals(next)).toBe(true);
});

test.for(["middleware", "fetch"])(
  "seeded random ranges through %s match one version of the origin's bytes, while the cache evicts and files are replaced",
  async (way) => {
    const sizes = { "a.ts": 24 * BLOCK + 5, "b.ts": 13 * BLOCK, "0.ts": 188_000, "1.ts": BLOCK + 188 };
    const settings = { cache: { memory: 32 * BLOCK, sliceSize: 2 * BLOCK, protection: 0 } };
    const { url, origin, pipeline, cache } = await pipelineWith({}, settings);
    // The length tells the revision, so the headers say which bytes must follow.
    const revisions = new Map();
    const replace = (name) => {
      const bytes = noise(sizes[name] + revisions.size, revisions.size);
      revisions.set(bytes.length, bytes);
      origin.set(name, bytes);
    };
    const names = Object.keys(sizes);
    names.forEach(replace);
    const send = way === "fetch" ? pipeline.fetch : fetch;
    let whole = 0;

    async function client(seed) {
      const random = seededRandom(seed);
      for (let count = 0; count < 40; count++) {
        const name = names[Math.floor(random() * names.length)];
        const from = Math.floor(random() * sizes[name]);
        const to = from + Math.floor(random() ** 3 * 12 * BLOCK);
        if (seed === 1 && count % 4 === 3) replace(name);
        const response = await send(new Request(`${url}/${name}`, { headers: { range: `bytes=${from}-${to}` } })).catch(
          () => undefined,
        );
        if (!response) continue;
        expect(response.status).toBe(206);
        const wanted = revisions
          .get(Number(response.headers.get("content-range").split("/")[1]))
          .subarray(from, to + 1);
        const pieces = [];
        const finished = await response.body
          .pipeTo(new WritableStream({ write: (piece) => void pieces.push(piece) }))
          .then(
            () => true,
            () => false,
          );
        const body = Buffer.concat(pieces);
        expect(body.equals(finished ? wanted : wanted.subarray(0, body.length))).toBe(true);
        if (finished) whole++;
      }
    }
    await Promise.all([1, 2, 3, 4, 5, 6].map(client));
    // A replacement can cut short each client's response at most once.
    expect(whole).toBeGreaterThanOrEqual(6 * 40 - 6 * 10);
    expect(cache.stats().evictions).toBeGreaterThan(20);
    await expect.poll(() => [pipeline.stats().active, cache.stats().pinnedBytes], { timeout: 45_000 }).toEqual([0, 0]);
  },
);
