import { once } from "node:events";
import { text } from "node:stream/consumers";
import { afterAll, expect, test } from "vitest";
import { CLI } from "../support/edge.ts";
import { createNamespace } from "../support/network.ts";

const GROUP = "udp://239.1.1.1:5000";
const island = createNamespace("island");
afterAll(() => island.close());

async function run(...args) {
  const child = island.spawn([process.execPath, ...CLI, ...args], { stdio: ["ignore", "ignore", "pipe"] });
  const [stderr, [code]] = await Promise.all([text(child.stderr), once(child, "close")]);
  return { code, stderr };
}

test.each(["--streams=1", "--multiplex=8M"])(
  "replay %s with no route fails with the cause, even in a loop",
  async (flag) => {
    expect(await run("replay", "fixtures/mpeg2-cbr.m2t", GROUP, "--loop", flag)).toEqual({
      code: 1,
      stderr: expect.stringMatching(/destination-unusable: Nothing went to .*ENETUNREACH.*localaddr/),
    });
  },
);

test("a replay too short to be polled fails too", async () => {
  expect(await run("replay", "fixtures/mpeg2-cbr.m2t", GROUP, "--duration", "0.1")).toEqual({
    code: 1,
    stderr: expect.stringContaining("Nothing went to"),
  });
});

test("a port where nobody listens yet is no failure", async () => {
  const flags = ["--duration", "1", "--streams", "3"];
  expect(await run("replay", "fixtures/mpeg2-cbr.m2t", "udp://127.0.0.1:5000", ...flags)).toEqual({
    code: 0,
    stderr: "",
  });
});

test("analyze with no route to a group names the remedy", async () => {
  expect(await run("analyze", GROUP)).toEqual({ code: 1, stderr: expect.stringMatching(/cannot join .*localaddr/) });
});
