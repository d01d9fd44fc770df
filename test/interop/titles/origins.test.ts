import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { BLOCK, cacheOf, eventually, noise } from "../../support/cache.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startApache } from "../../support/servers/apache.ts";
import { makeCertificates } from "../../support/servers/certificate.ts";
import { startNginx } from "../../support/servers/nginx.ts";

const film = noise(60 * BLOCK + 5);

async function nginxOf(options = {}, files = { film }) {
  const root = scratchFolder(files);
  const nginx = await startNginx({ root, ...options });
  onTestFinished(nginx.close);
  return { ...nginx, root };
}

test("a title comes from nginx over HTTPS once, and only if its authority is trusted", async () => {
  const { ca, nginx: tls } = makeCertificates(scratchFolder());
  const nginx = await nginxOf(tls);
  await expect(cacheOf(nginx.url).open("film")).rejects.toThrow(/not trusted.*"ca"/);
  const { open, stream } = cacheOf(nginx.url, { ca });
  for (const bytes of await Promise.all([1, 2, 3].map(async () => stream(await open("film"))))) {
    expect(bytes.equals(film)).toBe(true);
  }
  await eventually(async () =>
    expect((await nginx.requests()).reduce((sum, { sent }) => sum + sent, 0)).toBe(film.length),
  );
});

test("nginx with ranges and ETags off carries a title larger than memory over HTTPS, to a slow reader", async () => {
  const { ca, nginx: tls } = makeCertificates(scratchFolder());
  const nginx = await nginxOf({ ...tls, server: `${tls.server} max_ranges 0; etag off;` });
  const { cache, open, stream } = cacheOf(nginx.url, { ca, memory: 16 * BLOCK });
  const bytes = await stream(await open("film"), { onBytes: () => new Promise((resolve) => setTimeout(resolve, 2)) });
  expect(bytes.equals(film)).toBe(true);
  expect(cache.stats().originRequests).toBe(1);
});

test("a file that grows under nginx, whose ETag changes at every append, stays one version", async () => {
  const nginx = await nginxOf({}, { film: film.subarray(0, 10_000) });
  const { cache, open, read } = cacheOf(nginx.url, { growing: () => true });
  const version = await open("film");
  for (const length of [300_000, 20 * BLOCK]) {
    appendFileSync(join(nginx.root, "film"), film.subarray(version.length, length));
    expect(await cache.grow(version, {})).toBe(true);
  }
  appendFileSync(join(nginx.root, "film"), film.subarray(version.length));
  expect(await read(version, 15 * BLOCK, 15 * BLOCK + 9)).toEqual(film.subarray(15 * BLOCK, 15 * BLOCK + 9));
  expect((await read(version)).equals(film.subarray(0, 20 * BLOCK))).toBe(true);
});

test("a file stays one version when Apache's ETag for it turns from weak to strong", async () => {
  const apache = await startApache();
  const { open, read } = cacheOf(apache.url);
  let [version, files] = [undefined, 0];
  await eventually(async () => {
    writeFileSync(join(apache.root, `film${++files}`), film);
    version = await open(`film${files}`);
    expect(version.headers.etag).toMatch(/^W\//);
  });
  await eventually(async () => {
    const { headers } = await fetch(apache.url + version.key, { method: "HEAD" });
    expect(headers.get("etag")).toMatch(/^"/);
  });
  expect((await read(version)).equals(film)).toBe(true);
});
