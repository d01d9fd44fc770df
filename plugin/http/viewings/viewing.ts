import { randomBytes } from "node:crypto";
import { titleOfKey } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Grant } from "../../playout/session/authorize.ts";
import type { EndReason, SessionInfo } from "../../playout/session/request.ts";
import type { Meter } from "../media/transfer.ts";

/** One viewer's requests for one title or playlist. */
export class HttpViewing implements Meter {
  readonly id = randomBytes(12).toString("hex");
  /** Of the file, or of the playlist that the viewer began with. */
  readonly path: string;
  readonly grant: Grant | undefined;
  /** The playlists whose entries belong to it. */
  readonly playlists = new Set<string>();
  endReason: EndReason | undefined;
  sentBytes = 0;
  responses = 0;
  activeAt: Seconds;
  reportedAt: Seconds;
  readonly #clientAddress: string;
  readonly #startedAt = new Date();
  readonly #since: Seconds;

  constructor(path: string, clientAddress: string, grant: Grant | undefined, now: Seconds) {
    this.path = path;
    this.grant = grant;
    this.#clientAddress = clientAddress;
    this.#since = this.activeAt = this.reportedAt = now;
  }

  /** In the shape of a stream's, with 0 for what only the player knows. */
  toJSON(): SessionInfo {
    const { endReason } = this;
    return {
      id: this.id,
      kind: "http",
      user: this.grant?.user,
      title: titleOfKey(this.path.slice(1)),
      item: 0,
      destination: this.#clientAddress,
      state: endReason ? "ended" : "playing",
      position: 0,
      duration: 0,
      scale: 1,
      bitrate: 0,
      sentBytes: this.sentBytes,
      underruns: 0,
      startedAt: this.#startedAt.toISOString(),
      playedSeconds: Math.round(this.activeAt - this.#since),
      bufferedSeconds: 0,
      skippedBytes: 0,
      lostSegments: 0,
      metadata: this.grant?.metadata,
      ...(endReason && { endedAt: new Date().toISOString(), endReason }),
    };
  }
}
