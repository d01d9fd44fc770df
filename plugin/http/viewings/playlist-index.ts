import { checkPlaylistSize, decompressed } from "../../../adapters/hls/playlist.ts";
import { mapUris, rawLinesOf } from "../../../adapters/hls/uris.ts";
import { escapeHighBytes, isPlaylistName } from "../../../adapters/origins/keys.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { inTurns } from "../in-turns.ts";
import { FILL_DUE_IN } from "../media/transfer.ts";

/** Of all playlists together. Those that were asked for longest ago are forgotten first. */
const MAX_ENTRIES = 200_000;
const LINES_PER_TURN = 500;

interface Listing {
  readonly entries: ReadonlySet<string>;
  readonly playlists: readonly string[];
  /** Tells a new state of the playlist from the same one asked for again, or with another viewer's query. */
  readonly revision: unknown;
}

/** What the playlists that have passed through list, by path and without queries. */
export class PlaylistIndex {
  readonly #cache: Cache;
  readonly #listings = new Map<string, Listing>();
  readonly #masters = new Map<string, string>();
  readonly #reading = new Map<string, Promise<void>>();
  #entries = 0;

  constructor(cache: Cache) {
    this.#cache = cache;
  }

  lists(playlist: string, path: string): boolean {
    return this.#listings.get(playlist)?.entries.has(path) ?? false;
  }

  /** A master playlist that lists this one. */
  masterOf(playlist: string): string | undefined {
    return this.#masters.get(playlist);
  }

  /** Set while the playlist is being read. It never rejects. */
  reading(playlist: string): Promise<void> | undefined {
    return this.#reading.get(playlist);
  }

  learn(path: string, version: Version): void {
    const known = this.#listings.get(path);
    const revision = version.headers.etag ?? version;
    if (known?.revision === revision) this.#remember(path, known);
    else if (!this.#reading.has(path)) {
      // The viewer's own request reports any failure.
      const read = this.#read(path, version, revision).catch(() => {});
      this.#reading.set(
        path,
        read.finally(() => this.#reading.delete(path)),
      );
    }
  }

  async #read(path: string, version: Version, revision: unknown): Promise<void> {
    checkPlaylistSize(version.length);
    const bytes = await this.#cache.read(version, 0, version.length, { deadline: this.#cache.now() + FILL_DUE_IN });
    const base = `http://edge${escapeHighBytes(path)}`;
    const entries = new Set<string>();
    const add = (uri: string): string => {
      if (entries.size < MAX_ENTRIES) entries.add(URL.parse(uri, base)?.pathname ?? "");
      return uri;
    };
    for await (const lines of inTurns(rawLinesOf(await decompressed(bytes)), LINES_PER_TURN))
      for (const line of lines) mapUris(line, add);
    const playlists = [...entries].filter(isPlaylistName);
    this.#forget(path);
    for (const playlist of playlists) this.#masters.set(playlist, path);
    this.#entries += entries.size + 1;
    this.#remember(path, { entries, playlists, revision });
  }

  #remember(path: string, listing: Listing): void {
    this.#listings.delete(path);
    this.#listings.set(path, listing);
    if (this.#entries <= MAX_ENTRIES) return;
    for (const oldest of this.#listings.keys())
      if (this.#entries > 0.9 * MAX_ENTRIES && oldest !== path) this.#forget(oldest);
  }

  #forget(path: string): void {
    const listing = this.#listings.get(path);
    if (!listing) return;
    this.#listings.delete(path);
    this.#entries -= listing.entries.size + 1;
    for (const playlist of listing.playlists) if (this.#masters.get(playlist) === path) this.#masters.delete(playlist);
  }
}
