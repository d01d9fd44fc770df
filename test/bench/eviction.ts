// The cost of an eviction in a simulated 128 GiB cache, against that at a tenth of the memory, titles and viewers.
//   npx tsx test/bench/eviction.ts [--rounds 15]
// One eviction is all the policy's work for a missed slice: choose, remove, admit, read and offer.
import { parseArgs } from "node:util";
import { Eviction } from "../../plugin/cache/heat/eviction.ts";
import { HEAT_NAMES, type HeatName } from "../../plugin/cache/heat/policy.ts";
import { Audience } from "../../plugin/cache/heat/viewers.ts";
import { seededRandom } from "../../plugin/simulation/synthetic.ts";

const SLICE = 8 * 2 ** 20;
const SLICE_SECONDS = 18;
const TITLE_SLICES = 300;
const BATCH = 50_000;
const TARGET = 1.5;
const { values } = parseArgs({ options: { rounds: { type: "string", default: "15" } } });

/** A full cache whose viewers miss every slice. Returns a function that times a batch, in nanoseconds an eviction. */
function busyCache(heat: HeatName, tenths: number): () => number {
  const random = seededRandom(tenths);
  const slots = Math.round(1638.4 * tenths);
  const audience = new Audience();
  const eviction = new Eviction<undefined>({ heat, protection: 10, slots, audience });
  let now = 0;
  let cached = 0;
  const arrive = (slice: number) => {
    const title = `title-${Math.floor(random() ** 4 * 500 * tenths)}`;
    const place = { title, start: 0, from: 0, bytesPerSecond: SLICE / SLICE_SECONDS };
    return { place, slice, viewer: audience.join(title, slice * SLICE_SECONDS, now) };
  };
  const streams = Array.from({ length: 200 * tenths }, () => arrive(Math.floor(random() * TITLE_SLICES)));
  let turn = 0;

  return () => {
    const began = performance.now();
    for (let count = 0; count < BATCH; count++) {
      now += SLICE_SECONDS / streams.length;
      turn = (turn + 1) % streams.length;
      let stream = streams[turn];
      if (stream.slice === TITLE_SLICES) {
        stream.viewer.leave();
        stream = streams[turn] = arrive(0);
      }
      if (cached < slots) cached++;
      else eviction.remove(eviction.coldest(now));
      const from = stream.slice++ * SLICE;
      const resident = eviction.admit(undefined, stream.place, from, from + SLICE, now);
      stream.viewer.move(stream.slice * SLICE_SECONDS, 1, now);
      eviction.read(resident, 1, now);
      eviction.offer(resident, from, from + SLICE, now);
    }
    return ((performance.now() - began) * 1e6) / BATCH;
  };
}

const median = (numbers: number[]) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];
const rows = HEAT_NAMES.map((heat) => {
  const caches = [busyCache(heat, 1), busyCache(heat, 10)];
  // The sizes take turns, so that both meet the same machine; the first rounds fill them and warm the compiler.
  const rounds = Array.from({ length: Number(values.rounds) + 3 }, () => caches.map((batch) => batch())).slice(3);
  const [small, large] = caches.map((_, index) => median(rounds.map((times) => times[index])));
  return {
    heat,
    "12.8 GiB ns": Math.round(small),
    "128 GiB ns": Math.round(large),
    ratio: +(large / small).toFixed(2),
  };
});
console.table(rows);
const met = rows.every(({ ratio }) => ratio <= TARGET);
console.log(`${met ? "met" : "MISSED"}: within ${TARGET} times the cost at a tenth of the size`);
process.exitCode = met ? 0 : 1;
