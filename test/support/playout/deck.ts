import { setImmediate as nextTurn } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { Cache } from "../../../plugin/cache/cache.ts";
import { Playout, type PlayoutOptions } from "../../../plugin/playout/playout.ts";
import type { DeliveryOptions, PlayOptions } from "../../../plugin/playout/session/options.ts";
import type { PlayRequest, SessionEvent } from "../../../plugin/playout/session/request.ts";
import { Channels } from "../../../plugin/titles/live/channels.ts";
import { type Content, startOrigin } from "../servers/origin.ts";

export type Deck = Awaited<ReturnType<typeof startDeck>>;

/** Play options, in short. */
type Asked = DeliveryOptions &
  PlayOptions & { hold?: boolean; exact?: boolean; keepBreaks?: boolean; repeat?: number; duration?: number };

const playOptionsOf = ({ hold, exact, keepBreaks, repeat, duration, ...rest }: Asked): PlayOptions => ({
  delivery: rest,
  begin: hold ? "held" : undefined,
  splicing: exact ? "exact" : keepBreaks ? "keep-breaks" : undefined,
  limit: { passes: repeat, duration },
  ...rest,
});

/** Sessions over a real origin and cache, on a clock that only `run` moves. Their datagrams are kept, not sent. */
export async function startDeck(
  files: Record<string, Content>,
  {
    memory = 64 << 20,
    sliceSize = 8 << 20,
    ...options
  }: Partial<PlayoutOptions> & { memory?: number; sliceSize?: number } = {},
) {
  let now = 1000;
  const origin = await startOrigin(files, { headers: { "cache-control": "max-age=1000000" } });
  const cacheOptions = { memory, sliceSize, protection: 10, heat: "audience", clock: () => now } as const;
  const cache = new Cache({ origin: createOrigin({ origin: origin.url }), ...cacheOptions });
  const destinations = [{ network: "127.0.0.0/8" }];
  const channels = new Channels(cache);
  /** Called whenever the clock has moved. */
  const onStep: (() => void)[] = [];
  const playout = new Playout({ cache, channels, readAhead: 4, burstMs: 12, threads: 1, destinations, ...options });
  const events: SessionEvent[] = [];
  playout.on("session", (event) => events.push(event));
  let isClosed = false;

  /** The origin takes no time, unless a test makes it fail. */
  async function settle() {
    for (let idle = 0; idle < 2; ) {
      await nextTurn();
      const { fillsActive, fillsWaiting } = cache.stats();
      idle = fillsActive + fillsWaiting === 0 || origin.fault ? idle + 1 : 0;
    }
  }

  async function run(seconds: number, step = 0.04) {
    for (const end = now + seconds; now < end - 1e-9; playout.ticker.run()) {
      await settle();
      now += Math.min(step, end - now);
      for (const listener of onStep) listener();
      channels.tick();
    }
  }

  async function play(request: Omit<PlayRequest, "destination"> & { destination?: string }, asked: Asked = {}) {
    const datagrams: Buffer[] = [];
    /** When each leaves, in seconds. */
    const times: number[] = [];
    const write = (due: Buffer[], ticks: number[]) => {
      datagrams.push(...due);
      times.push(...ticks.map((time) => time / SECOND));
    };
    const session = await playout.play(
      { destination: "udp://127.0.0.1:9", ...request },
      playOptionsOf({ sink: { write }, ...asked }),
    );
    const bytes = () => Buffer.concat(datagrams);
    async function toEnd() {
      while (session.endReason === undefined) await run(0.2, 0.2);
      return { ...(await session.finished), bytes: bytes() };
    }
    return { session, datagrams, times, bytes, toEnd };
  }

  /** Resolves to the bytes that were still pinned once every session had ended. */
  async function close() {
    if (isClosed) return 0;
    isClosed = true;
    await playout.close();
    channels.close();
    await settle();
    const { pinnedBytes } = cache.stats();
    await cache.close();
    await origin.close();
    return pinnedBytes;
  }
  onTestFinished(async () => void (await close()));
  return { origin, cache, channels, onStep, playout, events, settle, run, play, close };
}
