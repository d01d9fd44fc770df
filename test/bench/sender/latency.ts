// How long a viewer waits: `slicecast serve` on loopback, timed from the client's request to the receiver.
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { monotonic } from "../../../adapters/time.ts";
import { scattered } from "../../../plugin/cli/bench/load.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { startServe } from "../../support/edge.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { framesIn, SyntheticTitle, synthetic } from "../../support/synthetic.ts";
import { target } from "./report.ts";

const MAIN = fileURLToPath(new URL("../../../dist/plugin/cli/main.js", import.meta.url));
/** Longer than all that the edge does between two requests, so that they come in distinct rounds. */
const ORIGIN_DELAY = 0.4;
const FILM_SECONDS = 7200;
/** While a seek waits, the old position plays on and fetches from below this. */
const OLD_POSITION_BYTES = 64 << 20;

function percentiles(what: string, seconds: number[]) {
  const at = (share: number) => seconds.toSorted((a, b) => a - b)[Math.ceil(share * seconds.length) - 1] * 1000;
  console.log(`${what}: median ${at(0.5).toFixed(1)} ms, worst of ${seconds.length} ${at(1).toFixed(1)} ms`);
  return at(0.95);
}

export async function latency() {
  const origin = await startOrigin({}, { headers: { "cache-control": "max-age=3600" } });
  const start = () =>
    startServe(["--origin", origin.url, "--memory", "512MiB", "--log-level", "warn"], { cli: [MAIN] });
  let serve = await start();
  const api = async (...args: Parameters<typeof serve.api>) => {
    const { status, body } = await serve.api(...args);
    if (status >= 300) throw new Error(`${body.detail}\n${serve.output.stderr}`);
    return body;
  };

  /** Plays a title and seeks to each position in turn. Gives when each step was asked for and when it showed. */
  async function view(title: string, positions: number[] = []) {
    const receiver = await startReceiver();
    const asked = monotonic();
    const { id } = await api("POST", "sessions", { title, destination: receiver.destination });
    await receiver.received(1);
    const steps = [{ asked, shown: receiver.datagrams[0].at }];
    for (const position of positions) {
      await sleep(500 + 480 * scattered(Math.floor(position)));
      receiver.datagrams.length = 0;
      const isKeyframe = ({ kind, frame }) => kind === "I" && frame / 25 <= position && frame / 25 > position - 1;
      const asked = monotonic();
      await api("PATCH", `sessions/${id}`, { position });
      const find = () => receiver.datagrams.find(({ payload }) => framesIn(payload).some(isKeyframe));
      await receiver.until(find, 10);
      steps.push({ asked, shown: find().at });
    }
    await api("DELETE", `sessions/${id}`);
    await receiver.close();
    return steps;
  }
  const waited = ({ asked, shown }) => shown - asked;

  try {
    for (const vbr of [false, true]) {
      origin.set(`hit-${vbr}.ts`, synthetic({ duration: 120, vbr }));
      await api("PUT", `cache/hit-${vbr}.ts`);
    }
    const starts = [];
    for (let n = 0; n < 250; n++) starts.push(waited((await view("hit-false.ts"))[0]));
    console.log(`The first start of a new process took ${(starts[0] * 1000).toFixed(1)} ms`);
    target("95% of starts on a hit, in ms", percentiles("Start on a hit", starts.slice(50)), "at most", 5);

    const positions = (count: number, end: number) => Array.from({ length: count }, (_, n) => scattered(n + 1) * end);
    const seeks = await Promise.all([false, true].map((vbr) => view(`hit-${vbr}.ts`, positions(10, 110))));
    const waits = seeks.flatMap((steps) => steps.slice(1).map(waited));
    percentiles("Seek on a hit", waits);
    target("the slowest seek on a hit, in ms", Math.max(...waits) * 1000, "at most", 300);

    // Of a miss, what counts is how many answers the viewer waited for, one after another.
    // A new process, since the first has sized its pool of connections for an origin that answers at once.
    await serve.stop();
    serve = await start();
    const requests: { name: string; from: number; at: number }[] = [];
    origin.fault = ({ name, from }) => {
      requests.push({ name, from, at: monotonic() });
      return { wait: ORIGIN_DELAY * 1000 };
    };
    /** The longest chain of a title's requests within a step, each made after the one before was answered. */
    function rounds(title: string, { asked, shown }, leastOffset: number) {
      let [count, answered] = [0, asked];
      for (const { name, from, at } of requests) {
        if (name !== title || from < leastOffset || at < answered || at + ORIGIN_DELAY > shown) continue;
        [count, answered] = [count + 1, at + ORIGIN_DELAY];
      }
      return count;
    }
    for (const [kind, most] of Object.entries({ CBR: 3, VBR: 6 })) {
      const views = positions(4, FILM_SECONDS - 60).map((position, seed) => {
        origin.set(`${kind}-${seed}.ts`, new SyntheticTitle({ duration: FILM_SECONDS, vbr: kind === "VBR", seed }));
        return view(`${kind}-${seed}.ts`, [position]);
      });
      const steps = await Promise.all(views);
      const worst = (step: number) =>
        Math.max(...steps.map((view, seed) => rounds(`${kind}-${seed}.ts`, view[step], step * OLD_POSITION_BYTES)));
      target(`sequential origin requests to start a ${kind} miss`, worst(0), "at most", 3);
      target(`sequential origin requests to seek in a ${kind} miss`, worst(1), "at most", most);
    }
  } finally {
    await serve.stop();
    await origin.close();
  }
}
