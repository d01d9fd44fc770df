import { execFileSync } from "node:child_process";
import { appendFileSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { keyOfTitle } from "../../../adapters/origins/keys.ts";
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { BLOCK, cacheOf, noise, originOf } from "../../support/cache.ts";
import { scratchFolder } from "../../support/scratch.ts";

const film = noise(5 * BLOCK + 7);
const redirect = (location) => ({ status: 302, headers: { location } });

describe("an HTTP origin", () => {
  test("gets the key as it was under its base path, with the base's query, password and headers", async () => {
    const origin = await originOf({ "vod/a b": "x" });
    const base = `http://me:p%40ss@127.0.0.1:${origin.port}/vod?key=1`;
    await cacheOf(base, { originHeaders: { "X-Token": "t" } }).open("%61%20b?q=%7e");
    const headers = { authorization: `Basic ${btoa("me:p@ss")}`, "x-token": "t", "accept-encoding": "identity" };
    expect(origin.requests).toMatchObject([{ url: "/vod/%61%20b?q=%7e&key=1", headers }]);
  });

  test("has every request signed anew, and the signature is no part of the key", async () => {
    const origin = await originOf({ film });
    let signatures = 0;
    const { open, read } = cacheOf(origin.url, { sign: async (url) => `${url}?sig=${++signatures}` });
    const version = await open("film");
    await read(version, 4 * BLOCK);
    expect(await open("film")).toBe(version);
    expect(origin.requests.map(({ url }) => url).slice(0, 2)).toEqual(["/film?sig=1", "/film?sig=2"]);
  });

  test("may redirect to a configured host, which does not get another's password; entries follow the redirect", async () => {
    const second = await originOf({ "store/list": "moved", "store/0.ts": "segment" });
    const first = await originOf({}, { fault: () => redirect(`${second.url}store/list`) });
    const { cache, open, read } = cacheOf([first.url.replace("//", "//me:secret@"), `${second.url}vod/`]);
    const version = await open("list");
    expect(String(await read(version))).toBe("moved");
    expect(String(await read(await open(cache.resolve(version, "0.ts"))))).toBe("segment");
    expect(cache.resolve(version, "../vod/a b.ts?x=1")).toBe("a%20b.ts?x=1");
    expect(second.requests.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
  });

  test("cannot lead to another host by a redirect, an entry or a key", async () => {
    const other = await originOf({ film });
    const origin = await originOf(
      { list: "x" },
      { fault: ({ name }) => name === "film" && redirect(`${other.url}film`) },
    );
    const { cache, open } = cacheOf(origin.url);
    await expect(open("film")).rejects.toThrow(`redirects to http://127.0.0.1:${other.port}, which is not among`);
    const version = await open("list");
    for (const uri of [`${other.url}film`, `//127.0.0.1:${other.port}/film`, "file:///film", "a%2f..%2f..%2fb"]) {
      expect(() => cache.resolve(version, uri)).toThrow(/^title-not-allowed/);
    }
    for (const key of [`${other.url}film`, `url ${other.url}film`, `/127.0.0.1:${other.port}/film`, "../film"]) {
      await expect(open(key)).rejects.toMatchObject({ code: "title-not-allowed" });
    }
    expect(other.connections).toBe(0);
  });
});

describe("a folder", () => {
  test("serves its files whatever their names, also through a link that stays inside", async () => {
    const folder = scratchFolder({ "电影 #2 100%.ts": film });
    writeFileSync(Buffer.from(`${folder}/caf\xe9.ts`, "latin1"), "latin");
    symlinkSync("电影 #2 100%.ts", join(folder, "link.ts"));
    const { open, read, stream } = cacheOf(folder);
    expect((await stream(await open(keyOfTitle("电影 #2 100%.ts")))).equals(film)).toBe(true);
    expect((await read(await open("link.ts?ignored"))).equals(film)).toBe(true);
    expect(String(await read(await open("caf%E9.ts")))).toBe("latin");
  });

  test("serves nothing outside itself, and nothing but regular files", async () => {
    const parent = scratchFolder({ "media-secret": "secret" });
    const folder = join(parent, "media");
    mkdirSync(join(folder, "sub"), { recursive: true });
    symlinkSync("../media-secret", join(folder, "file"));
    symlinkSync("..", join(folder, "up"));
    execFileSync("mkfifo", [join(folder, "pipe")]);
    const { open } = cacheOf(folder);
    for (const key of [
      "file",
      "up/media-secret",
      "../media-secret",
      "%2e%2e/media-secret",
      "url ../../../media-secret",
    ]) {
      await expect(open(key), key).rejects.toMatchObject({ code: "title-not-allowed" });
    }
    for (const key of ["sub", "pipe", "absent", "x".repeat(300)]) {
      await expect(open(key), key).rejects.toMatchObject({ code: "title-not-found" });
    }
  });

  test("gives no byte of a file that was overwritten, and follows one that grows", async () => {
    const folder = scratchFolder({ film, live: film.subarray(0, 1000) });
    const { cache, open, read } = cacheOf(folder, { growing: (key) => key === "live" });
    const [version, live] = [await open("film"), await open("live")];
    await read(version, 0, 1);
    writeFileSync(join(folder, "film"), noise(film.length, 1));
    await expect(read(version)).rejects.toMatchObject({ code: "title-changed" });
    appendFileSync(join(folder, "live"), film.subarray(1000));
    expect(await cache.grow(live, {})).toBe(true);
    expect((await read(live)).equals(film)).toBe(true);
  });
});

test("the host's function may pass the request on, or answer with a whole body and no header at all", async () => {
  const origin = await originOf({ film });
  const passing = (request) => fetch(new URL(new URL(request.url).pathname, origin.url), request);
  for (const answer of [passing, () => new Response(film)]) {
    const { open, stream } = cacheOf(answer);
    expect((await stream(await open("film"))).equals(film)).toBe(true);
  }
  expect(origin.sentBytes()).toBe(film.length);
});

test.for([
  [{ origin: "ftp://me:hunter2@host/" }, "neither an http"],
  [{ origin: "http://me:hunter2@bad host/" }, "entry 1"],
  [{ origin: ["http://host/", "/folder"] }, "entry 2"],
  [{ origin: "/no/such/folder" }, "ENOENT"],
  [{ origin: "http://host/", originHeaders: { token: "hunter2\r\nx: y" } }, "originHeaders"],
  [{ origin: "http://host/", originHeaders: { Range: "hunter2" } }, "Range"],
  [{ origin: "https://host/", ca: "-----BEGIN hunter2" }, "ca:"],
])("bad options number %# are refused by name, without their secret", ([options, cause]) => {
  expect(() => createOrigin(options)).toThrow(new RegExp(`^invalid-option(?!.*hunter2).*${cause}`));
});

test("no failure gives a secret away", async () => {
  const faults = {
    denied: { status: 403 },
    cut: { end: "reset" },
    away: redirect("http://me:hunter2@127.0.0.1:1/?hunter2"),
  };
  const origin = await originOf({}, { fault: ({ name }) => faults[name] });
  const fail = (url) => {
    throw new Error(`${url.url ?? url} hunter2`);
  };
  const base = `http://me:hunter2@127.0.0.1:${origin.port}/?key=hunter2`;
  const caches = [
    cacheOf(base, { originHeaders: { token: "hunter2" }, sign: (url) => `${url}&sig=hunter2` }),
    cacheOf(base, { sign: fail }),
    cacheOf(fail),
  ];
  const opens = caches.flatMap(({ open }) =>
    ["denied", "cut", "away", "absent", "../x"].map((key) => open(`${key}?t=hunter2`)),
  );
  const results = await Promise.allSettled(opens);
  expect(results.filter(({ status }) => status === "rejected")).toHaveLength(15);
  expect(inspect([results, caches.map(({ cache }) => [cache.stats(), cache.describe()])], { depth: 9 })).not.toContain(
    "hunter2",
  );
});
