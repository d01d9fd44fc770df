import { once } from "node:events";
import { createServer } from "node:http";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test } from "vitest";
import { keyOfPath } from "../../../adapters/origins/keys.ts";
import { redirectHostMatcher } from "../../../adapters/origins/redirect-hosts.ts";
import { cacheOf, originOf } from "../../support/cache.ts";

const redirect = (location, headers = {}) => ({ status: 302, headers: { location, ...headers } });
const credentials = { originHeaders: { "x-key": "secret", cookie: "key=secret" }, sign: (url) => `${url}?sig=secret` };

describe("another host", () => {
  test.for(["a redirect host", "a mirror"])("gets no credentials after a redirect, as %s", async (role) => {
    const other = await originOf({ film: "moved" });
    const first = await originOf({}, { fault: () => redirect(`${other.url}film`) });
    const base = `${first.url.replace("//", "//me:secret@")}?key=secret`;
    const { open, read } =
      role === "a mirror"
        ? cacheOf([base, other.url], credentials)
        : cacheOf(base, { ...credentials, redirectHosts: [other.url] });
    expect(String(await read(await open("film")))).toBe("moved");
    expect(first.requests[0].headers["x-key"]).toBe("secret");
    expect(JSON.stringify(other.requests)).not.toMatch(/secret|authorization/);
  });

  test("that a playlist names gets no credentials, and is never asked in the origin's place", async () => {
    const other = await originOf({ film: "other's", "0.ts": "segment" });
    const origin = await originOf({ list: "x" });
    const { cache, open, read } = cacheOf(origin.url, { ...credentials, redirectHosts: [`127.0.0.1:${other.port}`] });
    expect(String(await read(await open(cache.resolve(await open("list"), `${other.url}0.ts`))))).toBe("segment");
    await expect(open("film")).rejects.toMatchObject({ code: "title-not-found" });
    expect(other.requests.map(({ url }) => url)).toEqual(["/0.ts"]);
    expect(JSON.stringify(other.requests)).not.toMatch(/secret/);
  });

  test("that is a mirror gets the credentials when it is asked itself", async () => {
    const [first, second] = [await originOf({}), await originOf({ film: "x" })];
    await cacheOf([first.url, second.url], credentials).open("film");
    expect(second.requests[0]).toMatchObject({ url: "/film?sig=secret", headers: { "x-key": "secret" } });
  });

  test.for([
    [
      "CDN.example",
      ["http://cdn.example", "https://cdn.example:8443"],
      ["http://a.cdn.example", "http://xcdn.example"],
    ],
    ["cdn.example:443", ["https://cdn.example"], ["http://cdn.example", "https://cdn.example:8443"]],
    ["cdn.example:80", ["http://cdn.example"], ["https://cdn.example"]],
    ["https://cdn.example/", ["https://cdn.example"], ["http://cdn.example:443", "https://cdn.example:8443"]],
    ["*.cdn.example", ["https://a.b.cdn.example"], ["https://cdn.example", "https://acdn.example"]],
    ["[::1]:81", ["http://[::1]:81"], ["http://[::1]"]],
  ])("is matched by the entry %s", ([entry, allowed, refused]) => {
    const matches = redirectHostMatcher([entry]);
    expect([...allowed, ...refused].filter((url) => matches(new URL(url)))).toEqual(allowed);
  });

  test.for(["*", "a/path", "me:secret@a", "ftp://a", "a:99999", "a b"])("cannot be listed as %s", (entry) => {
    expect(() => redirectHostMatcher([entry])).toThrow(/^invalid-option: redirectHosts: entry 1 must be a host/);
  });
});

