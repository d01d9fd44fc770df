// billing/ is what must outlive the process: sessions in the state file, and their events on the way to the webhook.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../adapters/errors.ts";
import type { Seconds } from "../../adapters/time.ts";
import type { Logger } from "../logger.ts";
import type { MultiplexState } from "../playout/multiplex/options.ts";
import type { Playout } from "../playout/playout.ts";
import type { SessionEvent, SessionInfo } from "../playout/session/request.ts";
import type { Session } from "../playout/session/session.ts";
import type { Sessions } from "../rtsp/session/sessions.ts";
import type { SetupRecord } from "../rtsp/session/setup-record.ts";
import type { Channels } from "../titles/live/channels.ts";
import { resumeSession, type SavedSession, savedSessionOf } from "./saved-session.ts";
import type { StateFile } from "./state-file.ts";
import type { Webhook } from "./webhook.ts";

/** Positions are saved this often, and a start or an end sooner. */
const SAVE_EVERY_MS = 1000;
const SAVE_SOON_MS = 50;
const RETRY_MS = 2000;

interface SessionStoreOptions {
  file: StateFile;
  resumeWithin: Seconds;
  playout: Playout;
  channels: Channels;
  rtsp: Pick<Sessions, "resume"> | undefined;
  webhook: Webhook | undefined;
  logger: Logger;
  /** Reports the end of a session that could not be resumed. */
  publish(event: SessionEvent): void;
}

/** Keeps sessions and undelivered events in the state file, and resumes those of the process before. */
export class SessionStore {
  readonly #options: SessionStoreOptions;
  readonly #live = new Map<Session, (() => SetupRecord) | undefined>();
  /** By RTSP id. */
  readonly #resuming = new Map<string, Promise<void>>();
  /** Those that are not playing here: not yet resumed, or frozen for the next process. */
  readonly #dormant = new Map<string, SavedSession>();
  /** The sessions and the names of the multiplexes that another edge may be about to send. */
  readonly #withheld = new Set<Session | string>();
  readonly #frozen = new AbortController();
  /** Set by `freeze`. */
  #lastMultiplexes: MultiplexState[] | undefined;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> | undefined;
  #changed = false;
  #failures = 0;
  #failing = false;

