// The side that takes over. It makes each stream ready without sending, and starts it only on the other edge's commit.
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import type { Seconds } from "../../adapters/time.ts";
import { resumeSession } from "../billing/saved-session.ts";
import type { Multiplex } from "../playout/multiplex/multiplex.ts";
import type { Session } from "../playout/session/session.ts";
import type { Timing } from "../playout/takeover/record.ts";
import type { HandoverParts } from "./parts.ts";
import type { Commit, Offer, Unit, Verdict } from "./protocol.ts";

/** An offer that is not committed by then is dropped, and its outcome is remembered for as long again. */
const OFFER_TIMEOUT: Seconds = 15;
const MOST_OFFERS = 10_000;
/** An origin may be back for the next try, and a live viewer may have come into this edge's window. */
const PASSING = ["origin-failed", "position-out-of-range"];
const WITHDRAWN = new SlicecastError("handover-failed", "The other edge keeps the session.");

/** One unit, from its offer until it sends or is gone. */
class Arrival {
  verdict: Verdict = "late";
  /** It is ready or refused. */
  readonly judged: Promise<void>;
  /** Whether it sends. If not, it holds nothing any more. */
  readonly outcome: Promise<boolean>;
  readonly #parts: HandoverParts;
  #decide: (timing: Timing | null) => void = () => {};
  readonly #decision = new Promise<Timing | null>((resolve) => {
    this.#decide = resolve;
  });

  /** `earlier` are earlier tries at the same, which hold its ids and its destination until they are over. */
  constructor(parts: HandoverParts, unit: Unit, earlier: Promise<unknown>) {
    this.#parts = parts;
    let judge = (_: Verdict): void => {};
    this.judged = new Promise((resolve) => {
      judge = (verdict) => {
        if (typeof this.verdict === "string") this.verdict = verdict;
        resolve();
      };
    });
    this.outcome = earlier.then(() => this.#arrive(unit, judge));
  }

  /** The first decision stands. */
  decide(timing: Timing | null): Promise<boolean> | false {
    const isTaken = timing !== null && this.verdict === "ready";
    this.#decide(isTaken ? timing : null);
    this.#isWithdrawn ||= !isTaken;
    return isTaken && this.outcome;
  }

  #isWithdrawn = false;

  async #arrive({ multiplex: carried, sessions }: Unit, judge: (verdict: Verdict) => void): Promise<boolean> {
    const { playout, users, logger } = this.#parts;
    if (this.#isWithdrawn) return false;
    const refuse = (error: unknown): undefined => {
      const { code, detail } = error instanceof SlicecastError ? error : { code: "internal", detail: String(error) };
      if (error !== WITHDRAWN) judge({ code, detail, mayPass: PASSING.includes(code) });
      this.decide(null);
    };
    let unready = sessions.length + 1;
    const ready = async (): Promise<Timing> => {
      if (--unready === 0 && !this.#isWithdrawn) judge("ready");
      return (await this.#decision) ?? Promise.reject(WITHDRAWN);
    };
    let multiplex: Multiplex | undefined;
    let opened: (Session | undefined)[] = [];
    try {
      if (carried)
        multiplex = await playout.multiplexes.expect(
          { ...carried, isConfigured: this.#parts.isConfigured(carried.name) },
          carried.output,
        );
      const opening = sessions.map(async ({ stream, ...saved }) => {
        const { id } = saved.session;
        if (playout.has(id))
          throw new SlicecastError("session-conflict", `This edge already has a session with the id ${id}.`);
        return resumeSession(saved, { playout, rtsp: this.#parts.rtsp() }, { stream, ready });
      });
      const decided = ready().catch(refuse);
      opened = await Promise.all(opening.map((one) => one.catch(refuse)));
      const timing = await decided;
      if (!timing || opened.includes(undefined)) throw WITHDRAWN;
      multiplex?.carrier.takeOver(timing);
      if (multiplex) playout.multiplexes.elsewhere.delete(multiplex.name);
    } catch (error) {
      refuse(error);
      await Promise.all(opened.map((session) => session?.stop("handover")));
      if (multiplex) await playout.multiplexes.leave(multiplex);
      return false;
    }
    for (const [n, session] of (opened as Session[]).entries()) {
      if (!sessions[n]?.rtsp) this.#parts.store()?.keep(session);
      if (session.request.user !== undefined) users.add(session.request.user, session.id);
      logger.info({ session: session.id }, "session taken over");
    }
    this.#parts.store()?.saveSoon();
    return true;
  }
}

interface Pending {
  readonly arrivals: readonly Arrival[];
  readonly expiry: NodeJS.Timeout;
  /** Set by its commit, or when it is dropped. */
  taken?: Promise<boolean[]>;
}

export class Incoming {
  readonly #parts: HandoverParts;
  readonly #offers = new Map<string, Pending>();
  /** By session id and by multiplex, the latest try that is not over. */
  readonly #tries = new Map<string, Promise<boolean>>();

  constructor(parts: HandoverParts) {
    this.#parts = parts;
  }

  async offer({ id, within, units }: Offer): Promise<Verdict[]> {
    if (this.#offers.has(id) || this.#offers.size >= MOST_OFFERS)
      throw new SlicecastError("handover-failed", "This edge has had this offer already, or has too many.");
    const arrivals = units.map((unit) => this.#arrivalOf(unit));
    const expire = (): void => {
      if (pending.taken) this.#offers.delete(id);
      else {
        this.#decide(pending, []);
        pending.expiry.refresh();
      }
    };
    const pending: Pending = { arrivals, expiry: setTimeout(expire, OFFER_TIMEOUT * 1000).unref() };
    this.#offers.set(id, pending);
    await Promise.race([Promise.all(arrivals.map(({ judged }) => judged)), sleep(within * 1000, 0, { ref: false })]);
    return arrivals.map(({ verdict }) => verdict);
  }

  /** A repeat gets the same answer. */
  commit({ id, timings }: Commit): Promise<boolean[]> {
    const pending = this.#offers.get(id);
    if (!pending) throw new SlicecastError("handover-failed", "This edge knows no such offer.");
    return this.#decide(pending, timings);
  }

  /** Drops all that has not been committed. */
  withdrawAll(): void {
    for (const pending of this.#offers.values()) this.#decide(pending, []);
  }

  #decide(pending: Pending, timings: Commit["timings"]): Promise<boolean[]> {
    pending.taken ??= Promise.all(pending.arrivals.map((arrival, n) => arrival.decide(timings[n] ?? null)));
    return pending.taken;
  }

  #arrivalOf(unit: Unit): Arrival {
    // No session's id has a space.
    const name = unit.multiplex ? `multiplex ${unit.multiplex.name}` : (unit.sessions[0]?.session.id ?? "");
    const arrival = new Arrival(this.#parts, unit, Promise.resolve(this.#tries.get(name)));
    this.#tries.set(name, arrival.outcome);
    void arrival.outcome.then(() => this.#tries.get(name) === arrival.outcome && this.#tries.delete(name));
    return arrival;
  }
}
