// The edge that is to take over, as the one that leaves sees it.
import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import type { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { nameOf } from "../../adapters/origins/exchange.ts";
import { monotonic, type Seconds } from "../../adapters/time.ts";
import { type Greeting, greetingSchema, PROTOCOL } from "./protocol.ts";

const CALL_TIMEOUT: Seconds = 5;
const MOST_REPLY_BYTES = 1 << 20;
/** The quickest of so many answers tells the other's clock. */
const CLOCK_SAMPLES = 6;

/** The other edge has answered a call with an error of the caller's, and so has not acted on it. */
export class Refused extends SlicecastError {}

async function jsonOf(response: IncomingMessage): Promise<unknown> {
  let text = "";
  for await (const piece of response.setEncoding("utf8")) {
    text += piece;
    if (text.length > MOST_REPLY_BYTES) return undefined;
  }
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export class Peer {
  readonly #base: URL;
  readonly #token: string;
  /** What its clock reads when ours reads zero, and how far off that may be. */
  clock = { offset: 0, doubt: Number.POSITIVE_INFINITY };

  /** `to` is its control API, or the server that has that at its root. */
  constructor(to: string, token: string) {
    const { origin, pathname } = new URL(to);
    this.#base = new URL(`${origin}${pathname === "/" ? "/_slicecast" : pathname.replace(/\/$/, "")}/handover/`);
    this.#token = token;
  }

  /** Learns who it is, and how its clock stands to ours. */
  async greet(signal: AbortSignal): Promise<Greeting> {
    this.clock = { offset: 0, doubt: Number.POSITIVE_INFINITY };
    const greetings: Greeting[] = [];
    for (let askedAt = 0; greetings.length < CLOCK_SAMPLES; ) {
      const body = () => {
        askedAt = monotonic();
        return {};
      };
      const greeting = await this.call("greeting", body, greetingSchema, { signal });
      const doubt = (monotonic() - askedAt) / 2;
      if (doubt < this.clock.doubt) this.clock = { offset: greeting.now - askedAt - doubt, doubt };
      greetings.push(greeting);
    }
    const first = greetings[0] as Greeting;
    if (greetings.some(({ instance }) => instance !== first.instance))
      throw this.#failure("leads to several edges. Name one of them, and not their balancer.");
    if (first.protocol !== PROTOCOL)
      throw this.#failure(`speaks version ${first.protocol} of the handover, and this edge version ${PROTOCOL}.`);
    return first;
  }

  /**
   * Each call has a connection of its own, and `body` is asked only once that stands. So if it was not asked, the other
   * edge has surely heard nothing. No redirect is followed, since the token and the media are for this address alone.
   */
  async call<Reply extends z.ZodType>(
    name: string,
    body: () => object | Buffer[],
    reply: Reply,
    { signal, timeout = CALL_TIMEOUT }: { signal?: AbortSignal; timeout?: Seconds } = {},
  ): Promise<z.output<Reply>> {
    const isSecure = this.#base.protocol === "https:";
    const timedOut = AbortSignal.timeout(Math.ceil(timeout * 1000));
    const request = (isSecure ? httpsRequest : httpRequest)(new URL(name, this.#base), {
      method: "POST",
      agent: false,
      headers: { authorization: `Bearer ${this.#token}` },
      signal: AbortSignal.any(signal ? [signal, timedOut] : [timedOut]),
    });
    request.on("error", () => {});
    request.once("socket", (socket) =>
      socket.setNoDelay().once(isSecure ? "secureConnect" : "connect", () => {
        try {
          const content = body();
          const parts = Array.isArray(content) ? content : [Buffer.from(JSON.stringify(content))];
          request.setHeader(
            "content-length",
            parts.reduce((bytes, { length }) => bytes + length, 0),
          );
          for (const part of parts) request.write(part);
          request.end();
        } catch (error) {
          request.destroy(error as Error);
        }
      }),
    );
    let [status, answer]: [number, unknown] = [0, undefined];
    try {
      const [response] = (await once(request, "response")) as [IncomingMessage];
      [status, answer] = [response.statusCode ?? 0, await jsonOf(response)];
    } catch (error) {
      signal?.throwIfAborted();
      throw this.#failure(
        timedOut.aborted ? `has not answered in ${timeout} s.` : `cannot be reached (${nameOf(error)}).`,
      );
    } finally {
      request.destroy();
    }
    const parsed = reply.safeParse(answer);
    if (status === 200 && parsed.success) return parsed.data;
    const { code, detail } = Object(answer) as { code?: unknown; detail?: unknown };
    if (typeof detail !== "string" || code === "not-found")
      throw this.#failure(`answers ${status}, and is not a control API that takes handovers.`);
    const { detail: text } = this.#failure(`refuses: ${detail.slice(0, 500)}`);
    throw new (code === "internal" ? SlicecastError : Refused)("handover-failed", text);
  }

  #failure(what: string): SlicecastError {
    return new SlicecastError("handover-failed", `${new URL("..", this.#base)} ${what}`);
  }
}
