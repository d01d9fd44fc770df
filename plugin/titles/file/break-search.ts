// Looks for breaks in a variable-rate file's clock without reading it all. A jump makes the stretch that holds it look
// slower or faster than its neighbours, and more so each time that stretch is divided; a quiet scene does not.
import { SECOND, stepBetween, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Point } from "../../../adapters/mpegts/timing/strays.ts";
import type { ByteRange } from "../../../adapters/mpegts/timing/survey.ts";
import { readSpans } from "../cached-reading.ts";
import type { Sampler } from "../probe.ts";
import type { Break, Source } from "../source.ts";
import { addBreak } from "./breaks.ts";

const FIRST_PARTS = 16;
const PARTS = 4;
/** A stretch this short is read through. */
const READ_BYTES = 1 << 20;
const MOST_ROUNDS = 8;
const MOST_SUSPECTS = 4;
/** A stretch is suspect if it lasts this much longer or shorter than either neighbour's rate explains, in both senses. */
const LEAST_MISFIT: Ticks = 5 * SECOND;
const LEAST_RATIO = 1.5;

interface Gap extends ByteRange {
  readonly ticks: Ticks;
}

const gapsOf = (points: readonly Point[]): Gap[] =>
  points.slice(1).map(({ at, reading }, n) => {
    const before = points[n] as Point;
    return { from: before.at, to: at, ticks: stepBetween(before.reading, reading) };
  });

function misfitOf({ from, to, ticks }: Gap, neighbours: readonly (Gap | undefined)[]): Ticks {
  if (ticks < 0) return Number.MAX_VALUE;
  const usual = neighbours.flatMap((gap) =>
    gap && gap.ticks > 0 ? (gap.ticks * (to - from)) / (gap.to - gap.from) : [],
  );
  if (usual.length === 0) return ticks;
  const [least, most] = [Math.min(...usual), Math.max(...usual)];
  if (ticks > most * LEAST_RATIO) return ticks - most;
  return ticks < least / LEAST_RATIO ? least - ticks : 0;
}

const inside = ({ from, to }: ByteRange, parts: number): number[] =>
  Array.from({ length: parts - 1 }, (_, n) => from + ((to - from) * (n + 1)) / parts);

function readThrough({ cache, extent, format }: Sampler, { from, to }: ByteRange, breaks: Break[]): Promise<void> {
  const source: Source = {
    cache,
    bytesPerSecondOf: () => READ_BYTES,
    after: async () => undefined,
    noteBreak: (met) => void addBreak(breaks, met),
    noteBitrate() {},
  };
  // Tables and readings on both sides must be met for a break to be believed.
  const cursor = { extent, offset: Math.max(extent.from, from - cache.blockBytes), format };
  const options = { ahead: 2, signal: new AbortController().signal };
  return readSpans(source, cursor, options, (span) => span.offsetOf(0) > to);
}

export async function findBreaks(sampler: Sampler, media: ByteRange): Promise<Break[]> {
  const points = new Map<number, Point>();
  const add = (point: Point | undefined) => point && points.set(point.at, point);
  const sample = async (offset: number) => add((await sampler.at(offset)).points[0]);
  const tail = sampler.before(media.to).then((found) => add(found.points.at(-1)));
  await Promise.all([tail, ...[media.from, ...inside(media, FIRST_PARTS)].map(sample)]);

  const breaks: Break[] = [];
  const examined = new Set<string>();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    const gaps = gapsOf([...points.values()].sort((a, b) => a.at - b.at));
    const suspects = gaps
      .map((gap, n) => ({ ...gap, key: `${gap.from} ${gap.to}`, misfit: misfitOf(gap, [gaps[n - 1], gaps[n + 1]]) }))
      .filter(({ key, misfit }) => misfit > LEAST_MISFIT && !examined.has(key))
      .sort((a, b) => b.misfit - a.misfit)
      .slice(0, MOST_SUSPECTS);
    if (suspects.length === 0) break;
    for (const { key } of suspects) examined.add(key);
    await Promise.all(
      suspects.map((gap) =>
        gap.to - gap.from <= READ_BYTES
          ? readThrough(sampler, gap, breaks)
          : Promise.all(inside(gap, PARTS).map(sample)),
      ),
    );
  }
  return breaks;
}
