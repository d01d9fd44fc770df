import { ServerResponse } from "node:http";
import { Socket } from "node:net";
import { cutResponse } from "../bridge.ts";
import { sendDirectly } from "./direct.ts";
import type { Transfer } from "./transfer.ts";

const { write, end } = ServerResponse.prototype;
/** What Node writes to a socket that direct writes have filled, only to learn when it has room again. */
const WAITING_BYTES = 1024;
const IS_NODE = !("deno" in process.versions || "bun" in process.versions);

/**
 * Only Node's own response, on its own socket, says when the kernel has taken a write.
 * A wrapper (compression, a response cache), HTTP/2 or another runtime may keep a buffer for longer.
 */
const showsCompletion = (response: ServerResponse): boolean =>
  IS_NODE && response.write === write && response.end === end && response.socket instanceof Socket;

export const triesDirectly = (transfer: Pick<Transfer, "pour">, response: ServerResponse): boolean =>
  showsCompletion(response) && sendDirectly(transfer, response);

/**
 * Writes a transfer that is ready to a response whose head is set. A failure cuts the connection.
 * One that fits in the socket is over at once, without a promise.
 */
export function writeBody(transfer: Transfer, response: ServerResponse): Promise<void> | undefined {
  const isDirect = triesDirectly(transfer, response);
  if (!transfer.done) return writeRest(transfer, response, isDirect);
  transfer.close();
  response.end();
  return undefined;
}

async function writeRest(transfer: Transfer, response: ServerResponse, wasDirect: boolean): Promise<void> {
  response.on("close", () => transfer.close());
  transfer.onAbort = () => cutResponse(response);
  const untilTaken = (bytes: Buffer) => new Promise((taken) => response.write(bytes, taken));
  let drained: (() => void) | undefined;
  const untilDrained = async (bytes: Buffer): Promise<void> => {
    if (response.write(bytes)) return;
    // One listener for good: compression middleware moves listeners to where they cannot be removed.
    if (!drained) response.on("drain", () => drained?.());
    await new Promise<void>((resolve) => {
      drained = resolve;
    });
  };
  for (let isDirect = wasDirect; !transfer.done; isDirect = triesDirectly(transfer, response)) {
    if (transfer.isReady) {
      const views = !isDirect && showsCompletion(response) ? transfer.lend() : undefined;
      const last = views?.pop() ?? transfer.copy(isDirect ? WAITING_BYTES : undefined);
      // Node corks the socket for the tick, so these leave in one system call.
      for (const view of views ?? []) response.write(view);
      if (transfer.done) return void response.end(last);
      await (isDirect || views ? untilTaken(last) : untilDrained(last));
    }
    await transfer.ready();
  }
  response.end();
}

/** A web stream never says when its reader is through with a chunk, so it gets copies. One copy needs no stream. */
export function webBody(transfer: Transfer, onFailure: (error: unknown) => void): Buffer | ReadableStream<Uint8Array> {
  const first = transfer.copy();
  if (transfer.done) transfer.close();
  return transfer.done ? first : streamOf(first, transfer, onFailure);
}

function streamOf(first: Buffer, transfer: Transfer, onFailure: (error: unknown) => void): ReadableStream<Uint8Array> {
  return new ReadableStream(
    {
      start(controller) {
        transfer.onAbort = (reason) => controller.error(reason);
        controller.enqueue(first);
      },
      async pull(controller) {
        try {
          await transfer.ready();
          controller.enqueue(transfer.copy());
        } catch (error) {
          onFailure(error);
          throw error;
        }
        if (!transfer.done) return;
        transfer.close();
        controller.close();
      },
      cancel: () => transfer.close(),
    },
    // One chunk ahead, so that a body which nobody reads is left holding a copy and not a pin.
    { highWaterMark: 1 },
  );
}
