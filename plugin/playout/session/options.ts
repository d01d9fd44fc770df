// What RTSP, replay and a restart may ask of a session besides its request. The control API can set none of it.

import type { Seconds } from "../../../adapters/time.ts";
import type { Schedule } from "../../titles/source.ts";
import type { ListState } from "../list/options.ts";
import type { Sink } from "../output/output.ts";
import type { ProgramState } from "../program/pid-map.ts";
import type { Takeover } from "../takeover/record.ts";
import type { SessionInfo } from "./request.ts";

export interface SourceOptions {
  /** The title's key as it came on the wire, in place of encoding `title`. */
  readonly key?: string;
  /** Paces the title in place of its own clock. */
  readonly schedule?: Schedule;
}

export interface DeliveryOptions {
  /** The caller has vouched for the destination. */
  readonly anyDestination?: boolean;
  /** What admission books, in bits a second. */
  readonly bandwidth?: number;
  readonly localPort?: number;
  /** Sends no stuffing. */
  readonly silent?: boolean;
  /** In place of a socket. */
  readonly sink?: Sink;
}

/** What another process needs, besides the request, to go on with a session. */
export type Checkpoint = Pick<
  SessionInfo,
  | "item"
  | "isFallback"
  | "position"
  | "scale"
  | "time"
  | "segment"
  | "bitrate"
  | "state"
  | "startedAt"
  | "playedSeconds"
  | "sentBytes"
> & {
  readonly program?: ProgramState | undefined;
  readonly list?: ListState | undefined;
  /** Set if the other process is still sending it. */
  readonly takeover?: Takeover | undefined;
};

export interface PlayOptions {
  readonly source?: SourceOptions;
  readonly delivery?: DeliveryOptions;
  /** `exact` changes no packet and adds none. `keep-breaks` leaves only the title's own clock breaks as they are. */
  readonly splicing?: "exact" | "keep-breaks";
  /** `held` opens and admits, but sends nothing until `resume()`. */
  readonly begin?: "held" | Checkpoint;
  /** It ends after so many passes through its items, or after so much output. */
  readonly limit?: { readonly passes?: number; readonly duration?: Seconds };
}

export const checkpointIn = ({ begin }: PlayOptions): Checkpoint | undefined => (begin === "held" ? undefined : begin);
