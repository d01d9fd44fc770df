// The side that leaves. It offers its outputs a batch at a time, and commits those that the other edge is ready for.
//
// It alone decides. Before a commit is sent, its streams are set to stop at their cuts, and only the other edge's word
// that it does not send takes that back. So whatever is lost on the way, no destination has two senders.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import { SECOND } from "../../adapters/mpegts/clock.ts";
import { monotonic, type Seconds } from "../../adapters/time.ts";
import { savedSessionOf } from "../billing/saved-session.ts";
import type { Multiplex } from "../playout/multiplex/multiplex.ts";
import type { Session } from "../playout/session/session.ts";
import { Departure } from "../playout/takeover/departure.ts";
import type { SetupRecord } from "../rtsp/session/setup-record.ts";
import type { HandoverParts } from "./parts.ts";
import { type Peer, Refused } from "./peer.ts";
import { type Commit, takenSchema, type Unit, type Verdict, verdictsSchema } from "./protocol.ts";

/** How far ahead a cut lies at the first try, and at most. The other edge has most of that time to get ready. */
const FIRST_LEAD: Seconds = 0.8;
const LONGEST_LEAD: Seconds = 2.5;
const SHARE_TO_GET_READY = 0.7;
const UNITS_A_BATCH = 50;
const BYTES_A_BATCH = 4 << 20;
const RETRY_MS = 100;
/** With nothing moved for this long, the rest stays. */
const PROGRESS_TIMEOUT: Seconds = 10;
/** A commit that gets no answer is repeated for this long. */
const COMMIT_TIMEOUT: Seconds = 5;

/** What names a unit. */
type Subject = Session | Multiplex;

interface Planned {
  readonly subject: Subject;
  readonly departure: Departure;
  readonly unit: Unit;
}

const labelOf = (subject: Subject): string => ("carrier" in subject ? `multiplex ${subject.name}` : subject.id);

const bytesOf = ({ sessions }: Unit): number =>
  sessions
    .flatMap(({ stream }) => [...(stream?.remainder.queued ?? []), ...(stream?.remainder.held?.runs ?? [])])
    .reduce((bytes, { packets = "" }) => bytes + packets.length, 0);

export class Outgoing {
  readonly moved = { sessions: 0, multiplexes: 0 };
  readonly #parts: HandoverParts;
  readonly #peer: Peer;
  readonly #instance: string;
  readonly #signal: AbortSignal;
  /** Those that are not offered again: they have moved, or cannot. */
  readonly #settled = new Set<Subject>();
  readonly #hasLeft = new Set<Subject>();
  readonly #reasons = new Map<Subject, string>();
  /** Those that are still sending up to their cuts. */
  readonly #leaving: Promise<void>[] = [];
  #setups = new Map<Session, (() => SetupRecord) | undefined>();
  #movedAt = monotonic();

  constructor(parts: HandoverParts, peer: Peer, instance: string, signal: AbortSignal) {
    this.#parts = parts;
    this.#peer = peer;
    this.#instance = instance;
    this.#signal = signal;
  }

  /** What is still here, and why. */
  get stayed(): { name: string; reason: string | undefined }[] {
    return this.#subjects().map((subject) => ({ name: labelOf(subject), reason: this.#reasons.get(subject) }));
  }

