import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { startReceiver } from "../support/clients/receiver.ts";
import { CLI, controlClient, TOKEN } from "../support/edge.ts";
import { scratchFolder } from "../support/scratch.ts";
import { closing, stage, titleFolder } from "../support/stage.ts";

function fullPipe() {
  const path = join(scratchFolder(), "pipe");
  execFileSync("mkfifo", [path]);
  const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
  writeSync(fd, Buffer.alloc(4 << 20));
  return fd;
}

test.for([
  ["a full disk", () => openSync("/dev/full", "a")],
  ["a reader that has stopped", fullPipe],
  ["a reader that has gone", () => "pipe"],
])("stdout to %s stops neither a stream nor the exit", async ([, open]) => {
  const [receiver, stdout] = [await closing(startReceiver()), open()];
  const flags = `--listen 0 --memory 32MiB --drain-timeout 0 --token ${TOKEN}`.split(" ");
  const child = spawn(process.execPath, [...CLI, "serve", "--origin", titleFolder(), ...flags], {
    stdio: ["ignore", stdout, "pipe"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  if (child.stdout) child.stdout.destroy();
  else closeSync(stdout);
  const [line] = await once(createInterface(child.stderr), "line");
  const api = controlClient(line.split(" ").at(-1));
  expect((await api("POST", "sessions", { title: "long.ts", destination: receiver.destination })).status).toBe(201);
  await receiver.received(20_000);
  expect((await api("GET", "health")).status).toBe(200);
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([0, null]);
});

test("a host's logger that throws costs no event and no stream", async () => {
  const fail = () => {
    throw new Error("ENOSPC");
  };
  const { edge, destination } = await stage({ logger: { debug: fail, info: fail, warn: fail, error: fail } });
  const types = [];
  edge.on("session", ({ type }) => types.push(type));
  await (await edge.play({ title: "short.ts", destination })).finished;
  expect(types).toEqual(["started", "ended"]);
});
