// The viewers of the live benchmarks, in a process of their own.
import { get } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { monotonic } from "../../../adapters/time.ts";
import { startReceiver } from "../../support/clients/receiver.ts";
import { controlClient } from "../../support/edge.ts";
import { framesIn } from "../../support/synthetic.ts";

let receivedBytes = 0;
export const received = () => receivedBytes;

/** Each reads its channel until the process ends. */
export function watch(url: string, titles: string[]) {
  const { hostname: host, port } = new URL(url);
  const callback = (bytes: number) => {
    receivedBytes += bytes;
    return true;
  };
  const onread = { buffer: Buffer.alloc(1 << 20), callback };
  for (const title of titles)
    connect({ host, port: Number(port), onread }).write(`GET /${title}.ts HTTP/1.1\r\nHost: edge\r\n\r\n`);
}

/** Milliseconds from each request to the first datagram of a keyframe. */
export async function startTimes(url: string, titles: string[]) {
  const api = controlClient(url);
  const times = [];
  for (const title of titles) {
    const receiver = await startReceiver();
    const keyframe = () => receiver.datagrams.find(({ payload }) => framesIn(payload).some(({ kind }) => kind === "I"));
    const asked = monotonic();
    const { body } = await api("POST", "sessions", { title, destination: receiver.destination });
    await receiver.until(keyframe, 5);
    times.push((keyframe().at - asked) * 1000);
    await api("DELETE", `sessions/${body.id}`);
    await receiver.close();
  }
  return times;
}

/** What a URL gives within two seconds. */
export async function capture(url: string) {
  const parts = [];
  const request = get(url, (response) => response.on("data", (part) => parts.push(part)).on("error", () => {}));
  await sleep(2000);
  request.destroy();
  return Buffer.concat(parts);
}
