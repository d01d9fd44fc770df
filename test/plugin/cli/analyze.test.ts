import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { analyseFile, analyseUrl } from "../../../plugin/analysis/inputs.ts";
import { analyzeCommand } from "../../../plugin/cli/analyze.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { runCli, spawnCli } from "../../support/edge.ts";
import { captureOf, cut, datagramsOf, overIp, shiftPcr } from "../../support/media/faults.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { synthetic } from "../../support/synthetic.ts";

const BITRATE = 500_000;
const clean = synthetic({ duration: 1.92, bitrate: BITRATE });
const holed = Buffer.concat(cut(clean).toSpliced(300, 7));
const jumping = Buffer.from(clean);
for (const packet of cut(jumping).slice(300)) shiftPcr(packet, -5);

const saved = (bytes, name = "title.ts") => join(scratchFolder({ [name]: bytes }), name);

/** Runs the command in this process. */
async function analyze(...args) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  const quiet = { writeErr() {} };
  try {
    await analyzeCommand().exitOverride().configureOutput(quiet).parseAsync(args, { from: "user" });
    return { code: process.exitCode ?? 0, stdout: log.mock.calls.join("\n") };
  } finally {
    process.exitCode = undefined;
    log.mockRestore();
  }
}

async function freePort() {
  const receiver = await startReceiver();
  await receiver.close();
  return receiver.port;
}

test("the exit code tells a sound stream, a faulty one, a failed job and wrong usage apart", async () => {
  const runs = [[saved(clean)], [saved(holed)], [saved("<html>")], [saved(clean), "--fail-on", "3.9"]];
  expect(await Promise.all(runs.map((args) => runCli(["analyze", ...args])))).toMatchObject([
    { code: 0, stdout: expect.stringMatching(/256 h264.*PASSED: .*no errors\n$/s) },
    { code: 3, stdout: expect.stringMatching(/FAILED: .*1\.4 Continuity/) },
    { code: 1, stderr: expect.stringContaining("it looks like an HTML page") },
    { code: 2, stderr: expect.stringContaining('"3.9" is not a check') },
  ]);
});

test.each([
  [[], 0],
  [["--fail-on", "2"], 3],
  [["--fail-on", "1.4, 2.3"], 3],
  [["--fail-on", "2.3B", "--fail-on", "1"], 3],
  [["--fail-on", "2.3a"], 0],
  [["--fail-on", "all", "--ignore", "2.3b,3"], 0],
])("with %j, a jump of the clock exits with %i", async (args, code) => {
  expect((await analyze(saved(jumping), ...args)).code).toBe(code);
});

test.each([
  [["--duration", "soon"], "It must be seconds"],
  [["--flow", "5000"], "--flow is for captures"],
  [["--streams", "2"], "--streams is for udp://"],
  [["--html", "/no/such/folder/report.html"], "cannot be written"],
])("%j is refused", async (args, cause) => {
  await expect(analyze(saved(clean), ...args)).rejects.toThrow(cause);
});

test("what is not a readable stream is named", async () => {
  await expect(analyze(saved(""))).rejects.toThrow("an empty file");
  await expect(analyze(scratchFolder())).rejects.toThrow("EISDIR");
  await expect(analyze(join(scratchFolder(), "gone.ts"))).rejects.toThrow("gone.ts cannot be read");
  await expect(analyze("srt://127.0.0.1:1")).rejects.toThrow("must be a file, or a valid http://");
  await expect(analyze("/dev/zero")).rejects.toThrow("not a transport stream");
});

test("JSON has the counts by number, and JUnit a failure for each failed check", async () => {
  const junit = join(scratchFolder(), "report.xml");
  const { stdout } = await analyze(saved(holed, `a&b <"c">\x1b.ts`), "--json", "--junit", junit);
  const { errors, verdict, faults } = JSON.parse(stdout);
  expect([verdict, errors["1.1"], errors["1.4"]]).toEqual(["failed", 0, faults.length]);
  const xml = readFileSync(junit, "utf8");
  expect(xml).toContain('a&amp;b &lt;&quot;c&quot;&gt;\ufffd.ts" tests="18" failures="1"');
  expect(xml).toMatch(/name="1\.4 Continuity"><failure [^>]*>PID \d+ .* byte \d+/);
});

