// RTSP sessions: who may set one up, what it plays, where its packets go, and how it is controlled.

import { randomBytes } from "node:crypto";
import { SlicecastError } from "../../../adapters/errors.ts";
import { keyOfTitle } from "../../../adapters/origins/keys.ts";
import type { Clock, Seconds } from "../../../adapters/time.ts";
import { authority } from "../../http/listen.ts";
import type { Playout } from "../../playout/playout.ts";
import { type Grant, mayView, refusal, type ViewingRule } from "../../playout/session/authorize.ts";
import type { Checkpoint, PlayOptions } from "../../playout/session/options.ts";
import type { PlayRequest } from "../../playout/session/request.ts";
import type { Session } from "../../playout/session/session.ts";
import type { UserLimits } from "../../playout/session/user-limits.ts";
import type { Reply, Request } from "../protocol/connection.ts";
import type { Ports } from "../protocol/ports.ts";
import { controlSdp, SDP_TYPE, titleSdp } from "../protocol/sdp.ts";
import { Refusal } from "../protocol/status.ts";
import { chooseTransport, formatTransport, type Transport } from "../protocol/transport.ts";
import { ClientLimit } from "./client-limit.ts";
import { contentOfUrl, grantedContent, type RequestedContent } from "./content.ts";
import { type MediaPath, mediaPathOf } from "./media-path.ts";
import { contentOfPlaylist, fieldsOf } from "./ngod.ts";
import { PlaybackControl } from "./playback-control.ts";
import { RtspSession } from "./session.ts";
import type { SetupRecord } from "./setup-record.ts";

/** A session that has ended books no stream, so admission alone would not bound them. */
export const VIEWER_SESSIONS = { each: 128, all: 32_768 };
const BACK_OFFICE_SESSIONS = { each: 65_536, all: 65_536 };

/** The state file, as RTSP sees it. */
export interface SessionPersistence {
  keep(stream: Session, setup: () => SetupRecord): void;
  /** Set while a session of the process before is still to be resumed or given up. */
  resuming(id: string): Promise<void> | undefined;
}

interface SessionSetup {
  readonly setup: SetupRecord;
  readonly content: RequestedContent["content"];
  readonly transport: Transport;
  readonly mediaPath: MediaPath;
  readonly grant?: Grant | undefined;
  readonly resumed?: { readonly id: string; readonly checkpoint: Checkpoint };
}

export interface SessionsOptions {
  /** As it stands at each request. */
  rule(): ViewingRule;
  readonly users?: UserLimits | undefined;
  readonly persistence?: SessionPersistence | undefined;
  isBackOffice(client: string): boolean;
  readonly playout: Playout;
  readonly ports: Ports;
  readonly titleTemplate: string;
  readonly ignoreQuery: readonly string[];
  readonly timeout: Seconds;
  readonly clock: Clock;
}

/** The listener's sessions, and who may set one up. */
export class Sessions {
  timedOut = 0;
  readonly #options: SessionsOptions;
  readonly #byId = new Map<string, RtspSession>();
  readonly #byRtcpPeer = new Map<string | undefined, RtspSession>();
  readonly #viewers = new ClientLimit(VIEWER_SESSIONS);
  readonly #backOffices = new ClientLimit(BACK_OFFICE_SESSIONS);

