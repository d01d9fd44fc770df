import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { CLI } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { closing, titleFolder } from "../../support/stage.ts";

/** Starts sessions, each to a host of its own and so with a socket of its own, until one is refused. */
const HOST = `
  import { createEdge } from ${JSON.stringify(new URL("../../../plugin/index.ts", import.meta.url))};
  const [origin, stateFile, port] = process.argv.slice(1);
  const edge = await createEdge({ origin, stateFile, memory: "32MiB" });
  const play = (title, n) => edge.play({ title, destination: \`udp://127.0.0.\${n}:\${port}\` });
  const first = await play("long.ts", 1);
  let [count, refusal] = [1];
  while (!refusal) await play("long.ts", ++count).then((session) => session.pause(), (error) => (refusal = error));
  await first.seek(100);
  const { position } = first;
  await edge.drain({ timeout: 0 });
  const { failedSaves } = edge.stats().stateFile;
  await edge.close();
  console.log(JSON.stringify({ count, refusal: refusal.message, position, failedSaves }));
`;

test("near the limit of descriptors a new session is refused, and the rest reach the origin and the state file", async () => {
  const { port } = new URL((await closing(startReceiver())).destination);
  const node = [process.execPath, ...CLI.slice(0, 2), "--input-type=module", "-e", HOST];
  const args = [titleFolder(), join(scratchFolder(), "state.json"), port];
  const { stdout } = await promisify(execFile)("sh", ["-c", 'ulimit -n 300 && exec "$@"', "sh", ...node, ...args]);
  expect(JSON.parse(stdout)).toEqual({
    count: expect.toSatisfy((count) => count > 100),
    refusal: expect.stringMatching(/^no-capacity: .* 300 open files/),
    position: expect.closeTo(99.8, 0),
    failedSaves: 0,
  });
});
