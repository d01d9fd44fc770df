// Who watches what over HTTP. Requests are grouped into viewings, which have events as sessions do.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { SlicecastError } from "../../../adapters/errors.ts";
import { isPlaylistName } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import type { Grant } from "../../playout/session/authorize.ts";
import type { EndReason, SessionEvent } from "../../playout/session/request.ts";
import type { UserLimits } from "../../playout/session/user-limits.ts";
import { PlaylistIndex } from "./playlist-index.ts";
import { HttpViewing } from "./viewing.ts";

/** HTTP has no goodbye. This is several of the longest segments in use. */
export const IDLE_TIMEOUT: Seconds = 30;
const PROGRESS_EVERY: Seconds = 60;
/** A player that was paused goes on with its segments, and does not ask for the playlist again. */
const RESUME_WITHIN: Seconds = 4 * 3600;
/** Of each: viewings with a user, those without, and paused viewers. */
const MAX_VIEWINGS = 50_000;
const MAX_PLAYLISTS = 64;
const MAX_PRESENTATIONS = 16;
const EVENTS_PER_SWEEP = 500;
const SWEEP_MS = 250;
const MANIFEST = /\.mpd$/i;
/** Named as a segment is, or of a kind that is never a whole title. */
const SEGMENT = /\d\.\w+$|\.(?:m4s|cmf[av]|vtt|key)$|init[^/]*$/i;
const MAX_SEGMENT_BYTES = 32 << 20;

export interface ViewerRequest {
  /** Tells one of a user's players from another, and one anonymous viewer from another. */
  readonly player: string;
  readonly clientAddress: string;
  readonly path: string;
}

interface Viewer {
  readonly byPath: Map<string, HttpViewing>;
  /** The latest of its viewings that are made of many files, newest first. */
  presentations: HttpViewing[];
}

export class HttpViewings extends EventEmitter<{ session: [SessionEvent] }> {
  readonly #cache: Cache;
  readonly #users: UserLimits;
  readonly #index: PlaylistIndex;
  readonly #viewers = new Map<string, Viewer>();
  /** The last presentation that each viewer left, oldest first. */
  readonly #left = new Map<string, HttpViewing>();
  readonly #counts = { named: 0, anonymous: 0 };
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #now: Seconds;
  #isClosed = false;

  constructor(cache: Cache, users: UserLimits) {
    super();
    this.#cache = cache;
    this.#users = users;
    this.#index = new PlaylistIndex(cache);
    this.#now = cache.now();
  }

