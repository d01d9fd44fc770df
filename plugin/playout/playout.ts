// playout/ turns titles into paced streams: a session (session/) reads its items into a splicer (splice/), which maps
// them onto one programme (program/) for an output (output/) or a multiplex (multiplex/). This file starts, finds and
// ends all sessions of an edge.
import { randomBytes } from "node:crypto";
import { EventEmitter, setMaxListeners } from "node:events";
import { isDeepStrictEqual } from "node:util";
import { parseDestination } from "../../adapters/destination.ts";
import { SlicecastError } from "../../adapters/errors.ts";
import { unlessAborted } from "../../adapters/origins/abort.ts";
import { keyOfTitle } from "../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../adapters/time.ts";
import { type Library, openTitle } from "../titles/open.ts";
import type { Title, TitleOptions } from "../titles/title.ts";
import { validate } from "../validation.ts";
import { ItemList } from "./list/item-list.ts";
import { ItemOpener } from "./list/item-opener.ts";
import { Multiplexes } from "./multiplex/multiplexes.ts";
import { checkDescriptors, descriptorLimit } from "./output/descriptors.ts";
import { addressesOf, destinationInUse, type NetworkOptions, Networks, type Target } from "./output/networks.ts";
import { type PacerOptions, Pacers } from "./output/pacers.ts";
import { START_TIMEOUT, within } from "./scheduling/deadlines.ts";
import { Ticker } from "./scheduling/ticker.ts";
import { TimeSlicer } from "./scheduling/time-slicer.ts";
import { admit } from "./session/admission.ts";
import { checkpointIn, type PlayOptions } from "./session/options.ts";
import { programOptionsOf } from "./session/program-request.ts";
import {
  type PlayRequest,
  playRequestSchema,
  SESSION_STATES,
  type SessionEvent,
  type SessionState,
  type ValidRequest,
} from "./session/request.ts";
import { Session } from "./session/session.ts";
import { noFaults } from "./splice/source-faults.ts";

export interface PlayoutOptions extends PacerOptions, Library {
  readonly readAhead: Seconds;
  readonly destinations: readonly NetworkOptions[];
  readonly maxPause?: Seconds;
}

export type PlayoutStats = ReturnType<Playout["stats"]>;

interface Start {
  readonly request: ValidRequest;
  readonly session: Promise<Session>;
  readonly control: AbortController;
}

const DEFAULT_MAX_PAUSE: Seconds = 1800;
/** How long a session stays readable once it is over, and how many do. */
const KEPT_AFTER_END: Seconds = 60;
const MOST_ENDED = 50_000;
const MOST_SESSIONS = 50_000;
/** A new session's fills wait behind those of a stream that has less than this in hand. */
const START_WITHIN: Seconds = 1.5;

export class Playout extends EventEmitter<{ session: [SessionEvent] }> {
  readonly ticker: Ticker;
  readonly multiplexes: Multiplexes;
  readonly library: Library;
  readonly #options: PlayoutOptions;
  /** The same as the cache's, since the deadlines of reads are set by it. */
  readonly #clock: Clock;
  readonly networks: Networks;
  readonly #pacers: Pacers;
  readonly #slicer = new TimeSlicer();
  readonly #descriptorLimit = descriptorLimit();
  readonly #closing = new AbortController();
  readonly #opening = new Map<string, Start>();
  /** From their admission on. Those that are still opening are not shown. */
  readonly #running = new Map<string, Session>();
  readonly #ended = new Map<string, { readonly session: Session; readonly at: Seconds }>();
  /** The session that each host and port belongs to. */
  readonly #destinations = new Map<string, string>();
  readonly #totals = { bookedBitrate: 0, underruns: 0, refusals: 0 };
  readonly #faultTotals = noFaults();
  #isDraining = false;
  /** How many sessions of an earlier process are opening. The memory that is free is theirs. */
  #resuming = 0;
  readonly #mayGrow = (): boolean => this.#resuming === 0;

