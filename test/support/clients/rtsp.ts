import { EventEmitter, once } from "node:events";
import { connect } from "node:net";

export interface Heard {
  readonly startLine: string;
  /** NaN for a request. */
  readonly status: number;
  readonly headers: Record<string, string>;
  readonly body: string;
}

export type RtspClient = Awaited<ReturnType<typeof connectRtsp>>;

/** A scripted client. It reads strictly, and shares no code with the server, so that it can find fault with it. */
export async function connectRtsp(url: string, localAddress?: string) {
  const { hostname, port } = new URL(url);
  const socket = connect({ host: hostname.replace(/[[\]]/g, ""), port: Number(port), localAddress, noDelay: true });
  const replies: Heard[] = [];
  const announcements: Heard[] = [];
  const frames: { channel: number; packet: Buffer; afterReplies: number }[] = [];
  const changes = new EventEmitter().setMaxListeners(0);
  let unread = Buffer.alloc(0);
  let sequence = 0;

  /** Takes one frame or message off the front, and gives its length; 0 if it is not all there. */
  function take(): number {
    if (unread[0] === 0x24) {
      const end = unread.length < 4 ? 4 : 4 + unread.readUInt16BE(2);
      if (end > unread.length) return 0;
      frames.push({ channel: unread.readUInt8(1), packet: unread.subarray(4, end), afterReplies: replies.length });
      return end;
    }
    const blank = unread.indexOf("\r\n\r\n");
    if (blank < 0) return 0;
    const [startLine = "", ...lines] = unread.toString("utf8", 0, blank).split("\r\n");
    const headers = Object.fromEntries(lines.map((line) => line.split(/: (.*)/)));
    const end = blank + 4 + Number(headers["Content-Length"] ?? 0);
    if (end > unread.length) return 0;
    const status = Number(startLine.split(" ")[1]);
    (status ? replies : announcements).push({
      startLine,
      status,
      headers,
      body: unread.toString("utf8", blank + 4, end),
    });
    return end;
  }

  socket.on("data", (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    for (let taken = take(); taken > 0; taken = take()) unread = unread.subarray(taken);
    changes.emit("change");
  });
  socket.on("error", () => {}).on("close", () => changes.emit("change"));
  await once(socket, "connect");

  /** Waits until `find` gives something, and gives that. */
  async function until<T>(find: () => T): Promise<NonNullable<T>> {
    for (;;) {
      const found = find();
      if (found) return found;
      if (socket.closed) throw new Error(`The connection closed while waiting for ${find}`);
      await once(changes, "change");
    }
  }

  const client = {
    socket,
    replies,
    announcements,
    frames,
    until,
    /** Sent with each request, and taken from each reply. */
    session: undefined as string | undefined,
    closed: () => until(() => socket.closed),
    notice: (code: number) => until(() => announcements.find(({ headers }) => headers.Notice?.startsWith(`${code} `))),
    /** `target` is a whole URL, or a path on the server. */
    async ask(method: string, target = "", headers: Record<string, unknown> = {}, body = "") {
      const CSeq = String(++sequence);
      const all = { CSeq, Session: client.session, ...headers, "Content-Length": Buffer.byteLength(body) || undefined };
      const lines = Object.entries(all).flatMap(([name, value]) =>
        value === undefined ? [] : `${name}: ${value}\r\n`,
      );
      const whole = target.startsWith("rtsp:") ? target : `${url}/${target}`;
      socket.write(`${method} ${whole} RTSP/1.0\r\n${lines.join("")}\r\n${body}`);
      const reply = await until(() => replies.findLast((heard) => heard.headers.CSeq === CSeq));
      client.session = reply.headers.Session?.split(";")[0] ?? client.session;
      return reply;
    },
  };
  return client;
}

export const ON_DEMAND_ID = "7d1f0c52-93ab-4e60-b1c4-25e8f6a9d037";

/** A back office's SETUP, and the control URL that it gets. Public captures have no `version` in their o= line. */
export async function setUpPlaylist(backOffice: RtspClient, items: string[], qam: string, version = "") {
  const sdp = ["v=0", `o=- ${ON_DEMAND_ID} ${version} IN IP4 0.0.0.0`, "s=", "c=IN IP4 0.0.0.0", "t=0 0"]
    .concat(items.map((item, index) => `a=X-playlist-item:${index % 2 ? "" : " "}${item}`))
    .concat("m=video 0 udp MP2T", "");
  const headers = {
    Session: undefined,
    Require: "com.comcast.ngod.r2",
    OnDemandSessionId: ON_DEMAND_ID,
    SessionGroup: "north.3",
    Transport: `MP2T/DVBC/UDP;unicast;${qam};client=;sop_name=north`,
    "Content-type": "application/sdp",
  };
  const reply = await backOffice.ask("SETUP", "", headers, sdp.join("\r\n"));
  return { ...reply, control: /^a=control:(.*)\r$/m.exec(reply.body)?.[1] ?? "" };
}
