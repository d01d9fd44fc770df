import { spawnSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { docExample } from "../../support/docs.ts";
import { startServe } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { closing, PATIENT, titleFolder } from "../../support/stage.ts";

const unit = docExample("operations.md", "ini");

test("systemd finds nothing wrong with the manual's unit", () => {
  const program = join(scratchFolder({ slicecast: "#!/bin/sh\n" }), "slicecast");
  chmodSync(program, 0o755);
  const folder = scratchFolder({ "slicecast.service": unit.replace("/usr/local/bin/slicecast", program) });
  const { status, stderr } = spawnSync("systemd-analyze", ["verify", join(folder, "slicecast.service")], {
    encoding: "utf8",
  });
  expect({ status, faults: stderr?.split("\n").filter((line) => line.includes("slicecast")) }).toEqual({
    status: 0,
    faults: [],
  });
});

test("the unit's command carries a session through a restart", async () => {
  const receiver = await closing(startReceiver());
  const folder = scratchFolder({ "edge.yaml": `origin: ${titleFolder()}\n` });
  const args = /^ExecStart=\S+ serve (.*)$/m
    .exec(unit)[1]
    .replace(/\/(etc|var\/lib)\/slicecast/g, folder)
    .split(" ");
  const first = await startServe(args);
  onTestFinished(() => first.stop());
  await first.api("POST", "sessions", { id: "a", title: "long.ts", destination: receiver.destination, start: 30 });
  expect((await first.stop("SIGTERM")).code).toBe(0);
  expect(existsSync(join(folder, "state.json"))).toBe(true);

  const second = await startServe(args);
  onTestFinished(() => second.stop());
  await expect.poll(async () => (await second.api("GET", "sessions/a")).body.state, PATIENT).toBe("playing");
  await receiver.received(receiver.length + 1);
  expect((await second.api("GET", "sessions/a")).body.position).toBeGreaterThan(29);
});
