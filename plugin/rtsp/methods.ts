import type { Reply, Request } from "./protocol/connection.ts";
import { formatClockRange, formatRange, formatTime, parseRange, parseScale } from "./protocol/range.ts";
import { Refusal } from "./protocol/status.ts";
import { OPTION_TAGS } from "./session/ngod.ts";
import type { PlaybackControl } from "./session/playback-control.ts";
import type { RtspSession } from "./session/session.ts";
import type { Sessions } from "./session/sessions.ts";

type Method = (request: Request, session: RtspSession | undefined, sessions: Sessions) => Reply | Promise<Reply>;

const words = (text = ""): string[] => text.split(/[\s,]+/).filter(Boolean);

const inSession =
  (act: (request: Request, session: RtspSession, playback: PlaybackControl) => Promise<Reply>): Method =>
  (request, session) => {
    if (!session) throw new Refusal(454, `${request.method} needs the Session header that SETUP gave.`);
    return session.inTurn(() => act(request, session, session.options.playback));
  };

const PARAMETERS = new Map<string, (playback: PlaybackControl) => string | number>([
  ["position", ({ position }) => formatTime(position)],
  ["scale", ({ stream }) => stream.scale],
  ["presentation_state", ({ over, stream }) => (over ? "ready" : stream.state === "paused" ? "pause" : "play")],
]);

const METHODS: Record<string, Method> = {
  OPTIONS: () => ({ fields: { Public: Object.keys(METHODS).join(", ") } }),

  DESCRIBE: (request, _, sessions) => sessions.describe(request),

  SETUP(request, session, sessions) {
    if (session) throw new Refusal(455, "A session has one track. Tear it down to change its transport.");
    return sessions.setUp(request);
  },

  PLAY: inSession(async ({ headers }, { options: { track, endsByBye } }, playback) => {
    const range = parseRange(headers.get("range"));
    const { start, time, first } = await playback.play(range, parseScale(headers.get("scale")));
    // A keyframe is sent ahead of its time, so what follows a seek lasts longer than the range. GStreamer would cut it.
    const end = endsByBye ? playback.until : playback.end;
    return {
      fields: {
        Range: range.clock && time ? formatClockRange(time, playback.untilTime) : formatRange(start, end),
        Scale: playback.stream.scale.toFixed(6),
        "RTP-Info": track && first && `url=${track};seq=${first.seq};rtptime=${first.timestamp}`,
      },
    };
  }),

  PAUSE: inSession(async (_request, _session, playback) => {
    await playback.pause();
    return { fields: { Range: formatRange(playback.position, playback.end) } };
  }),

  TEARDOWN: inSession(async ({ connection }, session, playback) => {
    await session.tearDown(connection);
    return { fields: { StopPoint: `${playback.stream.item + 1} ${formatTime(playback.stream.position)}` } };
  }),

  GET_PARAMETER({ body }, session) {
    const names = new Set(words(body.toLowerCase().replaceAll(":", " ")));
    if (names.size === 0) return {};
    if (!session) throw new Refusal(454, "GET_PARAMETER needs the Session header that SETUP gave.");
    const lines = [...names].map((name) => {
      const read = PARAMETERS.get(name);
      if (!read) throw new Refusal(451, `The parameters are ${[...PARAMETERS.keys()].join(", ")}.`);
      return `${name}: ${read(session.options.playback)}\r\n`;
    });
    return { fields: { "Content-Type": "text/parameters" }, body: lines.join("") };
  },

  SET_PARAMETER({ body }) {
    if (body.trim()) throw new Refusal(451, "No parameter can be set. An empty SET_PARAMETER keeps a session alive.");
    return {};
  },

  PING: () => ({}),
};

export async function answer(request: Request, sessions: Sessions): Promise<Reply> {
  const { method, headers, connection } = request;
  const id = headers.get("session")?.split(";")[0]?.trim();
  const session = id ? await sessions.find(id) : undefined;
  // A connection that closed during the wait would never detach.
  if (connection.open) session?.attach(connection);

  const handle = Object.hasOwn(METHODS, method) ? METHODS[method] : undefined;
  if (!handle) throw new Refusal(501, `The methods are ${Object.keys(METHODS).join(", ")}.`);
  const unknown = words(headers.get("require")).filter((tag) => !OPTION_TAGS.includes(tag.toLowerCase()));
  if (unknown.length > 0)
    throw new Refusal(551, `Require may name ${OPTION_TAGS.join(" or ")}.`, { Unsupported: unknown.join(", ") });
  if (id && !session) throw new Refusal(454, "There is no such session. It may have timed out.");
  if (session?.isHandedOver)
    throw new Refusal(503, "The session has moved to another edge, or is saved for a restart. Connect again.");

  const { fields, body } = await handle(request, session, sessions);
  return { fields: { ...session?.fields, ...fields }, body };
}
