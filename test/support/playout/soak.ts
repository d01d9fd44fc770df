// Random starts, seeks, stops, HTTP reads and purges, on an edge whose arena holds a fraction of its titles.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { seededRandom } from "../../../plugin/simulation/synthetic.ts";
import { startEdge } from "../edge.ts";
import { startOrigin } from "../servers/origin.ts";
import { startWebhook } from "../servers/webhook.ts";
import { synthetic } from "../synthetic.ts";

const TITLES = 12;
const TITLE_SECONDS = 40;
const VIEWERS = 10;
/** What may rightly come of a button, when titles end by themselves and memory is short. */
const EXPECTED = ["no-capacity", "session-over"];

export async function startSoak({ seed = 1, restMs = 200 } = {}) {
  const random = seededRandom(seed);
  const below = (limit: number) => Math.floor(random() * limit);
  const titles = Array.from({ length: TITLES }, (_, n) => ({
    name: `film-${n}.ts`,
    bytes: synthetic({ duration: TITLE_SECONDS, bitrate: 600_000, seed: n + 1, vbr: n % 3 === 0 }),
  }));
  const anyTitle = () => titles[below(TITLES)];
  const origin = await startOrigin(Object.fromEntries(titles.map(({ name, bytes }) => [name, bytes])));
  const hook = await startWebhook();
  const folder = mkdtempSync(join(tmpdir(), "slicecast-"));
  const { edge, api, url, close } = await startEdge({
    origin: origin.url,
    memory: "8MiB",
    sliceSize: "64KiB",
    protection: 1,
    webhook: hook.url,
    stateFile: join(folder, "state.json"),
    logger: pino({ level: "warn" }, process.stderr),
  });
  const done = { starts: 0, seeks: 0, pauses: 0, winds: 0, stops: 0, reads: 0, abandonedReads: 0, purges: 0 };
  const faults: string[] = [];
  edge.on("session", ({ session }) => session.error && faults.push(session.error.detail));

  async function call(kind: keyof typeof done, ...request: Parameters<typeof api>) {
    const { status, body } = await api(...request);
    if (status < 300) done[kind]++;
    else if (!EXPECTED.includes(body.code)) faults.push(`${kind}: ${body.code}: ${body.detail}`);
    return status < 300 ? body : undefined;
  }

  async function read() {
    const { name, bytes } = anyTitle();
    const from = below(bytes.length);
    const wanted = bytes.subarray(from, from + 1 + below(500_000));
    const response = await fetch(`${url}/${name}`, { headers: { range: `bytes=${from}-${from + wanted.length - 1}` } });
    if (below(4) === 0) {
      await response.body?.cancel();
      done.abandonedReads++;
    } else if (wanted.equals(Buffer.from(await response.arrayBuffer()))) done.reads++;
    else faults.push(`wrong bytes, with status ${response.status}, from ${name} at ${from}`);
  }

  async function viewer(goOn: () => boolean) {
    const socket = createSocket("udp4").bind(0, "127.0.0.1");
    await once(socket, "listening");
    const destination = `${below(2) ? "udp" : "rtp"}://127.0.0.1:${socket.address().port}`;
    let path: string | undefined;
    const press = async (kind: keyof typeof done, change: object) => {
      if (!(await call(kind, "PATCH", path as string, change))) await stop();
    };
    const stop = async () => {
      await call("stops", "DELETE", path as string);
      path = undefined;
    };
    const start = async () => {
      const what = below(4)
        ? { title: anyTitle().name }
        : { items: [{ title: anyTitle().name }, { title: anyTitle().name }] };
      const request = { ...what, destination, start: below(TITLE_SECONDS), loop: below(4) === 0 };
      const session = await call("starts", "POST", "sessions", request);
      path = session && `sessions/${session.id}`;
    };
    const buttons = [
      () => press("seeks", { position: below(TITLE_SECONDS) }),
      () => press("seeks", { position: below(TITLE_SECONDS), paused: false, scale: 1 }),
      () => press("pauses", { paused: below(2) === 0 }),
      () => press("winds", { scale: [-8, 4, 16][below(3)] }),
      () => call("purges", "DELETE", `cache/${anyTitle().name}`),
      stop,
      read,
      read,
    ];
    while (goOn()) {
      await (path ? buttons[below(buttons.length)]() : start()).catch((error) => faults.push(String(error)));
      // The test servers' own records would look like a leak.
      origin.requests.length = hook.events.length = hook.attempts.length = 0;
      await sleep(below(2 * restMs));
    }
    if (path) await stop();
    socket.close();
  }

  return {
    edge,
    done,
    faults,
    /** Presses buttons for as long as `goOn` says, and then stops every session. */
    run: (goOn: () => boolean) => Promise.all(Array.from({ length: VIEWERS }, () => viewer(goOn))),
    /** What is still held, which should come to nothing. */
    held() {
      const { cache, http, playout, webhook, stateFile } = edge.stats();
      const { pinnedBytes, reservedBytes, fillsActive } = cache;
      const { bookedBitrate } = playout;
      return {
        pinnedBytes,
        reservedBytes,
        fillsActive,
        bookedBitrate,
        responses: http.active,
        events: webhook?.queued,
        kept: stateFile?.kept,
      };
    },
    async close() {
      await close();
      await Promise.all([origin.close(), hook.close()]);
      rmSync(folder, { recursive: true });
    },
  };
}