  constructor(options: SessionStoreOptions) {
    this.#options = options;
    setMaxListeners(0, this.#frozen.signal);
    options.playout.multiplexes.onChange = () => this.saveSoon();
    options.channels.onChange = () => this.saveSoon();
    // A turn later, so that the host has added its listeners before the first event.
    const ready = nextTurn();
    const multiplexes = new Map(options.playout.multiplexes.list().map((one) => [one.name, one]));
    for (const entry of options.file.saved.sessions.splice(0)) {
      this.#dormant.set(entry.session.id, entry);
      const release = entry.program && multiplexes.get(entry.request.multiplex ?? "")?.reserve(entry.program.program);
      const resumed = ready.then(() => this.#resume(entry)).finally(release);
      const id = entry.rtsp?.id;
      if (id)
        this.#resuming.set(
          id,
          resumed.finally(() => this.#resuming.delete(id)),
        );
    }
    this.saveSoon();
  }

  resuming(rtspId: string): Promise<void> | undefined {
    return this.#resuming.get(rtspId);
  }

  keep(session: Session, terms?: () => SetupRecord): void {
    if (this.#live.has(session) || this.#frozen.signal.aborted) return;
    this.#dormant.delete(session.id);
    this.#live.set(session, terms);
    this.saveSoon();
    session.on("edit", () => this.saveSoon());
    void session.finished.then(() => {
      this.#live.delete(session);
      this.saveSoon();
    });
  }

  saveSoon(): void {
    if (this.#changed) return;
    this.#changed = true;
    if (!this.#saving) this.#schedule();
  }

  /** Resolves once the file no longer has these sessions and multiplexes. */
  async withhold(all: readonly (Session | string)[]): Promise<void> {
    for (const one of all) this.#withheld.add(one);
    while (this.#saving) await this.#saving;
    await this.#saveNow();
  }

  /** Saves them again, if they are still here. */
  release(all: readonly (Session | string)[]): void {
    for (const one of all) this.#withheld.delete(one);
    this.saveSoon();
  }

  stats() {
    return { kept: this.#live.size, resuming: this.#dormant.size, failedSaves: this.#failures };
  }

  /** Notes where each session is, for the next process. Call it before they are ended. */
  freeze(): void {
    this.#frozen.abort();
    clearTimeout(this.#timer);
    for (const entry of [...this.#entries()]) this.#dormant.set(entry.session.id, entry);
    this.#live.clear();
    this.#lastMultiplexes ??= this.#options.playout.multiplexes.states();
  }

  /** After `freeze`, this is the only way that the file changes. */
  async save(): Promise<void> {
    await this.#saving;
    await this.#write();
  }

  *#entries(): Generator<SavedSession> {
    // Both lists are taken at once, since a session may move from one to the other during a write.
    const [dormant, live] = [[...this.#dormant.values()], [...this.#live]];
    yield* dormant;
    for (const [one, terms] of live) if (!one.isOver && !this.#withheld.has(one)) yield savedSessionOf(one, terms?.());
  }

  /** Read after the sessions, so that one that ends during a write leaves its event. */
  *#events() {
    yield* this.#options.webhook?.undelivered ?? [];
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    if (this.#frozen.signal.aborted) return;
    this.#timer = setTimeout(() => this.#saveNow(), this.#changed ? SAVE_SOON_MS : SAVE_EVERY_MS);
  }

  async #saveNow(): Promise<void> {
    clearTimeout(this.#timer);
    this.#changed = false;
    const idle = this.#live.size === 0 && !this.#options.webhook?.stats().queued;
    this.#saving = this.#write();
    await this.#saving;
    this.#saving = undefined;
    if (this.#changed || this.#failing || !idle) this.#schedule();
  }

  async #write(): Promise<void> {
    const all = this.#lastMultiplexes ?? this.#options.playout.multiplexes.states();
    const multiplexes = all.filter(({ name }) => !this.#withheld.has(name));
    const withheld = all.filter(({ name }) => this.#withheld.has(name)).map(({ name }) => name);
    try {
      await this.#options.file.write({
        multiplexes,
        channels: this.#options.channels.states(),
        elsewhere: [...this.#options.playout.multiplexes.elsewhere, ...withheld],
        sessions: this.#entries(),
        events: this.#events(),
      });
      this.#failing = false;
    } catch (error) {
      this.#failures++;
      if (!this.#failing) this.#options.logger.error({ cause: String(error) }, "sessions were not saved");
      this.#failing = true;
    }
  }

  async #resume(entry: SavedSession): Promise<void> {
    const { session, seenAt } = entry;
    const { id } = session;
    const { signal } = this.#frozen;
    let failure: SlicecastError | undefined;
    // After a long absence the back office may have given the destination to someone else.
    while (!signal.aborted && Date.now() - seenAt < this.#options.resumeWithin * 1000) {
      try {
        const resumed = await resumeSession(entry, this.#options);
        if (!entry.rtsp) this.keep(resumed);
        return;
      } catch (error) {
        failure = error instanceof SlicecastError ? error : new SlicecastError("internal", String(error));
        // Memory may be short only while thousands of titles are being opened at once.
        if (failure.code !== "origin-failed" && failure.code !== "no-capacity") break;
        await sleep(RETRY_MS, undefined, { signal }).catch(() => {});
      }
      if (this.#dormant.get(id) !== entry) return;
    }
    if (signal.aborted || failure?.code === "draining") return;
    this.#dormant.delete(id);
    this.saveSoon();
    const end: Partial<SessionInfo> = failure
      ? { state: "failed", endReason: "failed", error: { code: failure.code, detail: failure.detail } }
      : { state: "ended", endReason: "shutdown" };
    const ended = { ...session, ...end, endedAt: new Date(seenAt).toISOString() };
    this.#options.publish({ id: randomUUID(), type: "ended", at: new Date().toISOString(), session: ended });
  }
}
