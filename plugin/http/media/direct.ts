// Writes a response to its socket from the addon, past Node's streams. That takes three of Node's private fields, so
// any response in which they are not as expected is left to Node.
import type { ServerResponse } from "node:http";
import { Socket } from "node:net";
import type { Transfer } from "./transfer.ts";

interface Private {
  /** The status line and the headers. */
  _header: string;
  _headerSent: boolean;
  readonly socket: { readonly _handle?: { readonly fd?: unknown } | null; readonly encrypted?: boolean };
}

const { write } = Socket.prototype;

/** The descriptor of a socket that would get the body's bytes as they are, and has none waiting. */
function descriptorOf(response: ServerResponse): number | undefined {
  const { _header: head, _headerSent: isSent, socket } = response as unknown as Private;
  const isPlain =
    typeof head === "string" &&
    typeof isSent === "boolean" &&
    !socket.encrypted &&
    response.socket?.write === write &&
    response.socket.writable &&
    response.writableLength === 0 &&
    !response.chunkedEncoding &&
    !response.strictContentLength;
  return isPlain ? socketUnder(response) : undefined;
}

/** The descriptor of a response's connection, whatever lies between. */
export function socketUnder(response: ServerResponse): number | undefined {
  const fd = (response as unknown as Partial<Private>).socket?._handle?.fd;
  return typeof fd === "number" && fd >= 0 ? fd : undefined;
}

/** Sends what is ready, as far as the socket has room, on Node's own response. False if it is not plain enough. */
export function sendDirectly(transfer: Pick<Transfer, "pour">, response: ServerResponse): boolean {
  const socket = descriptorOf(response);
  if (socket === undefined) return false;
  const state = response as unknown as Private;
  const head = state._headerSent ? "" : state._header;
  const taken = transfer.pour(socket, head);
  if (taken < head.length) state._header = head.slice(taken);
  else state._headerSent = true;
  // The host's idle timeout does not see these writes.
  if (taken > 0 && response.socket?.timeout) response.socket.setTimeout(response.socket.timeout);
  return true;
}