  /** Moves all that can move. Rejects if the other edge stops answering. */
  async run(): Promise<void> {
    this.#movedAt = monotonic();
    try {
      for (let lead = FIRST_LEAD; monotonic() - this.#movedAt < PROGRESS_TIMEOUT; ) {
        const waiting = this.#subjects().filter((subject) => !this.#settled.has(subject));
        if (waiting.length === 0 && !this.#parts.playout.isOpening) return;
        this.#setups = this.#parts.rtsp()?.setups() ?? new Map();
        while (waiting.length > 0) await this.#move(this.#nextBatch(waiting, lead), lead);
        await sleep(RETRY_MS, undefined, { signal: this.#signal });
        lead = Math.min(LONGEST_LEAD, lead * 1.25);
      }
    } finally {
      await Promise.all(this.#leaving);
    }
  }

  #subjects(): Subject[] {
    const { playout } = this.#parts;
    const alone = playout.list().filter(({ isOver, request }) => !isOver && request.multiplex === undefined);
    return [...playout.multiplexes.list(), ...alone];
  }

  /** Takes some from the front, and plans those of them that can move now. */
  #nextBatch(waiting: Subject[], lead: Seconds): Planned[] {
    const batch: Planned[] = [];
    for (let [sessions, bytes] = [0, 0]; sessions < UNITS_A_BATCH && bytes < BYTES_A_BATCH; ) {
      const subject = waiting.shift();
      if (!subject) break;
      const departure = this.#plan(subject, lead);
      if (typeof departure === "string") {
        this.#reasons.set(subject, departure);
        continue;
      }
      const unit = this.#unitOf(departure);
      batch.push({ subject, departure, unit });
      sessions += Math.max(1, unit.sessions.length);
      bytes += bytesOf(unit);
    }
    return batch;
  }

  #plan(subject: Subject, lead: Seconds): Departure | string {
    if ("carrier" in subject) {
      const sessions = subject.sessions.map((id) => this.#parts.playout.get(id));
      const isSteady = !subject.isClosing && sessions.every((session) => session && !session.isOver);
      return isSteady ? Departure.plan(sessions as Session[], subject, lead) : "A programme is starting or ending.";
    }
    if (subject.isOver) return "It has ended.";
    if (!this.#setups.has(subject) || this.#setups.get(subject)) return Departure.plan([subject], undefined, lead);
    this.#settled.add(subject);
    return "It goes to an RTSP player, which would not follow it to another edge.";
  }

  #unitOf({ multiplex, carrier, sessions }: Departure): Unit {
    return {
      multiplex: multiplex && carrier && { ...multiplex.state, isConfigured: false, output: carrier },
      sessions: sessions.map(({ session, stream, bytes, seconds }) => {
        const saved = savedSessionOf(session, this.#setups.get(session)?.());
        const { sentBytes, playedSeconds } = saved.session;
        const atCut = { sentBytes: sentBytes + bytes, playedSeconds: playedSeconds + seconds };
        return { ...saved, session: { ...saved.session, ...atCut }, stream };
      }),
    };
  }

  async #move(batch: readonly Planned[], lead: Seconds): Promise<void> {
    if (batch.length === 0) return;
    const address = { instance: this.#instance, id: randomUUID() };
    const offer = { ...address, within: lead * SHARE_TO_GET_READY, units: batch.map(({ unit }) => unit) };
    const store = this.#parts.store();
    try {
      const [verdicts] = await Promise.all([
        this.#peer.call("offer", () => offer, verdictsSchema, { signal: this.#signal }),
        // If this process is killed after the commit, the next one must not resume what the other edge sends.
        store?.withhold(batch.flatMap(({ departure }) => namesOf(departure))),
      ]);
      for (const [n, { subject }] of batch.entries()) this.#note(subject, verdicts[n]);
      await this.#commit(batch, address, (n) => verdicts[n] === "ready");
    } finally {
      store?.release(batch.flatMap(({ subject, departure }) => (this.#hasLeft.has(subject) ? [] : namesOf(departure))));
    }
  }

  #note(subject: Subject, verdict: Verdict | undefined): void {
    if (typeof verdict === "object" && !verdict.mayPass) this.#settled.add(subject);
    const late =
      verdict === "ready"
        ? "Its playback changed during each attempt to move it."
        : "The other edge was not ready in time.";
    this.#reasons.set(subject, typeof verdict === "object" ? `${verdict.code}: ${verdict.detail}` : late);
  }

  async #commit(batch: readonly Planned[], address: Omit<Commit, "timings">, isReady: (n: number) => boolean) {
    const { offset, doubt } = this.#peer.clock;
    let timings: Commit["timings"] | undefined;
    const body = (): Commit => {
      timings ??= batch.map(({ departure }, n) => {
        const own = isReady(n) ? departure.freeze() : undefined;
        return own ? { epoch: own.epoch + offset, notBefore: own.notBefore + doubt * SECOND } : null;
      });
      return { ...address, timings };
    };
    const settle = (isTaken: (n: number) => boolean, failure?: SlicecastError): void => {
      for (const [n, planned] of batch.entries()) {
        if (!timings?.[n]) continue;
        if (isTaken(n)) this.#leave(planned, failure);
        else planned.departure.thaw();
      }
    };
    const giveUpAt = monotonic() + COMMIT_TIMEOUT;
    for (let isFirst = true; ; isFirst = false) {
      try {
        const taken = await this.#peer.call("commit", body, takenSchema, { timeout: COMMIT_TIMEOUT / 2 });
        return settle((n) => taken[n] !== false);
      } catch (error) {
        const isUnheard = !timings?.some(Boolean) || (isFirst && error instanceof Refused);
        if (!isUnheard && monotonic() < giveUpAt) await sleep(RETRY_MS);
        else {
          const failure = isUnheard ? undefined : unconfirmed(error, timings?.filter(Boolean).length ?? 0);
          settle(() => !isUnheard, failure);
          throw failure ?? error;
        }
      }
    }
  }

  /** With a `failure`, nobody here knows whether the other edge has taken it. */
  #leave({ subject, departure }: Planned, failure: SlicecastError | undefined): void {
    const { playout, users, logger } = this.#parts;
    const { multiplex, sessions } = departure;
    this.#settled.add(subject);
    this.#hasLeft.add(subject);
    this.#movedAt = monotonic();
    this.moved.sessions += failure ? 0 : sessions.length;
    this.moved.multiplexes += multiplex && !failure ? 1 : 0;
    const left = async (): Promise<void> => {
      await departure.reachCut();
      multiplex?.beginClose();
      const stopped = sessions.filter(({ session }) => session.isStopWanted).map(({ session }) => session.id);
      const ended = sessions.map(({ session }) => session.endAtCut(failure));
      if (multiplex) await playout.multiplexes.leave(multiplex);
      for (const { id, user } of await Promise.all(ended)) {
        if (user !== undefined) users.release(user, id);
        if (!failure) logger.info({ session: id }, "session handed over");
      }
      this.#parts.store()?.release(namesOf(departure));
      if (stopped.length > 0) await this.#peer.call("stop", () => ({ ids: stopped }), takenSchema);
    };
    this.#leaving.push(
      left().catch((err: unknown) => logger.error({ err }, "a session that has moved was not stopped")),
    );
  }
}

/** As the state file knows them. */
const namesOf = ({ multiplex, sessions }: Departure): (Session | string)[] => [
  ...sessions.map(({ session }) => session),
  ...(multiplex ? [multiplex.name] : []),
];

function unconfirmed(error: unknown, outputs: number): SlicecastError {
  const cause = error instanceof SlicecastError ? error.detail : String(error);
  const cost = `It may have taken ${outputs} of the streams, so this edge has stopped them. Look for them there.`;
  return new SlicecastError("handover-unconfirmed", `${cause} ${cost}`);
}
