import { AwsClient } from "aws4fetch";
import { expect, onTestFinished, test, vi } from "vitest";
import { keyOfTitle } from "../../../adapters/origins/keys.ts";
import { createEdge } from "../../../plugin/index.ts";
import { BLOCK, cacheOf, eventually, noise } from "../../support/cache.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startDaemon } from "../../support/servers/daemon.ts";

const [accessKeyId, secretAccessKey] = ["slicecast", "a-secret/with+marks"];

async function startMinio() {
  const settings = [`MINIO_ROOT_USER=${accessKeyId}`, `MINIO_ROOT_PASSWORD=${secretAccessKey}`];
  const quiet = ["MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off", `HOME=${scratchFolder()}`];
  const { url } = await startDaemon(
    (address) => ["env", ...settings, ...quiet, "minio", "server", "--quiet", "--address", address, scratchFolder()],
    "/minio/health/cluster",
  );
  const client = new AwsClient({ accessKeyId, secretAccessKey, service: "s3", region: "us-east-1" });
  const put = async (name, body) => {
    const path = name.split("/").map(encodeURIComponent).join("/");
    expect((await client.fetch(`${url}/${path}`, { method: "PUT", body })).status).toBe(200);
  };
  return { url, put };
}

test("a private bucket on MinIO serves titles by range, to those with its credentials alone", async () => {
  const { url, put } = await startMinio();
  const film = noise(20 * BLOCK + 5);
  const names = ["film.ts", "电影/a b+c (1)!*'&=$@,;:100%?#.ts"];
  await put("library");
  for (const name of names) await put(`library/on demand/${name}`, film);
  await put("library/private.ts", "secret");
  const origin = `s3://library/on demand?endpoint=${url}`;
  onTestFinished(() => void vi.unstubAllEnvs());
  const signIn = (id, secret) =>
    vi.stubEnv("AWS_ACCESS_KEY_ID", id).stubEnv("AWS_SECRET_ACCESS_KEY", secret).stubEnv("AWS_SESSION_TOKEN", "");

  for (const keys of [
    ["", ""],
    [accessKeyId, "wrong"],
  ]) {
    signIn(...keys);
    await expect(cacheOf(origin).open("film.ts")).rejects.toThrow(/answered 403.*AWS_SECRET_ACCESS_KEY/);
  }

  signIn(accessKeyId, secretAccessKey);
  const { cache, open, read, stream } = cacheOf(origin);
  for (const name of names) expect((await stream(await open(keyOfTitle(name)))).equals(film)).toBe(true);
  await eventually(() => expect(cache.stats().originBytes).toBe(2 * film.length));
  const version = await open("film.ts");
  expect(await open("film.ts", { maxAge: 0 })).toBe(version);
  expect((await open("film.ts?tagging")).length).toBe(film.length);
  await expect(open("missing.ts")).rejects.toMatchObject({ code: "title-not-found" });
  await expect(open(cache.resolve(version, "../private.ts"))).rejects.toThrow(/answered 403/);
  await put("library/on demand/film.ts", "new");
  expect(String(await read(await open("film.ts", { maxAge: 0 })))).toBe("new");

  // With its endpoint in the environment, the origin's URL has nothing that looks like a secret.
  vi.stubEnv("AWS_ENDPOINT_URL", url);
  for (const [authorize, status] of [
    [undefined, 403],
    [true, 200],
  ]) {
    const edge = await createEdge({ origin: "s3://library/on demand", memory: "16MiB", authorize });
    onTestFinished(() => edge.close());
    expect((await edge.fetch(new Request("http://edge/film.ts"))).status).toBe(status);
  }
});