  constructor(options: SessionsOptions) {
    this.#options = options;
    options.ports.onRtcp((host, port) => this.#byRtcpPeer.get(authority({ host, port }))?.heard());
  }

  get size(): number {
    return this.#byId.size;
  }

  /** A box that is back before its stream waits for it, since a 454 would make it give up. */
  async find(id: string): Promise<RtspSession | undefined> {
    await this.#options.persistence?.resuming(id);
    return this.#byId.get(id);
  }

  tick(now: Seconds): void {
    for (const session of this.#byId.values()) session.tick(now);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#byId.values()].map((session) => session.close("shutdown")));
  }

  async describe(request: Request): Promise<Reply> {
    const requested = contentOfUrl(request.url, this.#options.ignoreQuery);
    await this.#authorize(requested, request, this.#options.rule());
    return {
      fields: { "Content-Base": request.url.replace(/\/?$/, "/"), ...SDP_TYPE },
      body: titleSdp(request.connection.local.host, await this.#options.playout.describe(requested.key)),
    };
  }

  setUp(request: Request): Promise<Reply> {
    const { ports, titleTemplate, ignoreQuery } = this.#options;
    const rule = this.#options.rule();
    const { connection, headers, url } = request;
    const [client, localHost] = [connection.client, connection.local.host];
    const backOffice = this.#options.isBackOffice(client);
    return this.#withinQuota(client, backOffice, async (release) => {
      const transport = chooseTransport(headers.get("transport") ?? "", connection.channels);
      const mediaPath = mediaPathOf(transport, { client, backOffice, localHost, connection }, ports);
      const playlist = contentOfPlaylist(request, titleTemplate);
      const requested: RequestedContent = playlist ?? contentOfUrl(url, ignoreQuery);
      // A back office has checked its subscriber, and is no viewer whom the origin would have to check.
      const isVouchedFor = playlist !== undefined && backOffice;
      const grant = await this.#authorize(
        requested,
        request,
        { ...rule, guarded: rule.guarded && !isVouchedFor },
        isVouchedFor,
      );

      const setup = {
        id: randomBytes(16).toString("hex"),
        client,
        localHost,
        transport: transport.parts.join(";"),
        isPlaylist: playlist !== undefined,
        track: transport.rtp ? url : undefined,
        key: requested.key,
        endTime: requested.endTime,
        onDemandId: requested.onDemandId,
      };
      const session = await this.#open(
        { setup, content: grantedContent(requested, grant), transport, mediaPath, grant },
        release,
      );
      for (const channel of transport.channels) connection.channels.add(channel);
      session.attach(connection);
      // The client left while the title opened, so nobody will learn the id.
      if (!connection.open) await session.close("stopped");

      const body = playlist && controlSdp(localHost, session.id, session.controlUrl(connection));
      const Transport = formatTransport(transport, ports.media);
      return { fields: { ...session.fields, Transport, ...(body ? SDP_TYPE : {}) }, body };
    });
  }

