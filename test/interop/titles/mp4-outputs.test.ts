// An MP4 title in the other ways that a session can be played.
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { remuxer, studio } from "../../support/media/mp4.ts";
import { errorsIn } from "../../support/media/soundness.ts";
import { startDeck } from "../../support/playout/deck.ts";
import { lateFramesOf, startMultiplex } from "../../support/playout/multiplex.ts";
import { startOf, startRtspEdge, testReceiver } from "../../support/rtsp-edge.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { PATIENT, stage } from "../../support/stage.ts";

const judge = studio();
const picturesOf = (bytes) => judge.frames(bytes, "-c copy")[0].map(({ sum }) => sum);
const files = {};
let pictures;

beforeAll(async () => {
  const input = "-f lavfi -i testsrc2=s=64x48:r=25:d=60 -f lavfi -i sine=r=48000:d=60";
  files["film.mp4"] = judge.make(`${input} -preset ultrafast -level 3.1 -g 25 -c:a ac3 film.mp4`);
  pictures = picturesOf(await (await remuxer(files["film.mp4"])).whole());
});

test("it plays in a multiplex, with no late frame", async () => {
  const deck = await startDeck(files);
  const multiplex = await startMultiplex(deck, { bitrate: "3M" });
  await multiplex.play({ title: "film.mp4", start: 56 });
  await deck.run(1);
  const [program] = multiplex.info().programs;
  await deck.run(5);
  expect(lateFramesOf(multiplex.bytes(), program)).toBe(0);
  expect(picturesOf(multiplex.bytes())).toEqual(pictures.slice(56 * 25));
});

test("it plays over RTSP from a position", async () => {
  const [{ connect }, receiver] = await Promise.all([startRtspEdge(files), testReceiver()]);
  const viewer = await connect();
  const Transport = `MP2T/H2221/UDP;unicast;client_port=${new URL(receiver.destination).port}`;
  const { headers } = await viewer.ask("SETUP", "film.mp4", { Transport });
  const reply = await viewer.ask("PLAY", "film.mp4", { Session: headers.Session.split(";")[0], Range: "npt=30.5-" });
  expect(startOf(reply)).toBeCloseTo(30, 1);
  await expect.poll(() => receiver.bytes().length, PATIENT).toBeGreaterThan(80_000);
  expect(picturesOf(receiver.bytes()).slice(0, 10)).toEqual(pictures.slice(30 * 25, 30 * 25 + 10));
  expect(errorsIn(receiver.bytes())).toEqual({});
});

test("it goes on near its position after a restart", async () => {
  const options = { origin: scratchFolder(files), stateFile: join(scratchFolder(), "state.json") };
  const { edge, receiver, destination } = await stage(options);
  const session = await edge.play({ id: "one", title: "film.mp4", start: 20, destination });
  await expect.poll(() => session.sentBytes, PATIENT).toBeGreaterThan(0);
  await edge.drain({ timeout: 0 });
  await edge.close();

  const next = await stage(options);
  const before = receiver.bytes().length;
  await expect.poll(() => receiver.bytes().length - before, PATIENT).toBeGreaterThan(80_000);
  const resumed = picturesOf(receiver.bytes().subarray(before));
  expect(pictures.indexOf(resumed.at(-2))).toBeGreaterThan(20 * 25);
  expect(next.edge.session("one").position).toBeGreaterThanOrEqual(20);
});