  constructor(options: PlayoutOptions) {
    super();
    this.#options = options;
    this.networks = new Networks(options.destinations, (cap) => this.#pacers.engine.setCap(cap));
    this.#pacers = new Pacers(options.cache.arena, options);
    this.#clock = options.cache.now;
    this.library = options;
    this.ticker = new Ticker(this.#clock);
    this.multiplexes = new Multiplexes({
      clock: this.#clock,
      ticker: this.ticker,
      pacers: this.#pacers,
      targetOf: (destination) => this.networks.target(parseDestination(destination), false),
      holderOf: (address) => this.#destinations.get(address),
      claim: (target, holder) => this.#claim(target, holder),
      stopSession: async (id) => this.#running.get(id)?.stop(),
    });
    setMaxListeners(0, this.#closing.signal);
  }

  /** Resolves once the title has opened and the stream is admitted. */
  async play(input: PlayRequest, play: PlayOptions = {}): Promise<Session> {
    const request = validate(playRequestSchema, input, "invalid-request");
    const id = request.id ?? randomBytes(12).toString("hex");
    const known = this.#opening.get(id) ?? this.get(id);
    if (known) {
      if (isDeepStrictEqual(known.request, request)) return known instanceof Session ? known : known.session;
      throw new SlicecastError(
        "session-conflict",
        `The id ${id} belongs to a session with a different request. Choose another id, or stop that session.`,
      );
    }
    this.#checkOpen();
    const { anyDestination = false, sink } = play.delivery ?? {};
    const target =
      this.#multiplexOf(request)?.target ??
      this.networks.target(parseDestination(request.destination ?? ""), anyDestination || sink !== undefined);
    const unclaim = sink || request.multiplex ? () => {} : this.#claim(target, id);
    const control = new AbortController();
    const session = this.#start(id, request, play, target, unclaim, control.signal);
    this.#opening.set(id, { request, session, control });
    const resumes = checkpointIn(play) ? 1 : 0;
    this.#resuming += resumes;
    try {
      return await session;
    } catch (error) {
      this.#opening.delete(id);
      unclaim();
      if (error instanceof SlicecastError && error.code === "no-capacity") this.#totals.refusals++;
      this.#checkOpen();
      throw error;
    } finally {
      this.#resuming -= resumes;
    }
  }

  /** Calls off a session that is still opening, so that it sends nothing. Resolves to whether there was one. */
  async cancel(id: string): Promise<boolean> {
    const start = this.#opening.get(id);
    if (!start) return false;
    start.control.abort(new SlicecastError("session-over", "The session was stopped before it started."));
    await Promise.allSettled([this.#running.get(id)?.stop(), start.session]);
    return true;
  }

  async describe(key: string): Promise<{ duration: Seconds; bitrate: number; isLive: boolean }> {
    const { duration, bitrate, isLive } = await this.#open(key, {});
    return { duration, bitrate, isLive };
  }

  get(id: string): Session | undefined {
    this.#forgetOld();
    return this.#opening.has(id) ? undefined : (this.#running.get(id) ?? this.#ended.get(id)?.session);
  }

  /** The running sessions, oldest first, and then those that are over. */
  list(): Session[] {
    this.#forgetOld();
    const running = [...this.#running.values()].filter(({ id }) => !this.#opening.has(id));
    return [...running, ...Array.from(this.#ended.values(), ({ session }) => session)];
  }

  stats() {
    const sessions = Object.fromEntries(SESSION_STATES.map((state) => [state, 0])) as Record<SessionState, number>;
    for (const { state } of this.list()) sessions[state]++;
    return { sessions, ...this.#totals, sourceFaults: { ...this.#faultTotals }, ...this.#pacers.stats() };
  }

  /** Whether an id is taken, also by a session that is opening or has just ended. */
  has(id: string): boolean {
    return this.#opening.has(id) || this.get(id) !== undefined;
  }

  get isOpening(): boolean {
    return this.#opening.size > 0;
  }

  refuseNew(isRefusing = true): void {
    this.#isDraining = isRefusing;
  }

  async close(): Promise<void> {
    this.#closing.abort(new SlicecastError("closed", "The edge is closed."));
    const multiplexesClosed = this.multiplexes.close();
    await Promise.all(Array.from(this.#running.values(), (session) => session.stop("shutdown")));
    await multiplexesClosed;
    this.#pacers.close();
  }

  #checkOpen(): void {
    this.#closing.signal.throwIfAborted();
    if (this.#isDraining) throw new SlicecastError("draining", "The edge is draining, and starts no new session.");
    if (this.#opening.size + this.#running.size >= MOST_SESSIONS) {
      throw new SlicecastError("no-capacity", `An edge holds at most ${MOST_SESSIONS} sessions.`);
    }
  }

  #multiplexOf({ multiplex }: ValidRequest) {
    return multiplex === undefined ? undefined : this.multiplexes.get(multiplex);
  }

  #claim(target: Target, id: string): () => void {
    const { host } = target.destination;
    if (host === "0.0.0.0" || host === "::")
      throw new SlicecastError("invalid-request", "The destination needs a host.");
    const keys = addressesOf(target);
    const taken = keys.find((key) => this.#destinations.has(key));
    if (taken) throw destinationInUse(taken);
    for (const key of keys) this.#destinations.set(key, id);
    return () => {
      for (const key of keys) if (this.#destinations.get(key) === id) this.#destinations.delete(key);
    };
  }

  #open(key: string, options: TitleOptions): Promise<Title> {
    const { signal } = this.#closing;
    const opening = openTitle(this.library, key, options, { deadline: this.#clock() + START_WITHIN, signal });
    return within(this.ticker, START_TIMEOUT, unlessAborted(opening, signal));
  }

  async #openItems(request: ValidRequest, play: PlayOptions, extract: boolean): Promise<ItemList> {
    const { key, schedule } = play.source ?? {};
    const { program, bitrate, maxVariantBitrate } = request;
    const options = { program, extract, bitrate, maxVariantBitrate, schedule, samplesRate: !!request.multiplex };
    const keyOf = (name: string): string => (name !== request.fallback && key) || keyOfTitle(name);
    const opener = new ItemOpener(
      (name, startsAtHead) => this.#open(keyOf(name), { ...options, startsAtHead }),
      this.ticker,
    );
    const checkpoint = checkpointIn(play);
    const items = new ItemList({ request, saved: checkpoint?.list, passes: play.limit?.passes ?? 1, opener });
    await items.open({ startsAtHead: !request.start && !checkpoint, isResumed: checkpoint !== undefined });
    return items;
  }

  async #start(
    id: string,
    request: ValidRequest,
    play: PlayOptions,
    target: Target,
    unclaim: () => void,
    cancelled: AbortSignal,
  ): Promise<Session> {
    const { cache, readAhead, maxPause = DEFAULT_MAX_PAUSE } = this.#options;
    await this.#slicer.next(request, request.title);
    this.#checkOpen();
    checkDescriptors(this.#descriptorLimit);
    const programOptions = programOptionsOf(request, target.programDefaults);
    const items = await unlessAborted(this.#openItems(request, play, programOptions !== undefined), cancelled);
    await this.#slicer.next(request, request.title);
    cancelled.throwIfAborted();
    this.#checkOpen();
    checkDescriptors(this.#descriptorLimit);
    const clock = this.#clock;
    const multiplex = this.#multiplexOf(request);
    const admission = admit(
      { id, request, play, items: items.all, target, multiplex, programOptions },
      { cache, clock, pacers: this.#pacers, readAhead, mayGrow: this.#mayGrow },
    );
    let bookedBitrate = Math.round(admission.rules.bookedRate);
    items.admit = (next) => {
      admission.readmit(next);
      this.#totals.bookedBitrate += Math.round(admission.rules.bookedRate) - bookedBitrate;
      bookedBitrate = Math.round(admission.rules.bookedRate);
    };
    const unbook = (): void => {
      // An item may still be opening.
      items.admit = () => {};
      admission.unbook();
      unclaim();
      this.#totals.bookedBitrate -= bookedBitrate;
      this.#running.delete(id);
      if (!this.#opening.has(id) && session.endReason !== "handover")
        this.#ended.set(id, { session, at: this.#clock() });
      this.#forgetOld();
    };
    const { ticker } = this;
    const { output, pidMap, memory, rules } = admission;
    const session = new Session({
      output,
      memory,
      rules,
      pidMap,
      clock,
      id,
      request,
      destination: request.destination ?? multiplex?.options.destination ?? "",
      play,
      items,
      cache,
      readAhead,
      ticker,
      slicer: this.#slicer,
      maxPause,
      faultTotals: this.#faultTotals,
      unbook,
    });
    this.#totals.bookedBitrate += bookedBitrate;
    this.#running.set(id, session);
    session.on("event", this.#relay);
    await session.open();
    this.#opening.delete(id);
    session.begin();
    return session;
  }

  readonly #relay = (event: SessionEvent): void => {
    if (event.type === "stalled") this.#totals.underruns++;
    this.emit("session", event);
  };

  #forgetOld(): void {
    for (const [id, { at }] of this.#ended) {
      if (this.#ended.size <= MOST_ENDED && this.#clock() - at < KEPT_AFTER_END) return;
      this.#ended.delete(id);
    }
  }
}
