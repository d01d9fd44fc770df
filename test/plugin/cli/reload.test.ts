import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ask } from "../../support/clients/http.ts";
import { controlClient, startServe } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { PATIENT, titleFolder } from "../../support/stage.ts";

async function serveWith(name, text) {
  const file = join(scratchFolder({ [name]: text }), name);
  const served = await startServe(["--origin", titleFolder(), "--config", file]);
  onTestFinished(() => served.stop());
  const verdicts = () => served.output.stderr.match(/^The settings were.*/gm) ?? [];
  return {
    ...served,
    reads: async (token) => (await controlClient(served.url, token)("GET", "stats")).status === 200,
    async reload(text) {
      const before = verdicts().length;
      writeFileSync(file, text);
      served.child.kill("SIGHUP");
      await expect.poll(verdicts, PATIENT).toHaveLength(before + 1);
      return verdicts().at(-1);
    },
  };
}

test("SIGHUP takes a good file whole, and of a bad one nothing", async () => {
  const { reload, reads, api, output } = await serveWith("edge.yaml", "readToken: first\nlogLevel: silent");
  expect(await reload("readToken: second\n  logLevel: [")).toMatch(/not reloaded: .*not valid YAML at line/);
  expect(await reload("readToken: second\nburstMs: 3")).toMatch(/not reloaded: .*"burstMs" needs a restart/);
  expect([await reads("first"), await reads("second"), output.stdout]).toEqual([true, false, ""]);

  expect(await reload("logLevel: info")).toBe("The settings were reloaded.");
  expect(await reads("first")).toBe(false);
  await api("POST", "sessions", { title: "long.ts", destination: "udp://127.0.0.1:9" });
  await expect.poll(() => output.stdout, PATIENT).toContain("session started");
});

test.for([
  ["edge.mjs", "export default"],
  ["edge.cjs", "module.exports ="],
])("SIGHUP runs %s again", async ([name, lead]) => {
  const { reload, reads } = await serveWith(name, `${lead} { readToken: "first", match: () => true }`);
  await reload(`${lead} { readToken: "second", match: () => true }`);
  expect([await reads("first"), await reads("second")]).toEqual([false, true]);
});

test("cors opens media, its errors and its preflights to the listed web origins, and never the API", async () => {
  const { url, reload } = await serveWith("edge.yaml", "cors: https://TV.example:443/");
  const from = async (origin, path = "/short.ts") => (await ask(url, path, { origin })).headers;
  const allowed = { "access-control-allow-origin": "https://tv.example", "access-control-allow-credentials": "true" };
  expect(await from("https://tv.example")).toMatchObject({
    ...allowed,
    vary: "Origin",
    "access-control-expose-headers": expect.stringContaining("content-range"),
  });
  expect(await from("https://tv.example", "/missing.ts")).toMatchObject(allowed);
  const asked = { origin: "https://tv.example", "access-control-request-headers": "range" };
  expect(await ask(url, "/short.ts", asked, { method: "OPTIONS" })).toMatchObject({
    status: 204,
    headers: { ...allowed, "access-control-allow-headers": "range" },
  });
  for (const headers of [await from("https://other.example"), await from("https://tv.example", "/_slicecast/health")])
    expect(headers["access-control-allow-origin"]).toBeUndefined();

  expect(await reload("cors: tv.example")).toMatch(/not reloaded: cors.*a scheme and a host/);
  await reload("cors: '*'");
  const open = await from("https://other.example");
  expect([open["access-control-allow-origin"], open["access-control-allow-credentials"]]).toEqual(["*", undefined]);
});
