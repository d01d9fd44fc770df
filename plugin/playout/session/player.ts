// The state of one stream: starting, playing, paused or stalled, and the viewer's buttons.
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Output } from "../output/output.ts";
import { isFiller, type Leg, positionIn, type Run } from "../splice/run.ts";
import { Splicer, type Style } from "../splice/splicer.ts";
import { checkWindable } from "../splice/trick-play.ts";
import { Feeder, type FeederOptions } from "./feeder.ts";
import type { Item } from "./item.ts";
import type { SessionEvent, SessionInfo } from "./request.ts";
import { TICK } from "./ticker.ts";

export interface PlayerOptions extends Pick<FeederOptions, "items" | "passes" | "reserve" | "readAhead"> {
  readonly cache: Cache;
  readonly outlet: Output;
  readonly style: Style;
}

/** A stream starts once it has this much, and after an underrun twice that. */
const ENOUGH: Seconds = 1.2;
/** With less than this and nothing to add, it stops at the end of a picture while it still can. */
const RUNNING_DRY: Seconds = 0.25;

const LONGEST_REST: Seconds = 1;

/** Where the viewer is. */
export interface Place {
  readonly leg: Leg;
  readonly position: Seconds;
  readonly run?: Run;
}

export class Player {
  state: "starting" | "playing" | "paused" | "stalled" = "starting";
  underruns = 0;
  /** When the packets that were last released start to leave, and the RTP sequence number of their first datagram. */
  released: { readonly time: Ticks; readonly sequence: number } | undefined;
  readonly feeder: Feeder;
  readonly #options: PlayerOptions;
  readonly #onEvent: (type: SessionEvent["type"]) => void;
  readonly #splicer: Splicer;
  /** Between two steps. The reserve's two extra blocks hold what is sent meanwhile. */
  readonly #rest: Seconds;
  /** The leg that the viewer was last seen on. */
  #reached: Leg;
  /** After a button, where the viewer is said to be until the stream's time gets there. */
  #promised: (Place & { readonly until: Ticks }) | undefined;
  /** Where the last button leads, until that is ready. The next goes on from there. */
  #asked: { readonly item: number; readonly position: Seconds; readonly scale: number } | undefined;

  constructor(options: PlayerOptions, onProgress: () => void, onEvent: (type: SessionEvent["type"]) => void) {
    const { outlet, style, cache, readAhead, items, passes, reserve } = options;
    this.#onEvent = onEvent;
    const twoBlocks = (2 * cache.blockBytes * 8) / style.bookedRate;
    this.#rest = Math.min(LONGEST_REST, readAhead / 4, Math.max(twoBlocks, readAhead / 16));
    this.#options = options;
    this.#splicer = new Splicer(outlet.stream, style);
    this.#reached = { item: 0, scale: 1 };
    this.feeder = new Feeder({
      items,
      passes,
      reserve,
      onProgress,
      readAhead: readAhead + this.#rest / 2,
      splicer: this.#splicer,
      bookedRate: style.bookedRate,
      isExact: style.joins === "exact",
      now: () => outlet.now(),
    });
  }

  get bufferedSeconds(): Seconds {
    return this.#splicer.secondsAhead(this.#options.outlet.now());
  }

