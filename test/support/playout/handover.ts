// Two edges, the link between them, and what a receiver must not notice of a handover.
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { listen } from "../../../plugin/http/listen.ts";
import { type Receiver, startReceiver } from "../clients/receiver.ts";
import { startEdge } from "../edge.ts";
import { errorsIn, pcrsIn } from "../media/soundness.ts";
import { startOrigin } from "../servers/origin.ts";
import { closing } from "../stage.ts";
import { synthetic } from "../synthetic.ts";

export const TITLES = {
  "film.ts": synthetic({ duration: 240, bitrate: 400_000, seed: 1 }),
  "spot.ts": synthetic({ duration: 1.9, bitrate: 400_000, seed: 2, videoPid: 0x200 }),
};

export const apiOf = ({ url }) => `${url}/_slicecast/`;

/** Two edges with one origin. `events` has those of both. */
export async function startPair(options = {}, ofNext = {}, titles = TITLES) {
  const origin = await closing(startOrigin(titles));
  const events = [];
  const start = async (own) => {
    const started = await closing(startEdge({ origin: origin.url, memory: "128MiB", ...options, ...own }));
    started.edge.on("session", (event) => events.push({ edge: own.name, ...event }));
    return started;
  };
  const [old, next] = [await start({ name: "old" }), await start({ name: "next", ...ofNext })];
  /** Plays to a receiver of its own, and waits until that has something. */
  async function watch(request, protocol = "rtp") {
    const receiver = await closing(startReceiver({ protocol }));
    const session = await old.edge.play({ ...request, destination: receiver.destination });
    await receiver.received(1);
    return { id: session.id, session, receiver };
  }
  return { origin, old, next, events, watch, start };
}

/** How many senders a receiver has had, one after the other. Two at once count as many. */
export const sendersOf = ({ datagrams }: Receiver) =>
  datagrams.filter(({ fromPort }, n) => fromPort !== datagrams[n - 1]?.fromPort).length;

/** Waits until so many datagrams have come from the sender of that number. */
export async function hearFrom(receiver: Receiver, sender: number, datagrams = 40) {
  await receiver.until(() => sendersOf(receiver) >= sender);
  const count = receiver.datagrams.length + datagrams;
  await receiver.until(() => receiver.datagrams.length >= count);
}

/** The errors of counters, clocks, tables and RTP in all that has come, in words. */
export function wireFaultsOf(receiver: Receiver) {
  const bytes = receiver.bytes();
  const faults = Object.entries(errorsIn(bytes)).map(([check, count]) => `${count} of TR 101 290 ${check}`);
  const flagged = pcrsIn(bytes).filter(
    ({ flagged }, n, all) => flagged && all.findIndex(({ pid }) => pid === all[n].pid) < n,
  );
  if (flagged.length > 0) faults.push("a new clock");
  receiver.datagrams.forEach(({ rtp }, n) => {
    const before = receiver.datagrams[n - 1]?.rtp;
    if (!rtp || !before) return;
    const isNext = rtp.seq === (before.seq + 1) % 65536 && rtp.ssrc === before.ssrc;
    if (!isNext || (rtp.timestamp - before.timestamp) >>> 0 > 9000) faults.push(`RTP breaks at datagram ${n}`);
  });
  return faults;
}

/**
 * A link to an edge. `meddle(call, moment)` is asked before each call is passed on ("request") and before its answer is
 * ("reply"). Once it returns true, the link is cut until `mend`.
 */
export async function startLink(to: string, meddle: (call: string, moment: string) => unknown) {
  let isCut = false;
  const listener = await closing(
    listen({ host: "127.0.0.1", port: 0 }, "listen", async (request, response) => {
      const call = request.url.split("/").at(-1);
      try {
        const body = await buffer(request);
        isCut ||= (await meddle(call, "request")) === true;
        if (isCut) throw new Error("cut");
        const headers = { authorization: request.headers.authorization, connection: "close" };
        const answer = await fetch(`${to}${request.url}`, { method: "POST", headers, body });
        const text = await answer.text();
        isCut ||= (await meddle(call, "reply")) === true;
        if (isCut) throw new Error("cut");
        response.writeHead(answer.status).end(text);
      } catch {
        response.destroy();
      }
    }),
  );
  const mend = async (after: number) => {
    await sleep(after);
    isCut = false;
  };
  return { url: listener.url, mend };
}