  /**
   * The viewing that a GET belongs to, which may start with it; it throws if the user may start no more.
   * It is a promise only while a playlist that the viewer has just been sent is still being read.
   */
  enter(
    request: ViewerRequest,
    version: Version,
    grant?: Grant,
  ): HttpViewing | undefined | Promise<HttpViewing | undefined> {
    const key = grant ? `${grant.user}\n${request.player}` : request.player;
    const viewer = this.#viewers.get(key);
    if (viewer && !this.#find(viewer, request.path)) {
      const reads = viewer.presentations.flatMap(({ playlists }) =>
        [...playlists].flatMap((path) => this.#index.reading(path) ?? []),
      );
      if (reads.length > 0) return Promise.all(reads).then(() => this.#enter(key, request, version, grant));
    }
    return this.#enter(key, request, version, grant);
  }

  list(): HttpViewing[] {
    return [...this.#viewers.values()].flatMap(({ byPath }) => [...byPath.values()]);
  }

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#sweeper);
    for (const [key, viewer] of this.#viewers)
      for (const viewing of viewer.byPath.values()) this.#end(key, viewer, viewing, "shutdown");
  }

  #enter(key: string, request: ViewerRequest, version: Version, grant: Grant | undefined): HttpViewing | undefined {
    if (this.#isClosed) return undefined;
    const viewer = this.#viewers.get(key);
    const { path } = request;
    const viewing = (viewer && this.#find(viewer, path)) ?? this.#joinOrStart(key, request, version, grant);
    if (!viewing) return undefined;
    viewing.activeAt = this.#now;
    if (isPlaylistName(path)) {
      if (viewing.playlists.size < MAX_PLAYLISTS) viewing.playlists.add(path);
      this.#index.learn(path, version);
    }
    return viewing;
  }

  #find({ byPath, presentations }: Viewer, path: string): HttpViewing | undefined {
    return byPath.get(path) ?? presentations.find((viewing) => this.#lists(viewing, path));
  }

  #lists({ playlists }: HttpViewing, path: string): boolean {
    for (const playlist of playlists) if (this.#index.lists(playlist, path)) return true;
    return playlists.has(path);
  }

  /** A segment that no known playlist lists is of DASH, has left a live window, or was listed before a restart. */
  #joinOrStart(key: string, { path, clientAddress }: ViewerRequest, version: Version, grant: Grant | undefined) {
    const viewer: Viewer = this.#viewers.get(key) ?? { byPath: new Map(), presentations: [] };
    const isManifest = isPlaylistName(path) || MANIFEST.test(path);
    const isSegment = !isManifest && version.length <= MAX_SEGMENT_BYTES && SEGMENT.test(path);
    const left = this.#left.get(key);
    const resumed = left && (this.#lists(left, path) || (isSegment && MANIFEST.test(left.path))) ? left : undefined;
    const root = resumed?.path ?? this.#index.masterOf(path) ?? path;
    const joined = viewer.byPath.get(root) ?? (isSegment ? viewer.presentations[0] : undefined);
    if (joined) return joined;

    const group = grant ? "named" : "anonymous";
    if (this.#counts[group] >= MAX_VIEWINGS) {
      if (grant) throw new SlicecastError("no-capacity", `An edge follows at most ${MAX_VIEWINGS} users' viewings.`);
      return undefined;
    }
    const viewing = new HttpViewing(root, clientAddress, grant, this.#now);
    if (grant) this.#users.admit(grant, viewing.id);
    for (const playlist of resumed?.playlists ?? (root === path ? [] : [root])) viewing.playlists.add(playlist);
    this.#counts[group]++;
    this.#viewers.set(key, viewer);
    viewer.byPath.set(root, viewing);
    if (isManifest || isSegment || resumed)
      viewer.presentations = [viewing, ...viewer.presentations].slice(0, MAX_PRESENTATIONS);
    this.#tell("started", viewing);
    return viewing;
  }

  #sweep(): void {
    const now = this.#cache.now();
    this.#now = now;
    let events = 0;
    for (const [key, viewer] of this.#viewers) {
      for (const viewing of viewer.byPath.values()) {
        if (viewing.responses > 0) viewing.activeAt = now;
        if (events >= EVENTS_PER_SWEEP) continue;
        if (now - viewing.activeAt > IDLE_TIMEOUT) this.#end(key, viewer, viewing, "timeout");
        else if (now - viewing.reportedAt < PROGRESS_EVERY) continue;
        else this.#tell("progress", viewing);
        viewing.reportedAt = now;
        events++;
      }
    }
    for (const [key, { activeAt }] of this.#left) {
      if (this.#left.size <= MAX_VIEWINGS && now - activeAt < RESUME_WITHIN) break;
      this.#left.delete(key);
    }
  }

  #end(key: string, viewer: Viewer, viewing: HttpViewing, reason: EndReason): void {
    viewer.byPath.delete(viewing.path);
    if (viewer.presentations.includes(viewing)) {
      viewer.presentations = viewer.presentations.filter((other) => other !== viewing);
      this.#left.delete(key);
      this.#left.set(key, viewing);
    }
    if (viewer.byPath.size === 0) this.#viewers.delete(key);
    this.#counts[viewing.grant ? "named" : "anonymous"]--;
    if (viewing.grant) this.#users.release(viewing.grant.user, viewing.id);
    viewing.endReason = reason;
    this.#tell("ended", viewing);
  }

  #tell(type: SessionEvent["type"], viewing: HttpViewing): void {
    this.emit("session", { id: randomUUID(), type, at: new Date().toISOString(), session: viewing.toJSON() });
  }
}
