import { execFile } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { startReceiver } from "../support/clients/receiver.ts";
import { scratchFolder } from "../support/scratch.ts";
import { closing, SHORT } from "../support/stage.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const { devDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const ADDON = "node_modules/slicecast/addon";
// Under "npm run", these would point the inner npm at the checkout.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_(?!config_)|prefix$/.test(name)));

const HOST = `
  import { createEdge } from "slicecast";
  import { slicecast as fastify } from "slicecast/fastify";
  import { slicecast as mediaServer } from "slicecast/node-media-server";
  const edge = await createEdge({ origin: ".", memory: "32MiB" });
  const film = await edge.fetch(new Request("http://edge/film.ts"));
  const page = await edge.fetch(new Request("http://edge/_slicecast/"));
  console.log((await film.arrayBuffer()).byteLength, page.status, typeof fastify, typeof mediaServer);
  await edge.close();`;

const TYPED = `${HOST}
  import { createServer } from "node:http";
  import type { Session } from "slicecast";
  import Fastify from "fastify";
  createServer(edge.middleware);
  Fastify().register(fastify, { edge, prefix: "/vod" });
  const session: Session = await edge.play({ title: "a.ts", destination: "udp://127.0.0.1:5000" });
  // @ts-expect-error
  await session.seek({ seconds: 5 });
  // @ts-expect-error
  await createEdge({ origin: ".", heat: "warm" });`;

/** A project outside the checkout. */
function project() {
  const cwd = scratchFolder({ "package.json": "{}", "host.mjs": HOST, "typed.mts": TYPED, "film.ts": SHORT });
  const run = (command, ...args) => promisify(execFile)(command, args, { cwd, env });
  const install = (...args) => run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...args);
  async function expectToWork() {
    expect((await run("node", "host.mjs")).stdout).toBe(`${SHORT.length} 200 function function\n`);
    const receiver = await closing(startReceiver());
    await run("npx", "--no", "slicecast", "replay", "film.ts", receiver.destination);
    expect((await receiver.received(SHORT.length)).equals(SHORT)).toBe(true);
  }
  const checkTypes = () =>
    run(
      join(ROOT, "node_modules/.bin/tsc"),
      ..."--noEmit --strict --module nodenext --target es2023 --types node typed.mts".split(" "),
    ).catch(({ stdout }) => expect.fail(stdout));
  return { cwd, run, install, expectToWork, checkTypes };
}

const TYPES = ["@types/node", "fastify"].map((name) => `${name}@${devDependencies[name]}`);

describe("installed outside the checkout", { timeout: 600_000 }, () => {
  test("the tarball works with no install script, and builds its addon where the packed one does not load", async () => {
    const { cwd, run, install, expectToWork, checkTypes } = project();
    const [{ filename }] = JSON.parse((await run("npm", "pack", "--ignore-scripts", "--json", ROOT)).stdout);
    await install("--ignore-scripts", `./${filename}`, ...TYPES);
    await expectToWork();
    await checkTypes();

    const elsewhere = "data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})";
    await expect(run("node", "--import", elsewhere, "host.mjs")).rejects.toThrow("Linux only, and this is darwin");

    writeFileSync(join(cwd, ADDON, "build/Release/slicecast.node"), "built for another machine");
    await expect(run("env", "CXX=no-such-compiler", "node", "host.mjs")).rejects.toThrow(
      "apt-get install g++ cmake make",
    );
    await expectToWork();
  });

  test("a git URL builds and works", async () => {
    const { install, expectToWork, checkTypes } = project();
    await install(`git+file://${ROOT}`, ...TYPES);
    await expectToWork();
    await checkTypes();
  });
});