test("a duration stops the reading", async () => {
  expect((await analyseFile(saved(clean), { duration: 1 })).duration).toBeCloseTo(1.05, 1);
});

test("a capture's times give the jitter, and its loss can fail the stream by itself", async () => {
  const sent = datagramsOf(clean, "rtp", BITRATE).map((one, n) => ({ ...one, time: one.time + (n % 2) * 0.007 }));
  const frames = [...overIp(sent.toSpliced(40, 2), 5000), ...overIp(sent, 5002)];
  const path = saved(captureOf(frames, { format: "pcapng" }));
  const { code, stdout } = await analyze(path, "--flow", "5000", "--json", "--fail-on", "loss");
  expect(code).toBe(3);
  expect(JSON.parse(stdout)).toMatchObject({ delivery: { jitterMs: expect.closeTo(7, 1), rtp: { lost: 2 } } });
  expect((await analyze(path, "--flow", "5000")).stdout).toContain("Errors from delivery");
  expect((await analyze(path, "--flow", "5002", "--fail-on", "all")).code).toBe(0);
});

test("a URL is read with its credentials, which reach no report and no error", async () => {
  const server = createServer(({ url, headers }, response) => {
    const isAllowed = url?.endsWith("?key=secret") && headers.authorization === `Basic ${btoa("me:se/cret")}`;
    if (url?.startsWith("/cut")) response.write(clean, () => response.destroy());
    else response.writeHead(isAllowed ? 200 : 403).end(clean);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const read = (path) => analyseUrl(new URL(`http://me:se%2Fcret@${host}${path}`));
  expect(await read("/a.ts?key=secret")).toMatchObject({ source: `http://${host}/a.ts`, bytes: clean.length });
  await expect(read("/a.ts?key=old")).rejects.toMatchObject({ detail: `http://${host}/a.ts answered with status 403` });
  await expect(read("/cut.ts")).rejects.toThrow("cut.ts cannot be read");
});

test("silence fails", async () => {
  const { code, stdout } = await runCli(["analyze", `udp://127.0.0.1:${await freePort()}`, "--duration", "0.1"]);
  expect([code, stdout]).toEqual([3, expect.stringContaining("nothing was received")]);
});

test("live, it says when it listens, measures the loss and jitter that were put in, and reports on Ctrl-C", async () => {
  const port = await freePort();
  const { child, output, exited } = spawnCli(["analyze", `rtp://127.0.0.1:${port}`, "--json"]);
  const socket = createSocket("udp4");
  onTestFinished(() => void [child.kill("SIGKILL"), socket.close()]);
  await once(child.stderr, "data");
  expect(output.stderr).toContain(`listening on rtp://127.0.0.1:${port}`);

  // The machine may add any delay of its own, so each datagram's true delay is known only between two readings.
  const send = promisify(socket.send).bind(socket);
  const delays = [];
  const sent = datagramsOf(clean, "rtp", BITRATE);
  const start = performance.now();
  for (const [n, { payload, time }] of sent.entries()) {
    const late = () => performance.now() - start - time * 1000;
    await new Promise((resolve) => setTimeout(resolve, (n % 10 === 5 ? 15 : 0) - late()));
    if (n === 30 || n === 61) continue;
    const least = late();
    await send(payload, port, "127.0.0.1");
    delays.push({ least, most: late() });
  }
  child.kill("SIGINT");
  const { code, stdout } = await exited;
  const { delivery } = JSON.parse(stdout);
  expect([code, delivery.rtp.lost]).toEqual([3, 2]);
  const spread = (some, high, low) => Math.max(...some.map((d) => d[high])) - Math.min(...some.map((d) => d[low]));
  // Datagrams before the first PCR and after the last have no time.
  expect(delivery.jitterMs).toBeGreaterThan(spread(delays.slice(4, -4), "least", "most") - 1);
  expect(delivery.jitterMs).toBeLessThan(spread(delays, "most", "least") + 1);
});
