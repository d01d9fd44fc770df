// Remuxes some parts as one stretch, as often as the cache needs it made.
import type { Stream } from "../../../adapters/hls/demux.ts";
import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import { Muxer, type Stretch } from "../../../adapters/remux/muxer.ts";
import type { Sample, Track } from "../../../adapters/remux/track.ts";
import type { Cache } from "../../cache/cache.ts";
import { resultOf } from "../segmented/remuxed.ts";
import type { Wait } from "../source.ts";
import type { TimedPart } from "./coverage.ts";
import { idOfPart, type Read, streamsOf } from "./part.ts";
import { type Bytes, wholeOf } from "./segment.ts";

/** One track of the result: stream number `index` of its kind, in each of these parts. */
export interface Input {
  readonly track: Track;
  readonly index: number;
  readonly parts: readonly TimedPart[];
}

export interface Plan {
  readonly pictures: TimedPart;
  readonly inputs: readonly Input[];
  readonly bounds: Pick<Stretch, "from" | "to">;
  /** Sound outside these times is left out. */
  readonly sound: { readonly from: Ticks; readonly to: Ticks };
}

async function samplesOf({ inputs, sound: { from, to } }: Plan, read: Read): Promise<Sample[][]> {
  const parts = [...new Set(inputs.flatMap((input) => input.parts))];
  const streams = new Map<TimedPart, Stream[]>(
    await Promise.all(parts.map(async (one) => [one, await streamsOf(one.part, read)] as const)),
  );
  return inputs.map(({ track: { kind, codec }, index, parts }) =>
    parts.flatMap((part) => {
      const stream = streams.get(part)?.filter(({ track }) => track.kind === kind)[index];
      if (stream?.track.codec !== codec) return [];
      const [{ shift }, { track, samples }] = [part, stream];
      const shifted = samples.map((one) => ({
        ...one,
        track: one.track ?? track,
        dts: one.dts + shift,
        pts: one.pts + shift,
      }));
      return kind === "video" ? shifted : shifted.filter(({ dts }) => dts >= from && dts <= to);
    }),
  );
}

export async function remuxed(cache: Cache, plan: Plan, wait: Wait): Promise<Bytes> {
  const { pictures, inputs, bounds, sound } = plan;
  const sources = inputs.map(({ track, parts }) => [
    track.kind === "audio" && track.language,
    ...parts.map(({ part }) => idOfPart(part)),
  ]);
  const name = `remuxed ${[bounds.from, bounds.to, sound.from, sound.to]} ${sources.join(" ")}`;
  const make = async (read: Read) => {
    const samples = await samplesOf(plan, read);
    return () => resultOf(new Muxer(inputs.map(({ track }) => track)).plan({ ...bounds, samples }));
  };
  return wholeOf(await cache.derive(pictures.part.version, name, { make }, wait));
}
