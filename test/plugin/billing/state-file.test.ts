import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createEdge } from "../../../plugin/index.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { CLI } from "../../support/edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startWebhook } from "../../support/servers/webhook.ts";
import { closing, PATIENT, stage, titleFolder } from "../../support/stage.ts";
import { framesIn } from "../../support/synthetic.ts";

const freshOptions = () => ({
  origin: titleFolder(),
  memory: "32MiB",
  stateFile: join(scratchFolder(), "state.json"),
});

test("a second edge refuses a state file that is in use, and takes it once the first has drained", async () => {
  const options = freshOptions();
  const { edge, destination } = await stage(options);
  await edge.play({ id: "a", title: "long.ts", destination });
  await expect(createEdge(options)).rejects.toThrow("is in use by another edge");
  await edge.drain({ timeout: 0 });
  const next = await stage(options);
  await expect.poll(() => next.edge.session("a")?.state, PATIENT).toBe("playing");
});

test("a state file is free again after a crash, and after a start that failed", async () => {
  const options = freshOptions();
  const flags = ["--origin", options.origin, "--memory", "32MiB", "--state-file", options.stateFile];
  const first = spawn(process.execPath, [...CLI, "serve", "--listen", "127.0.0.1:0", ...flags], { stdio: "ignore" });
  onTestFinished(() => void first.kill("SIGKILL"));
  await expect.poll(() => readFileSync(options.stateFile, "utf8"), PATIENT).toContain('"version"');
  await expect(createEdge(options)).rejects.toThrow("is in use by another edge");
  first.kill("SIGKILL");
  await once(first, "exit");

  const taken = new URL((await stage()).url).host;
  await expect(createEdge({ ...options, controlListen: taken })).rejects.toThrow("cannot-listen");
  expect((await stage(options)).edge.stats().stateFile).toMatchObject({ kept: 0 });
});

/** As release 0.1 wrote it. Do not bring it up to date: it stands for the files that operators have. */
function version1([plain, list, paused, qam]) {
  const entry = (request, session, rtsp?) => ({
    request,
    session: {
      id: request.id,
      title: "long.ts",
      item: 0,
      destination: request.destination,
      state: "playing",
      duration: 120,
      scale: 1,
      bitrate: 300_000,
      sentBytes: 1_316_000,
      underruns: 0,
      startedAt: "2026-11-05T19:00:00.000Z",
      playedSeconds: 35.5,
      bufferedSeconds: 4.2,
      skippedBytes: 0,
      lostSegments: 0,
      ...session,
    },
    seenAt: Date.now(),
    rtsp,
  });
  const metadata = { subscriber: 41 };
  const items = [
    { title: "short.ts", to: 0.5 },
    { title: "long.ts", from: 10, to: 110 },
  ];
  const rtpDestination = list.destination.replace("udp:", "rtp:");
  return {
    version: 1,
    sessions: [
      entry(
        { title: "long.ts", destination: plain.destination, start: 5, id: "plain", metadata },
        { position: 40.5, metadata, trouble: { at: "origin", detail: "The origin is slow." } },
      ),
      entry({ items, destination: rtpDestination, loop: true, padTo: 600_000, id: "list" }, { item: 1, position: 60 }),
      entry({ title: "long.ts", destination: paused.destination, id: "paused" }, { state: "paused", position: 80 }),
      entry(
        { title: "long.ts", destination: `${qam.destination}?localaddr=127.0.0.1` },
        { id: "qam", position: 20 },
        {
          id: "0123456789abcdef0123456789abcdef",
          client: "127.0.0.1",
          localHost: "127.0.0.1",
          transport: `MP2T/DVBC/UDP;unicast;destination=127.0.0.1;client_port=${new URL(qam.destination).port}`,
          isPlaylist: false,
          key: "long.ts",
        },
      ),
    ],
    events: [{ id: "e1", type: "started", sessionId: "plain", body: '{"id":"e1","type":"started"}' }],
  };
}

test("a state file of version 1 resumes whole", async () => {
  const receivers = await Promise.all([1, 2, 3, 4].map(() => closing(startReceiver())));
  const hook = await closing(startWebhook());
  const options = { ...freshOptions(), webhook: hook.url, rtsp: "127.0.0.1:0", backOffice: ["127.0.0.1"] };
  const file = version1(receivers);
  writeFileSync(options.stateFile, JSON.stringify(file));
  const { edge } = await stage(options);
  await expect.poll(() => edge.stats().stateFile, PATIENT).toMatchObject({ kept: 4, resuming: 0 });
  await Promise.all(receivers.map((receiver) => receiver.received(10_000)));

  for (const { session } of file.sessions) {
    const { id, title, item, destination, state, startedAt, metadata } = session;
    const now = edge.session(id).toJSON();
    expect(now).toMatchObject({ title, item, destination, state, startedAt, metadata });
    expect(now.position).toBeGreaterThan(session.position - 1);
    expect(now.playedSeconds).toBeGreaterThanOrEqual(session.playedSeconds);
    expect(now.sentBytes).toBeGreaterThan(session.sentBytes);
  }
  const firstPicture = async (n) => framesIn(await receivers[n].received(1)).find(({ kind }) => kind !== "A");
  expect((await firstPicture(0)).frame / 25).toBeCloseTo(40.32, 1);
  expect((await firstPicture(3)).frame / 25).toBeCloseTo(19.68, 1);
  expect(await firstPicture(2)).toBeUndefined();
  expect(edge.session("list")).toMatchObject({ bitrate: 600_000, request: { loop: true } });
  await expect.poll(() => hook.events[0], PATIENT).toEqual({ id: "e1", type: "started" });

  await edge.drain({ timeout: 0 });
  const saved = JSON.parse(readFileSync(options.stateFile, "utf8"));
  expect(saved.sessions.find(({ session }) => session.id === "qam").rtsp).toMatchObject(file.sessions[3].rtsp);
});
