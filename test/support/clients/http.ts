import { once } from "node:events";
import { get, type RequestOptions } from "node:http";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listen } from "../../../plugin/http/listen.ts";
import { createPipeline, type PipelineOptions } from "../../../plugin/http/pipeline.ts";
import { cacheWith } from "../cache.ts";

/** Sends the path and the headers exactly as given, which `fetch` does not. Rejects if the body is cut short. */
export async function ask(url: string, path: string, headers = {}, options: RequestOptions = {}) {
  const [response] = await once(get(url, { path, headers, agent: false, ...options }), "response");
  return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
}

/** A client that reads nothing until it is resumed. */
export function stalledClient(url: string, path: string, from = 0) {
  const socket = connect(Number(new URL(url).port), "127.0.0.1").pause();
  socket.write(`GET ${path} HTTP/1.1\r\nHost: edge\r\nConnection: close\r\nRange: bytes=${from}-\r\n\r\n`);
  socket.on("error", () => {});
  onTestFinished(() => void socket.destroy());
  return socket;
}

/** Listens on a free port until the test ends. */
export async function serving(handler) {
  const listener = await listen({ host: "127.0.0.1", port: 0 }, "listen", handler);
  onTestFinished(() => listener.close());
  return listener.url;
}

/** The request pipeline on a socket, over a cache whose clock `skip` moves, over a real origin. */
export async function pipelineWith(files, { origin = {}, cache = {}, ...options }: Settings = {}) {
  const parts = await cacheWith(files, origin, cache);
  const logs = [];
  const log = (fields, message) => logs.push({ ...fields, message });
  const logger = { debug: log, info: log, warn: log, error: log };
  const pipeline = createPipeline({ cache: parts.cache, guarded: false, logger, ...options });
  const url = await serving(pipeline.middleware);
  onTestFinished(() => pipeline.close());
  return { ...parts, pipeline, logs, url, get: (path, headers?, more?) => ask(url, path, headers, more) };
}

type Settings = Partial<Omit<PipelineOptions, "cache">> & {
  origin?: Parameters<typeof cacheWith>[1];
  cache?: Parameters<typeof cacheWith>[2];
};
