// Everyone who asks the edge for streams, in a process of its own in the QAM's namespace.
import { Pool } from "undici";
import { connectRtsp } from "../../support/clients/rtsp.ts";

export interface Wanted {
  title: string;
  host: string;
  port: number;
  start: number;
}

/** Each viewer has its own address and connection, and sends what a player does. */
export async function byRtsp(url: string, wanted: Wanted[]) {
  await Promise.all(
    wanted.map(async ({ title, host, port, start }) => {
      const viewer = await connectRtsp(url, host);
      await viewer.ask("OPTIONS", title);
      await viewer.ask("DESCRIBE", title);
      await viewer.ask("SETUP", `${title}/track1`, { Transport: `RTP/AVP;unicast;client_port=${port}-${port + 1}` });
      await viewer.ask("PLAY", title, { Range: `npt=${start.toFixed(3)}-` });
      const refused = viewer.replies.find(({ status }) => status !== 200);
      if (refused) throw new Error(`${refused.startLine}: ${refused.body}`);
      // Players ask at half the time-out. A random phase gives any window its share.
      const keepAlive = () => viewer.ask("GET_PARAMETER", title).catch(() => {});
      setTimeout(() => keepAlive().then(() => setInterval(keepAlive, 30_000)), Math.random() * 30_000);
    }),
  );
}

export async function byApi(url: string, token: string, wanted: Wanted[]) {
  const pool = new Pool(url, { connections: 64 });
  await Promise.all(
    wanted.map(async ({ title, host, port, start }) => {
      const { statusCode, body } = await pool.request({
        method: "POST",
        path: "/_slicecast/sessions",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: JSON.stringify({ title, start, destination: `rtp://${host}:${port}` }),
      });
      const text = await body.text();
      if (statusCode !== 201) throw new Error(text);
    }),
  );
  await pool.close();
}

export const ready = () => true;
