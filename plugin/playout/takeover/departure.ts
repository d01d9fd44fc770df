// One output on its way to another process: a session's own, or a multiplex with all its sessions.
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { MILLISECOND, SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import { monotonic, type Seconds } from "../../../adapters/time.ts";
import { type Forecast, NEVER, type ProgramForecast } from "../../../addon/addon.ts";
import type { Multiplex } from "../multiplex/multiplex.ts";
import type { Output } from "../output/output.ts";
import type { Session } from "../session/session.ts";
import type { OutputRecord, StreamRecord, Timing } from "./record.ts";

/** The other edge must hear that it is to send at least this long before the cut. */
const NOTICE: Ticks = 60 * MILLISECOND;
/** The other edge's first datagram waits this long after the last one here was due, in case that leaves late. */
const GUARD: Ticks = 24 * MILLISECOND;
const POLL_MS = 20;
/** A stream whose network takes nothing is not waited for any longer. */
const LEAVE_TIMEOUT: Seconds = 1;

/** A session as it will be at the cut. */
export interface SessionAtCut {
  readonly session: Session;
  /** Unset if it has sent nothing yet. */
  readonly stream?: StreamRecord;
  /** What it sends and plays until then. */
  readonly bytes: number;
  readonly seconds: Seconds;
}

interface Cut {
  readonly output: Output;
  readonly time: Ticks;
  readonly forecast: Forecast;
}

const revisionsOf = (sessions: readonly Session[]) =>
  sessions.map((session) => !session.isOver && [session.internals.player.revision, session.listState]);

export class Departure {
  readonly multiplex: Multiplex | undefined;
  /** The multiplex's own stream at the cut. */
  readonly carrier: OutputRecord | undefined;
  readonly sessions: readonly SessionAtCut[];
  readonly #cut: Cut | undefined;
  readonly #revisions: unknown;

  /** Plans a cut up to `lead` from now, and changes nothing. Gives the reason if there can be none just now. */
  static plan(sessions: readonly Session[], multiplex: Multiplex | undefined, lead: Seconds): Departure | string {
    const obstacle = sessions.map(({ internals }) => internals.player.obstacle).find(Boolean);
    if (obstacle) return obstacle;
    const onAir = sessions.filter(({ internals }) => internals.output.hasStarted);
    const output = multiplex?.carrier.output ?? onAir[0]?.internals.output;
    const waiting = sessions
      .filter((one) => !onAir.includes(one))
      .map((session) => ({ session, bytes: 0, seconds: 0 }));
    if (!output) return new Departure(waiting, undefined, undefined);

    const ahead = Math.min(lead, ...onAir.map(({ internals }) => internals.player.foreseeable));
    output.poll();
    const time = Math.round(output.now() + ahead * SECOND);
    const forecast = forecastOf(output, time, multiplex ? onAir : []);
    if (forecast.now === undefined || time - forecast.now < 2 * NOTICE) return "It has read too little ahead.";
    const planned: SessionAtCut[] = [];
    for (const [n, session] of onAir.entries()) {
      const own = multiplex ? (forecast.members[n] as ProgramForecast) : forecast;
      const { player, output } = session.internals;
      const remainder = own.isFlowing ? player.remainderAt(own) : undefined;
      if (!remainder) return "It has nothing queued that another edge could find in the title.";
      const isPaused = player.state === "paused";
      const stream = { output: output.recordOf(own, forecast.rtpSequence), remainder, isPaused };
      planned.push({ session, stream, bytes: own.packets * PACKET_BYTES, seconds: isPaused ? 0 : ahead });
    }
    return new Departure([...planned, ...waiting], multiplex, { output, time, forecast });
  }

  private constructor(sessions: readonly SessionAtCut[], multiplex: Multiplex | undefined, cut: Cut | undefined) {
    this.sessions = sessions;
    this.multiplex = multiplex;
    this.carrier = multiplex && cut?.output.recordOf(cut.forecast, cut.forecast.rtpSequence);
    this.#cut = cut;
    this.#revisions = revisionsOf(this.#own);
  }

  /**
   * Lets nothing leave from the cut on, and keeps its sessions as they are. Gives the timing on this edge's clock; or
   * nothing, with nothing changed, if it is too late or the stream has taken another course since the plan.
   */
  freeze(): Timing | undefined {
    const isAlone = !this.multiplex || this.multiplex.sessions.length === this.sessions.length;
    if (!isAlone || this.multiplex?.isClosing || !isDeepStrictEqual(revisionsOf(this.#own), this.#revisions))
      return undefined;
    if (this.#own.some(({ internals }) => internals.player.obstacle)) return undefined;
    const timing = this.#cut ? this.#stopAt(this.#cut) : { epoch: 0, notBefore: 0 };
    if (timing) this.#setFrozen(true);
    return timing;
  }

  /** The other edge has said that it does not send, so the stream goes on here. */
  thaw(): void {
    this.#cut?.output.stream.stopAt(NEVER);
    this.#setFrozen(false);
  }

  /** Resolves once the last datagram before the cut has left. */
  async reachCut(): Promise<void> {
    if (!this.#cut) return;
    const { output, time } = this.#cut;
    await sleep(Math.max(0, time - output.now()) / MILLISECOND + POLL_MS);
    const giveUpAt = monotonic() + LEAVE_TIMEOUT;
    while (output.stream.forecast(time).packets > 0 && monotonic() < giveUpAt) await sleep(POLL_MS);
  }

  get #own(): Session[] {
    return this.sessions.map(({ session }) => session);
  }

  #stopAt({ output, time, forecast }: Cut): Timing | undefined {
    const members = this.multiplex ? this.sessions.filter(({ stream }) => stream).map(({ session }) => session) : [];
    const again = forecastOf(output, time, members);
    const stateOf = (one: Forecast) => [one, ...one.members].map((own) => output.recordOf(own, one.rtpSequence));
    if (!isDeepStrictEqual(stateOf(again), stateOf(forecast))) return undefined;
    // Read anew, with no work in between, since the two clocks are to be compared.
    const { now = time } = output.stream.forecast(0);
    const epoch = monotonic() - now / SECOND;
    if (time - now < NOTICE || !output.stream.stopAt(time)) return undefined;
    return { epoch, notBefore: again.lastDue + GUARD };
  }

  #setFrozen(isFrozen: boolean): void {
    if (this.multiplex) this.multiplex.carrier.isFrozen = isFrozen;
    for (const session of this.#own) session.setFrozen(isFrozen);
  }
}

const forecastOf = (output: Output, time: Ticks, members: readonly Session[]): Forecast =>
  output.stream.forecast(
    time,
    members.map(({ internals }) => internals.output.stream),
  );
