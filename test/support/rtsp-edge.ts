import { onTestFinished } from "vitest";
import type { EdgeOptions } from "../../plugin/index.ts";
import { startReceiver } from "./clients/receiver.ts";
import { connectRtsp } from "./clients/rtsp.ts";
import { startEdge } from "./edge.ts";
import { scratchFolder } from "./scratch.ts";

/** An edge that listens for RTSP, with these titles as its origin. It ends with the test. */
export async function startRtspEdge(titles: Record<string, Uint8Array>, options: Partial<EdgeOptions> = {}) {
  const started = await startEdge({
    origin: scratchFolder(titles),
    rtsp: "127.0.0.1:0",
    backOffice: "127.0.0.0/8",
    ...options,
  });
  onTestFinished(started.close);
  const rtsp = started.edge.urls.rtsp ?? "";
  return { ...started, rtsp, connect: (from?: string) => connectRtsp(rtsp, from) };
}

/** A receiver that ends with the test. */
export async function testReceiver(options?: Parameters<typeof startReceiver>[0]) {
  const receiver = await startReceiver(options);
  onTestFinished(receiver.close);
  return receiver;
}

/** Where the Range of a reply starts. */
export const startOf = ({ headers }: { headers: Record<string, string> }) =>
  Number(/^npt=([\d.]+)-/.exec(headers.Range ?? "")?.[1]);