  get place(): Place {
    const now = this.#options.outlet.now();
    if (this.#promised && now < this.#promised.until) return this.#promised;
    const run = this.#splicer.ledger.runAt(now);
    if (!run) return { leg: this.#reached, position: this.#item(this.#reached).title.start.extent.start };
    return { leg: run.leg, position: positionIn(run, this.#splicer.ledger.kept?.includes(run) ? run.start : now), run };
  }

  /** Goes to a position; without one, on from where the viewer is at another scale. */
  async goTo(to: { item?: number; position?: Seconds; scale?: number }): Promise<void> {
    const { leg, position } = this.place;
    const from = this.#asked ?? { item: leg.item, position, scale: leg.scale };
    const asked = { item: to.item ?? from.item, position: to.position ?? from.position, scale: to.scale ?? from.scale };
    const { item, scale } = asked;
    if (to.position === undefined && scale === from.scale) return;
    const target = this.#options.items[item];
    if (!target) throw new SlicecastError("position-out-of-range", `The session has no item ${item}.`);
    target.check(to.position ?? 0);
    if (scale !== 1) checkWindable(target.title);
    const splicer = this.#splicer;
    this.#asked = asked;
    try {
      const next: Leg = { item, scale, event: item === leg.item ? undefined : "item" };
      await this.feeder.goTo(next, target.bounded(asked.position), {
        before: () => {
          splicer.keepBack();
          if (!splicer.ledger.kept) throw new SlicecastError("session-over", "The session has just ended.");
          splicer.dropKept();
        },
        after: () => {
          this.#promise();
          if (this.state !== "playing") return;
          // An item's last moments wait for the next item, which is no underrun.
          if (scale === 1 && !splicer.isEnded && this.bufferedSeconds < 2 * this.#runningDry) this.state = "starting";
          else this.#release();
        },
      });
    } finally {
      if (this.#asked === asked) this.#asked = undefined;
    }
  }

  pause(): void {
    this.#splicer.keepBack();
    if (!this.#splicer.ledger.kept) return;
    if (this.state === "stalled") this.#onEvent("resumed");
    this.state = "paused";
    this.#promise();
  }

  /** Starts in a pause, which keeps the QAM's session alive. */
  beginPaused(): void {
    this.#splicer.beginWithFiller();
    this.#options.outlet.start();
  }

  resume(): void {
    if (this.state !== "paused") return;
    this.state = "starting";
    this.#releaseIfReady();
  }

  /** All that came before a pause has left. */
  get isQuiet(): boolean {
    const last = this.#splicer.ledger.queued.last;
    return !last || this.#options.outlet.status.firstRunInUse === last.id;
  }

  /** Set while the origin does not keep up. */
  get trouble(): SessionInfo["trouble"] {
    if (this.state === "stalled") return { at: "origin", detail: "The stream has run dry, and waits for the origin." };
    const isLow =
      this.state === "playing" && !this.#splicer.isEnded && this.bufferedSeconds < this.#options.readAhead / 4;
    return isLow ? { at: "origin", detail: "The origin is slower than the stream, which is running low." } : undefined;
  }

  /** Does what is due. Returns how long it may rest, or that the stream is over. */
  step(sinceLastStep: Seconds, onPlace: (place: Place) => void): Seconds | "finished" {
    const { outlet, style } = this.#options;
    const splicer = this.#splicer;
    outlet.pull();
    const status = outlet.poll();
    if (status.state === "overrun") {
      const run = splicer.ledger.runAt(status.time);
      const detail = `Near ${(run ? positionIn(run, status.time) : 0).toFixed(1)} s the title has a peak that "padTo" cannot carry before its decode time.`;
      throw new SlicecastError("rate-too-low", `${detail} Raise "padTo".`);
    }
    for (const run of splicer.ledger.retire(status.firstRunInUse, this.#reached)) this.#reach(run);
    if (status.state === "finished") return "finished";
    // Whatever is added once the shaper has run dry is already late, so the rest is taken back first.
    if (
      status.state === "starved" &&
      this.state === "playing" &&
      outlet.stream.whileHeld(({ state }) => state) === "starved"
    ) {
      if (sinceLastStep > 2 * this.#rest)
        outlet.blameEdge("The event loop was blocked for longer than the stream had queued.");
      this.#stall();
    }
    // A session that is held before its start will often be sent elsewhere, so it reads nothing yet.
    if (outlet.hasStarted || this.state !== "paused") this.feeder.feed();
    const place = this.place;
    const { run, leg } = place;
    onPlace(place);
    if (run) this.#reach(run);
    if (this.state === "playing" && leg.scale === 1 && !splicer.isEnded && style.joins !== "exact") {
      if (this.bufferedSeconds < this.#runningDry && !this.feeder.isFull) this.#stall();
    }
    if (this.state === "starting" || this.state === "stalled") this.#releaseIfReady();
    if (splicer.isEnded && splicer.ledger.kept?.length === 0 && this.state !== "paused") return "finished";

    if (outlet.isPulled) return TICK;
    if (this.state !== "playing") return this.#rest;
    const untilNextLeg = (splicer.ledger.startOfLegAfter(leg, outlet.now()) - outlet.now()) / SECOND;
    return Math.min(this.#rest, this.bufferedSeconds / 2, untilNextLeg);
  }

  get #runningDry(): Seconds {
    return Math.min(RUNNING_DRY, this.#options.readAhead / 4);
  }

  #item({ item }: Leg): Item {
    return this.#options.items[item] as Item;
  }

  #reach(run: Run): void {
    const isStale = this.#promised !== undefined && run.start < this.#promised.until && run.leg !== this.#promised.leg;
    if (run.leg === this.#reached || isFiller(run) || isStale) return;
    this.#reached = run.leg;
    if (run.leg.event && this.#options.outlet.hasStarted) this.#onEvent(run.leg.event);
  }

  #promise(): void {
    const run = this.#splicer.ledger.kept?.find((kept) => !isFiller(kept));
    this.#promised = run && {
      leg: run.leg,
      position: run.position,
      run,
      until: this.#splicer.ledger.queued.last?.start ?? 0,
    };
  }

  #stall(): void {
    this.#splicer.keepBack();
    if (!this.#splicer.ledger.kept) return;
    this.#promise();
    // Between two keyframes of a wind, waiting only shows the last for longer.
    if (this.#reached.scale !== 1) {
      this.state = "starting";
      return;
    }
    this.state = "stalled";
    this.underruns++;
    this.#onEvent("stalled");
  }

  #releaseIfReady(): void {
    const { readAhead, cache } = this.#options;
    const kept = this.#splicer.ledger.kept ?? [];
    const wanted = (this.state === "stalled" ? 2 : 1) * ENOUGH + cache.advisedReadAhead / 4;
    const isEnough = this.bufferedSeconds >= Math.min(wanted, 0.75 * Math.max(readAhead, cache.advisedReadAhead));
    const isAll = this.#splicer.isEnded || this.feeder.isFull || kept.at(-1)?.leg.scale !== 1;
    if (!kept.some((run) => !isFiller(run)) || !(isEnough || isAll)) return;
    const wasStalled = this.state === "stalled";
    this.#release();
    this.state = "playing";
    this.feeder.feed();
    if (wasStalled) this.#onEvent("resumed");
  }

  #release(): void {
    const { outlet } = this.#options;
    this.released = this.#splicer.release(outlet.now());
    if (!outlet.hasStarted) outlet.start();
  }
}