  /** Takes over a session of the process before. Its media path is judged afresh, by this edge's rules. */
  async resume(setup: SetupRecord, { id = "", ...content }: PlayRequest, checkpoint: Checkpoint): Promise<Session> {
    const earlier = this.#byId.get(setup.id);
    if (earlier?.isHandedOver) await earlier.close("handover");
    const backOffice = this.#options.isBackOffice(setup.client);
    const transport = chooseTransport(setup.transport, new Set());
    const mediaPath = mediaPathOf(transport, { ...setup, backOffice }, this.#options.ports);
    const plan = { setup, content, transport, mediaPath, resumed: { id, checkpoint } };
    const session = await this.#withinQuota(setup.client, backOffice, (release) => this.#open(plan, release));
    return session.options.playback.stream;
  }

  /** Each session's stream, with its setup if another process can take that over. */
  setups(): Map<Session, (() => SetupRecord) | undefined> {
    return new Map(Array.from(this.#byId.values(), ({ options }) => [options.playback.stream, options.setup]));
  }

  async #withinQuota<T>(client: string, backOffice: boolean, open: (release: () => void) => Promise<T>): Promise<T> {
    const release = (backOffice ? this.#backOffices : this.#viewers).take(client);
    if (!release) throw new Refusal(453, `${client} has too many sessions, or the edge has. Tear some down.`);
    try {
      return await open(release);
    } catch (error) {
      release();
      throw error;
    }
  }

  async #open(
    { setup, content, transport, mediaPath, resumed, grant }: SessionSetup,
    release: () => void,
  ): Promise<RtspSession> {
    const { persistence, clock, timeout } = this.#options;
    const {
      interleaved,
      delivery: { silent = false },
    } = mediaPath;
    // A player would not follow a new connection, source port and SSRC. A QAM takes whatever comes.
    const canMove = !interleaved && (setup.isPlaylist || !silent);
    const isSaved = persistence !== undefined && canMove;
    // Winding ends at a restart, and a range that ran backwards with it.
    const save = () => ({
      ...setup,
      until: playback.until !== undefined && playback.stream.scale > 0 ? playback.until : undefined,
      untilTime: playback.untilTime !== undefined && playback.stream.scale > 0 ? playback.untilTime : undefined,
    });
    const keep = (stream: Session) => {
      if (isSaved) persistence.keep(stream, save);
      return stream;
    };

    // What leaves during a pause is the end of the last play, and belongs before the reply that starts the next.
    const write = (datagrams: Buffer[]) =>
      interleaved?.sendFrames(transport.media, datagrams, playback.stream.state !== "paused");
    const request = { ...content, ...mediaPath.request };
    const delivery = { ...mediaPath.delivery, sink: interleaved && { write } };
    const play = { source: { key: setup.key }, delivery, begin: "held" } as const;
    const first = await this.#play(
      grant,
      { ...request, id: resumed?.id },
      { ...play, begin: resumed?.checkpoint ?? "held" },
    );
    const playback: PlaybackControl = new PlaybackControl(
      first,
      () => this.#play(grant, request, play).then(keep),
      silent,
    );
    // A live title's positions mean nothing to another process.
    playback.until = first.isLive ? undefined : setup.until;
    playback.untilTime = setup.untilTime;
    playback.endTime = setup.endTime;
    keep(first);
    const announces = setup.isPlaylist || transport.client !== "player";
    const session = new RtspSession({
      id: setup.id,
      isSaved,
      setup: canMove ? save : undefined,
      playback,
      mediaPath,
      track: setup.track,
      announces,
      endsByBye: !announces && transport.rtcp !== undefined,
      fields: fieldsOf(setup.onDemandId),
      clock,
      timeout,
      onClosed: (reason) => {
        if (reason === "timeout") this.timedOut++;
        this.#byId.delete(session.id);
        if (this.#byRtcpPeer.get(mediaPath.rtcpPeer) === session) this.#byRtcpPeer.delete(mediaPath.rtcpPeer);
        for (const channel of transport.channels) interleaved?.channels.delete(channel);
        release();
      },
    });
    this.#byId.set(session.id, session);
    this.#byRtcpPeer.set(mediaPath.rtcpPeer, session);
    return session;
  }

  /** The user's place is taken before the title opens, so that many SETUPs at once cannot pass their limit. */
  async #play(grant: Grant | undefined, request: PlayRequest, options: PlayOptions): Promise<Session> {
    const { playout, users } = this.#options;
    if (!grant) return playout.play(request, options);
    const id = randomBytes(12).toString("hex");
    users?.admit(grant, id);
    return playout.play({ ...request, id }, options).catch((error: unknown) => {
      users?.release(grant.user, id);
      throw error;
    });
  }

  /** Every title must be allowed. The first grant among the answers says who is watching. */
  async #authorize(
    { titles, query }: RequestedContent,
    { connection, headers }: Request,
    rule: ViewingRule,
    isVouchedFor = false,
  ) {
    const viewer = { kind: "rtsp", clientAddress: connection.client, headers: Object.fromEntries(headers) } as const;
    let grant: Grant | undefined;
    for (const title of new Set(titles)) {
      if (
        this.#options.playout.library.channels?.find(keyOfTitle(title))?.admits(query ?? "") === false &&
        !isVouchedFor
      )
        throw new SlicecastError(
          "forbidden",
          "This channel needs a valid play signature, in the sign parameter of the URL.",
        );
      const verdict = await mayView(rule, { ...viewer, title, query });
      if (!verdict) throw refusal(rule);
      if (verdict !== true) grant ??= verdict;
    }
    return grant;
  }
}
