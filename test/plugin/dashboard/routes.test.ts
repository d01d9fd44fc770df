import { once } from "node:events";
import { expect, test } from "vitest";
import { PACKET_BYTES, PAT_PID, pidOf } from "../../../adapters/mpegts/packet.ts";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { connectRtsp } from "../../support/clients/rtsp.ts";
import { mediaPlaylist } from "../../support/media/hls.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, LONG, PATIENT, stage } from "../../support/stage.ts";
import { fixture, framesIn } from "../../support/synthetic.ts";

test("the page and all that it links to come from the edge, with no token and under a strict policy", async () => {
  const { url } = await stage();
  const page = await fetch(`${url}/_slicecast`);
  expect(page.url).toBe(`${url}/_slicecast/`);
  expect(page.headers.get("content-security-policy")).toMatch(/^default-src 'none'; script-src 'self';/);
  const links = [...(await page.text()).matchAll(/(?:src|href)="(.*?)"/g)].map(([, link]) => link);
  expect(links).toContain("assets/main.js");
  for (const link of links) {
    expect(link).toMatch(/^assets\//);
    const { status, headers } = await fetch(new URL(link, page.url));
    expect([status, headers.get("content-type")]).toEqual([200, expect.stringMatching(/javascript|css|svg/)]);
  }
});

test.each(["missing.js", "tsconfig.json", "..%2Froutes.js"])("assets/%s is not served", async (name) => {
  const { url } = await stage();
  expect((await fetch(`${url}/_slicecast/assets/${name}`)).status).toBe(404);
});

test.each(["long.ts", "long.m3u8"])(
  "a clip of %s is six seconds from a keyframe at the session's position",
  async (title) => {
    const origin = scratchFolder({ "long.ts": LONG, "long.m3u8": mediaPlaylist(["long.ts"], { seconds: 120 }) });
    const { edge, url, token, destination } = await stage({ origin, readToken: "looks-only" });
    const session = await edge.play({ title, destination, start: 30 });
    await session.pause();
    const get = (id, bearer = token) =>
      fetch(`${url}/_slicecast/sessions/${id}/clip`, { headers: { authorization: `Bearer ${bearer}` } });
    const clip = new Uint8Array(await (await get(session.id)).arrayBuffer());
    const pids = Array.from({ length: clip.length / PACKET_BYTES }, (_, n) => pidOf(clip, n * PACKET_BYTES));
    expect([pids[1], pids.lastIndexOf(PAT_PID)]).toEqual([0x1000, 0]);
    const [first] = framesIn(clip);
    expect(first.kind).toBe("I");
    expect(Math.abs(first.frame / 25 - session.position)).toBeLessThan(1.5);
    expect(analyse(clip).duration).toBeGreaterThan(5.5);
    expect(analyse(clip).duration).toBeLessThan(7);
    expect((await get("nobody")).status).toBe(404);
    expect((await get(session.id, "looks-only")).status).toBe(403);
  },
);

test("a clip is of the title as the session opened it, with its query, and says what its video is", async () => {
  const origin = await closing(startOrigin({ "a.ts": fixture("hevc") }));
  origin.fault = ({ url }) => !url.endsWith("?signed=1") && { status: 403 };
  const { edge, url, token } = await stage({ origin: origin.url, rtsp: 0 });
  const client = await connectRtsp(edge.urls.rtsp);
  await client.ask("SETUP", "a.ts?signed=1", { Transport: "RTP/AVP/TCP;unicast;interleaved=0-1" });
  const clip = `${url}/_slicecast/sessions/${edge.sessions()[0].id}/clip`;
  const { status, headers } = await fetch(clip, { headers: { authorization: `Bearer ${token}` } });
  expect([status, headers.get("slicecast-video")]).toEqual([200, "hevc"]);
});

test("a session that is stopped while it opens sends nothing, and frees its destination", async () => {
  const origin = await closing(startOrigin({ "a.ts": LONG }));
  const { api, edge, destination, receiver } = await stage({ origin: origin.url });
  const slow = new AbortController();
  origin.fault = () => !slow.signal.aborted && { wait: once(slow.signal, "abort") };
  const start = api("POST", "sessions", { id: "slow", title: "a.ts", destination });
  await expect.poll(() => origin.requests.length, PATIENT).toBeGreaterThan(0);
  expect((await api("DELETE", "sessions/slow")).status).toBe(204);
  expect((await start).body.code).toBe("session-over");
  slow.abort();
  await api("GET", "titles/a.ts");
  expect([edge.sessions(), receiver.length]).toEqual([[], 0]);
  expect((await api("POST", "sessions", { id: "slow", title: "a.ts", destination })).status).toBe(201);
});
