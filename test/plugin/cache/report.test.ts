import { expect, test } from "vitest";
import { mediaPlaylist } from "../../support/media/hls.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, PATIENT, SHORT, stage } from "../../support/stage.ts";
import { SyntheticTitle } from "../../support/synthetic.ts";

async function edgeOver(files) {
  const origin = await closing(startOrigin(files, { headers: { "cache-control": "max-age=3600" } }));
  const staged = await stage({ origin: origin.url, sliceSize: "8MiB", memory: "256MiB", readAhead: 2 });
  const report = async (name) => (await staged.api("GET", "cache")).body.titles.find(({ title }) => title === name);
  return { ...staged, origin, report };
}

/** The offset of the packet that is sent at a time. */
function offsetAt(source, time) {
  let [low, high] = [0, source.length / 188 - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (source.timeAt(middle * 188) < time) low = middle + 1;
    else high = middle;
  }
  return low * 188;
}

test.each([false, true])("what is reported as cached is served with the origin stopped (VBR: %s)", async (vbr) => {
  const source = new SyntheticTitle({ duration: 600, bitrate: 800_000, vbr });
  const { edge, origin, report, url, receiver } = await edgeOver({ "film.ts": source });
  const sessions = [];
  for (const [n, start] of [20, 140, 260, 380, 500].entries()) {
    const session = await edge.play({
      title: "film.ts",
      start,
      destination: `udp://127.0.0.${n + 2}:${receiver.port}`,
    });
    await expect.poll(() => session.state, PATIENT).toBe("playing");
    await session.pause();
    sessions.push(session);
  }
  await expect.poll(() => edge.stats().cache.fillsActive, PATIENT).toBe(0);
  await origin.close();

  const { slices, playheads, duration } = await report("film.ts");
  expect(duration).toBeCloseTo(600, -0.5);
  expect(playheads).toEqual(sessions.map(({ position }) => expect.closeTo(position, 0)));
  const parts = slices.flatMap(({ cached }) => cached);
  expect(slices.some(({ cached }) => cached.length > 1)).toBe(true);
  for (const playhead of playheads) expect(parts.some(([from, to]) => from < playhead + 1 && playhead < to)).toBe(true);
  for (const [start, end] of parts) {
    const [from, to] = [offsetAt(source, start + 0.05), offsetAt(source, end - 0.05)];
    const response = await fetch(`${url}/film.ts`, { headers: { range: `bytes=${from}-${to - 1}` } });
    expect(Buffer.from(await response.arrayBuffer()).equals(source.read(from, to))).toBe(true);
  }
});

test("a title has its own length, though it is only pre-warmed or only begun, and another object has none", async () => {
  const segments = Array.from({ length: 200 }, (_, n) => `${n}.ts`);
  const { api, edge, report, destination } = await edgeOver({
    "film.ts": new SyntheticTitle({ duration: 240, bitrate: 400_000 }),
    "list.m3u8": mediaPlaylist(segments, { seconds: 1 }),
    ...Object.fromEntries(segments.map((name) => [name, SHORT])),
    "notes.ts": "No stream",
  });
  for (const name of ["film.ts", "notes.ts"]) expect((await api("PUT", `cache/${name}`)).status).toBe(200);
  await (await edge.play({ title: "list.m3u8", destination })).stop();
  expect(await report("film.ts")).toMatchObject({ duration: expect.closeTo(240, 0), isTimed: true });
  expect(await report("list.m3u8")).toMatchObject({ duration: 200, isTimed: true });
  expect(await report("notes.ts")).toMatchObject({ isTimed: false });
});