describe("a playlist's cookies", () => {
  const setting = (cookies) => ({
    fault: ({ name }) => cookies[name] && { headers: { "set-cookie": cookies[name] } },
  });
  const sent = ({ requests }) => requests.map(({ name, headers }) => [name, headers.cookie]);

  test("go with what it lists, by their own rules, and with nothing else", async () => {
    const other = await originOf({ "1.ts": "x" });
    const files = { "a.m3u8": "x", "b.m3u8": "x", "v/v.m3u8": "x", "v/0.ts": "x", film: "x" };
    const origin = await originOf(
      files,
      setting({
        "a.m3u8": ["a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT", "deep=1; Path=/v", "old=1; Max-Age=0", "x=1; Path=/x"],
        "v/v.m3u8": "a=2; Path=/",
        film: "film=1",
      }),
    );
    const { cache, open } = cacheOf(origin.url, { redirectHosts: [other.url] });
    await open("film");
    const variant = await open(cache.resolve(await open("a.m3u8"), "v/v.m3u8"));
    const segment = await open(cache.resolve(variant, "0.ts"));
    await open(cache.resolve(variant, `${other.url}1.ts`));
    expect(await open(cache.resolve(await open("b.m3u8"), "v/0.ts"))).not.toBe(segment);
    await open("film", { maxAge: 0 });
    expect(sent(origin)).toEqual([
      ["film", undefined],
      ["a.m3u8", undefined],
      ["v/v.m3u8", "deep=1; a=1"],
      ["v/0.ts", "deep=1; a=2"],
      ["b.m3u8", undefined],
      ["v/0.ts", undefined],
      ["film", undefined],
    ]);
    expect(sent(other)).toEqual([["1.ts", undefined]]);
    expect(() => keyOfPath(segment.key)).toThrow(/^title-not-allowed/);
  });

  test("may be set by a redirect on the way to it", async () => {
    const fault = ({ name }) => name === "play" && redirect("/a.m3u8", { "set-cookie": "a=1" });
    const origin = await originOf({ "a.m3u8": "x", "0.ts": "x" }, { fault });
    const { cache, open } = cacheOf(origin.url, { originHeaders: { cookie: "own=1" } });
    await open(cache.resolve(await open("play"), "0.ts"));
    expect(sent(origin).map(([, cookie]) => cookie)).toEqual(["own=1", "own=1; a=1", "own=1; a=1"]);
  });

  test("do not pile up when each reload sets a new one", async () => {
    let count = 0;
    const fault = () => ({ headers: { "set-cookie": `c${count++}=${"x".repeat(1000)}` } });
    const origin = await originOf({ "a.m3u8": "x" }, { fault });
    const { open } = cacheOf(origin.url);
    for (let n = 0; n < 30; n++) await open("a.m3u8", { maxAge: 0 });
    expect(Math.max(...sent(origin).map(([, cookie = ""]) => cookie.length))).toBeLessThan(8192);
    expect(sent(origin).at(-1)[1]).toContain("c28=");
  });
});

test.for(["acl=%2f*~hmac=ab", "channel//hd"])(
  "an entry may lie under %s, but a viewer's path may not",
  async (folder) => {
    const origin = await originOf({ "vod/list": "x", [`vod/${decodeURIComponent(folder)}/v`]: "x" });
    const { cache, open } = cacheOf(`${origin.url}vod/?key=1`);
    const variant = await open(cache.resolve(await open("list"), `${folder}/v`));
    await expect(open(cache.resolve(variant, "0.ts"))).rejects.toMatchObject({ code: "title-not-found" });
    await expect(open(`${folder}/v`)).rejects.toMatchObject({ code: "title-not-allowed" });
    expect(() => keyOfPath(variant.key)).toThrow(/^title-not-allowed/);
    expect(origin.requests.slice(1).map(({ url }) => url)).toEqual([
      `/vod/${folder}/v?key=1`,
      `/vod/${folder}/0.ts?key=1`,
    ]);
  },
);

test("an origin function may return what fetch has decompressed", async () => {
  const text = "#EXTM3U\n".repeat(100);
  const server = createServer((_, response) => response.setHeader("content-encoding", "gzip").end(gzipSync(text)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { open, read } = cacheOf(() => fetch(`http://127.0.0.1:${server.address().port}/`));
  const version = await open("a.m3u8");
  expect([String(await read(version)), version.headers["content-encoding"]]).toEqual([text, undefined]);
});
