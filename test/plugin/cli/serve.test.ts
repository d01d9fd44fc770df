import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { runCli, startServe } from "../../support/edge.ts";
import { closing, PATIENT, stage, titleFolder } from "../../support/stage.ts";

async function serve(...args) {
  const served = await startServe(...args);
  onTestFinished(() => served.stop());
  return served;
}

test("a signal drains, a second one ends the wait, and the log has each event but not the token", async () => {
  const { destination } = await closing(startReceiver());
  const args = ["--origin", titleFolder(), "--drain-timeout", "600"];
  const { api, child, stop, token } = await serve(args, { env: { SLICECAST_TOKEN: "" } });
  expect((await api("POST", "sessions", { id: "a", title: "long.ts", destination })).status).toBe(201);
  child.kill("SIGTERM");
  await expect.poll(async () => (await api("GET", "health")).status, PATIENT).toBe(503);
  expect((await api("GET", "sessions/a")).body.state).toBe("playing");
  const { code, stdout } = await stop("SIGINT");
  expect(code).toBe(0);
  const lines = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(lines.filter(({ session }) => session)).toMatchObject([
    { type: "started" },
    { type: "ended", session: { id: "a", endReason: "shutdown" } },
  ]);
  expect(token).toHaveLength(32);
  expect(stdout).not.toContain(token);
});

test("after SIGKILL the next process resumes the session near where it was", async () => {
  const receiver = await closing(startReceiver());
  const origin = titleFolder();
  const stateFile = join(origin, "state.json");
  const args = ["--origin", origin, "--state-file", stateFile];
  const first = await serve(args);
  await first.api("POST", "sessions", { id: "a", title: "long.ts", destination: receiver.destination });
  await first.api("PATCH", "sessions/a", { position: 50 });
  const savedPosition = () => JSON.parse(readFileSync(stateFile, "utf8")).sessions[0]?.session.position;
  await expect.poll(savedPosition, PATIENT).toBeGreaterThan(49);
  await first.stop("SIGKILL");

  const { api } = await serve(args);
  await receiver.received(receiver.length + 5000);
  const { body } = await api("GET", "sessions/a");
  expect(body.state).toBe("playing");
  expect(body.position).toBeGreaterThan(48);
});

test("wrong usage exits with 2, and a failure with 1", async () => {
  const { url } = await stage();
  const runs = await Promise.all(
    [
      ["serve", "--origin", ".", "--memroy", "1g"],
      ["serve", "--origin", ".", "--listen", "0", "--memory", "100000GiB"],
      ["serve", "--origin", ".", "--listen", new URL(url).host],
    ].map((args) => runCli(args)),
  );
  expect(runs).toMatchObject([
    { code: 2, stderr: expect.stringContaining("Did you mean --memory?") },
    { code: 2, stderr: expect.stringMatching(/^slicecast: invalid-option: memory: .* is more than the/) },
    { code: 1, stderr: expect.stringContaining("another process listens there") },
  ]);
});
