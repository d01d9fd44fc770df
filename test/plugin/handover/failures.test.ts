import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listen } from "../../../plugin/http/listen.ts";
import { startServe } from "../../support/edge.ts";
import {
  apiOf,
  hearFrom,
  sendersOf,
  startLink,
  startPair,
  TITLES,
  wireFaultsOf,
} from "../../support/playout/handover.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing } from "../../support/stage.ts";
import { synthetic } from "../../support/synthetic.ts";

const FILM = TITLES["film.ts"];
const isUntouched = (receiver) => receiver.bytes().equals(FILM.subarray(0, receiver.length));
const STEPS = ["greeting", "cache", "offer", "commit"].flatMap((call) => [`${call} request`, `${call} reply`]);

test.each(["the link is cut", "the new edge is killed"])(
  "if %s at any step, a destination never has two senders",
  async (mishap) => {
    async function outcomeAt(step) {
      const { old, next, origin, watch, events } = await startPair({ memory: "32MiB" });
      const serve = mishap.endsWith("killed") ? await startServe(["--origin", origin.url]) : undefined;
      await closing({ close: () => serve?.stop() });
      const link = await startLink((serve ?? next).url, async (call, moment) => {
        if (`${call} ${moment}` !== step) return false;
        await serve?.stop();
        return true;
      });
      const { receiver, session } = await watch({ title: "film.ts" });
      const { code } = await old.edge.handover(apiOf(link)).catch((error) => error);
      const goesOn = !session.isOver || next.edge.sessions().length > 0;
      if (goesOn) await hearFrom(receiver, session.isOver ? 2 : 1, 60);
      expect([isUntouched(receiver), ...wireFaultsOf(receiver)], step).toEqual([true]);
      expect((await old.api("GET", "health")).status).toBe(200);
      const told = events.flatMap(({ session }) => session.error?.code ?? []);
      return `${code}, ${sendersOf(receiver)} ${goesOn ? "and on" : "and none"} ${told}`.trim();
    }
    const steps = mishap.endsWith("killed") ? STEPS.slice(3) : STEPS;
    const inDoubt = (senders) => `handover-unconfirmed, ${senders} handover-unconfirmed`;
    expect(await Promise.all(steps.map(outcomeAt))).toEqual([
      ...steps.slice(0, -2).map(() => "handover-failed, 1 and on"),
      inDoubt("1 and none"),
      // Once it has the commit, the new edge may get as far as its turn before the signal reaches it.
      mishap.endsWith("killed") ? expect.stringMatching(`^${inDoubt("[12] and none")}$`) : inDoubt("2 and on"),
    ]);
  },
);

test("a commit whose answer is lost is asked about again, and the state file has let go before it", async () => {
  const stateFile = join(scratchFolder(), "state.json");
  const { old, next, watch } = await startPair({ stateFile }, { stateFile: undefined });
  const { receiver, session } = await watch({ title: "film.ts" });
  const stopped = await watch({ title: "film.ts" });
  let atCommit;
  const link = await startLink(next.url, async (call, moment) => {
    if (call !== "commit" || moment !== "reply" || atCommit) return false;
    atCommit = [JSON.parse(readFileSync(stateFile, "utf8")).sessions, await session.pause().catch(({ code }) => code)];
    void stopped.session.stop();
    void link.mend(200);
    return true;
  });
  await old.edge.handover(apiOf(link));
  await hearFrom(receiver, 2);
  expect(atCommit).toEqual([[], "session-moving"]);
  expect([sendersOf(receiver), isUntouched(receiver)]).toEqual([2, true]);
  expect(next.edge.session(stopped.id).endReason).toBe("stopped");
});

test("a button between the offer and the commit is not lost", async () => {
  const { old, next, watch } = await startPair();
  const { receiver, session, id } = await watch({ title: "film.ts" }, "udp");
  let hasSought = false;
  const link = await startLink(next.url, async (call, moment) => {
    if (call !== "offer" || moment !== "reply") return;
    await receiver.received(receiver.length + 1);
    if (hasSought) return;
    hasSought = true;
    await session.seek(200);
  });
  await old.edge.handover(apiOf(link));
  await hearFrom(receiver, 2);
  expect(next.edge.session(id).position).toBeGreaterThan(199);
  expect([sendersOf(receiver), ...wireFaultsOf(receiver)]).toEqual([2]);
});

test("what the new edge refuses stays, with the reason, and a cache from another origin is not believed", async () => {
  const other = await closing(
    startOrigin({ ...TITLES, "film.ts": synthetic({ duration: 20, bitrate: 400_000, seed: 9 }) }),
  );
  const { old, next, watch } = await startPair({}, { origin: other.url });
  const changed = await watch({ title: "film.ts", id: "changed" });
  await watch({ items: [{ title: "spot.ts" }], loop: true });
  const { status, body } = await old.api("POST", "handover", { to: apiOf(next) });
  expect([status, body.code]).toEqual([502, "handover-failed"]);
  expect(body.detail).toMatch(/moved: 1\. .* stay here: 1\. changed: title-changed/);
  await hearFrom(changed.receiver, 1, 60);
  expect([sendersOf(changed.receiver), isUntouched(changed.receiver)]).toEqual([1, true]);
  expect(next.edge.stats().playout.sessions).toMatchObject({ playing: 1, failed: 0, ended: 0 });
});

test("a wrong token, the edge itself, a redirect and a bad address move nothing", async () => {
  const { old, next, watch } = await startPair({ readToken: "reads" }, { token: "another" });
  const { session } = await watch({ title: "film.ts" });
  let followed = 0;
  const serveOn = (handler) => closing(listen({ host: "127.0.0.1", port: 0 }, "listen", handler));
  const third = await serveOn((_, response) => response.end(String(++followed)));
  const redirecting = await serveOn((_, response) => response.writeHead(307, { location: third.url }).end());
  const detailOf = async (request) => (await old.api("POST", "handover", request)).body.detail;
  expect(await detailOf({ to: apiOf(next) })).toContain("Wrong token.");
  expect(await detailOf({ to: apiOf(old) })).toContain("this edge itself");
  expect([await detailOf({ to: redirecting.url }), followed]).toEqual([expect.stringContaining("answers 307"), 0]);
  expect(await detailOf({ to: "next:8080" })).toContain("must be another edge's control API");
  expect((await old.api("POST", "handover/greeting", {}, { authorization: "Bearer reads" })).status).toBe(403);
  expect((await old.api("POST", "handover/cache", "junk")).status).toBe(400);
  expect(session.state).toBe("playing");
  expect((await old.api("POST", "handover", { to: apiOf(next), token: "another" })).status).toBe(200);
});
