// The other end of a benchmark, in a process of its own or on another machine: the origin of a generated title, and
// ports that take the streams. It sends nothing but HTTP answers, and serves one benchmark at a time.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { extname } from "node:path";
import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SyntheticTitle } from "../../../adapters/mpegts/synthetic/synthetic.ts";
import { listen } from "../../http/listen.ts";
import { numeric } from "../../units.ts";
import { validate } from "../../validation.ts";
import { METERED_STREAMS, Meter, type Metering, withMetered } from "./meter.ts";

/** Each stream takes one of the far end's ephemeral ports, of which Linux has 28,000. */
export const MOST_STREAMS = 25_000;
const MOST_TITLE_BYTES = 2 ** 30;

const planSchema = z
  .strictObject({
    streams: numeric(z.int().min(1).max(MOST_STREAMS)),
    bitrate: numeric(z.number().min(1)),
    duration: numeric(z.number().min(1)),
    /** Receive every stream, and work out the queue at a port of this speed. */
    portSpeed: numeric(z.number().min(1)).optional(),
  })
  .refine(
    ({ bitrate, duration }) => (bitrate * duration) / 8 <= MOST_TITLE_BYTES,
    "the title would pass 1 GiB: lower --bitrate or --seconds",
  );
type Plan = z.output<typeof planSchema>;

/** Starts a module of this folder, and waits for its first message. It ends when this process does. */
async function startProgram<Message>(name: string, args: string[]): Promise<[ChildProcess, Message]> {
  const module = new URL(name + extname(import.meta.url), import.meta.url);
  const child = fork(module, args, { stdio: ["pipe", "ignore", "inherit", "ipc"] });
  const [message] = await Promise.race([once(child, "message"), once(child, "exit").then(() => [])]);
  if (message === undefined) throw new Error(`${module} ended before it was ready`);
  return [child, message];
}

export async function listenAsFarEnd(address: { host: string; port: number }) {
  let title: Buffer = Buffer.alloc(0);
  let titleName = "";
  let meter: Meter | undefined;
  let speed: number | undefined;
  let sink: ChildProcess | undefined;
  let turn: Promise<unknown> = Promise.resolve();

  async function release(): Promise<void> {
    sink?.kill("SIGKILL");
    await meter?.close();
  }

  async function prepare({ streams, bitrate, duration, portSpeed }: Plan, host: string): Promise<number[]> {
    await release();
    if (titleName !== `${bitrate}-${duration}`) title = new SyntheticTitle({ bitrate, duration }).read();
    titleName = `${bitrate}-${duration}`;
    speed = portSpeed;
    meter = new Meter(Array.from({ length: portSpeed ? streams : METERED_STREAMS }, () => ({ host, port: 0 })));
    if (portSpeed) return [...meter.ports];
    const [child, ports] = await startProgram<number[] | string>("sink", [host, String(streams)]);
    sink = child;
    if (typeof ports === "string") {
      throw new SlicecastError("cannot-listen", `cannot open ${streams} ports (${ports}). Raise "ulimit -Hn".`);
    }
    return withMetered(streams, meter.ports, (n) => ports[n] ?? 0);
  }

  function serveTitle(request: IncomingMessage, response: ServerResponse): void {
    const [, first, last] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? "") ?? [];
    const body = title.subarray(Number(first ?? 0), last ? Number(last) + 1 : undefined);
    const range = body.length > 0 ? `${first}-${Number(first) + body.length - 1}` : "*";
    response.writeHead(first ? (body.length > 0 ? 206 : 416) : 200, {
      etag: `"${titleName}"`,
      "cache-control": "max-age=86400",
      "content-length": body.length,
      ...(first && { "content-range": `bytes ${range}/${title.length}` }),
    });
    response.end(body);
  }

  async function control(request: IncomingMessage): Promise<unknown> {
    const { pathname, searchParams } = new URL(request.url ?? "", "http://far-end");
    if (pathname === "/start") return meter?.start(speed);
    if (pathname === "/finish") return meter?.finish();
    const plan = validate(planSchema, Object.fromEntries(searchParams), "invalid-option");
    return prepare(plan, request.socket.localAddress?.replace(/^::ffff:/, "") ?? "");
  }

  const listener = await listen(address, "--receive", (request, response) => {
    if (request.method !== "POST") return serveTitle(request, response);
    turn = turn
      .then(() => control(request))
      .then(
        (result) => response.end(JSON.stringify({ result })),
        ({ code, detail = "bad request" }) => response.writeHead(400).end(JSON.stringify({ code, detail })),
      );
  });
  return { url: listener.url, close: () => listener.close().then(release) };
}

/** A far end, as the sender sees it. */
export class FarEnd {
  readonly url: URL;
  readonly #child: ChildProcess | undefined;

  static async onLoopback(): Promise<FarEnd> {
    const [child, url] = await startProgram<string>("loopback", []);
    return new FarEnd(url, child);
  }

  constructor(url: string, child?: ChildProcess) {
    this.url = new URL(url);
    this.#child = child;
  }

  /** Makes the title, and gives a port for each stream. */
  prepare = (plan: Plan) => {
    const query = Object.entries(plan).flatMap(([name, value]) => (value ? `${name}=${value}` : []));
    return this.#call<number[]>(`/prepare?${query.join("&")}`);
  };
  start = () => this.#call<undefined>("/start");
  finish = () => this.#call<Metering>("/finish");
  close = () => void this.#child?.kill();

  async #call<Result>(path: string): Promise<Result> {
    const { result, code, detail } = await fetch(new URL(path, this.url), {
      method: "POST",
      redirect: "error",
      signal: AbortSignal.timeout(30_000),
    })
      .then((response) => response.json() as Promise<{ result: Result } & Partial<SlicecastError>>)
      .catch((error) => {
        const why = error.cause?.code ?? error.name;
        const advice = `${this.url.host} does not answer as a receiver (${why}). Run "slicecast bench --receive" there.`;
        throw new SlicecastError("destination-unusable", advice);
      });
    if (detail) throw new SlicecastError(code ?? "destination-unusable", detail);
    return result;
  }
}
