// A cache and pacers that are just large enough for one input.
import { createOrigin } from "../../../adapters/origins/origin.ts";
import { type Booking, Cache } from "../../cache/cache.ts";
import { arenaBytes } from "../../memory-limit.ts";
import { Playout } from "../../playout/playout.ts";
import type { Session } from "../../playout/session/session.ts";
import { refusingEndless } from "./endless.ts";
import type { Input } from "./input.ts";

const FIRST_BYTES = 16 << 20;
/** The copies of a stream start one after another, so together they hold a few times what one does. */
const SPREAD = 3;
const EVERYWHERE = [{ network: "0.0.0.0/0" }, { network: "::/0" }];
const STREAMS_PER_THREAD = 200;

/** All streams read the same blocks at nearly the same time, so their bookings share a few streams' worth of memory. */
class OneBookingCache extends Cache {
  /** Set when the booking did not fit. */
  neededBytes: number | undefined;
  /** How many different titles play at once. */
  titles = 1;

  override reserve(blocks: number): Booking | undefined {
    const shared = blocks * SPREAD * this.titles;
    const booking = super.reserve(shared, { id: this, blocks: shared });
    if (!booking) this.neededBytes = Math.max(this.neededBytes ?? 0, FIRST_BYTES + 2 * shared * this.blockBytes);
    return booking;
  }
}

/** Starts the sessions. A title's rate is known only once it is open, so a fast one is opened again in more memory. */
export async function startRelay(
  input: Input,
  options: { streams: number; programs: number; burstMs: number; minBurstMs?: number },
  start: (playout: Playout) => Promise<Session[]>,
  memory = FIRST_BYTES,
): Promise<{ playout: Playout; sessions: Session[]; close(): Promise<void> }> {
  const origin = input.isRemote ? refusingEndless(createOrigin(input)) : createOrigin(input);
  const cache = new OneBookingCache({ origin, memory, sliceSize: 1 << 20, protection: 0, heat: "lru" });
  const { streams, programs, burstMs, minBurstMs } = options;
  cache.titles = programs;
  const threads = streams <= STREAMS_PER_THREAD ? 1 : undefined;
  const playout = new Playout({
    cache,
    readAhead: input.isRemote ? 4 : 2,
    burstMs,
    minBurstMs,
    threads,
    destinations: EVERYWHERE,
  });
  const close = () => playout.close().then(() => cache.close());
  try {
    return { playout, sessions: await start(playout), close };
  } catch (error) {
    await close();
    if (!cache.neededBytes || memory > FIRST_BYTES) throw error;
    return startRelay(input, options, start, arenaBytes(cache.neededBytes));
  }
}
