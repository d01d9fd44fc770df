import { Listener } from "../../../plugin/analysis/listener.ts";
import { startEdge } from "../edge.ts";
import { startOrigin } from "../servers/origin.ts";

const host = "127.0.0.1";

/** FEC needs three ports in step, which port 0 cannot give. */
export function onFreePorts(open) {
  for (let tries = 1; ; tries++) {
    const port = 20_000 + 2 * Math.floor(Math.random() * 5000);
    try {
      return [port, open(port)];
    } catch (error) {
      if (tries === 20) throw error;
    }
  }
}

/** Listens for a stream (flow 0), its columns (1) and its rows (2). `close` gives the datagrams, in order of time. */
export function listenWithFec() {
  const all = [];
  const keep = (flow, payload, time) => all.push({ flow, time, bytes: Buffer.from(payload) });
  const addressesAt = (port) => [0, 2, 4].map((up) => ({ host, port: port + up }));
  const [port, listener] = onFreePorts((port) => new Listener(addressesAt(port), keep));
  return { host, port, close: () => listener.close().then(() => all.sort((a, b) => a.time - b.time)) };
}

/** Plays a title to its end on an edge with these options, and gives all that it sent. */
export async function sendWithFec(title: Buffer, matrix: string, options = {}) {
  const origin = await startOrigin({ "a.ts": title });
  const { edge, close } = await startEdge({ origin: origin.url, memory: "32MiB", ...options });
  const listener = listenWithFec();
  try {
    await (await edge.play({ title: "a.ts", destination: `rtp://${host}:${listener.port}?fec=${matrix}` })).finished;
  } finally {
    await close();
    await origin.close();
  }
  return listener.close();
}
