// An endless transport stream over HTTP. From another edge, it goes on at the exact byte after a broken connection.
import http, { type ClientRequest, type IncomingMessage } from "node:http";
import https from "node:https";
import type { Seconds } from "../../../../adapters/time.ts";
import { Input, type LiveSource } from "./input.ts";

/** `STREAM:BYTE`. An answer says where its body starts, and a request where it would like it to, or `new`. */
export const OFFSET_HEADER = "slicecast-offset";

export const formatOffset = (stream: string, offset: number): string => `${stream}:${offset}`;

export function parseOffset(text: unknown): { stream: string; offset: number } | undefined {
  const [, stream, offset] = /^(\w{1,32}):(\d{1,15})$/.exec(String(text)) ?? [];
  return stream === undefined ? undefined : { stream, offset: Number(offset) };
}

const ANSWER_TIMEOUT: Seconds = 10;
/** A new connection is then quicker than TCP's own retries, which back off. */
const SILENCE_TIMEOUT: Seconds = 3;
/** Other servers cannot go on where they were, and some send whole segments with long rests between them. */
const PLAIN_SILENCE_TIMEOUT: Seconds = 10;
const RETRY_AFTER: Seconds = 0.5;
const MOST_REDIRECTS = 5;

export class HttpSource implements LiveSource {
  readonly shown: string;
  readonly input = new Input();
  failure: string | undefined;
  readonly #url: URL;
  #request: ClientRequest | undefined;
  /** Of the next byte, if the server is an edge. */
  #place: ReturnType<typeof parseOffset>;
  #hasData = false;
  /** For the next attempt while there is no request, and else for giving that up. */
  #due: Seconds = 0;
  #now: Seconds = 0;

  constructor({ shown, url }: { shown: string; url: URL }) {
    this.shown = shown;
    this.#url = url;
  }

  tick(now: Seconds, isWanted: boolean): void {
    // What came while the event loop was blocked has not been read yet.
    const wasBlocked = now - this.#now > 1;
    this.#now = now;
    if (this.#hasData) this.#due = now + (this.#place ? SILENCE_TIMEOUT : PLAIN_SILENCE_TIMEOUT);
    this.#hasData = false;
    if (!isWanted) {
      this.close();
      this.#place = undefined;
      this.#due = now;
    } else if (!this.#request && now >= this.#due) this.#connect(this.#url, 0);
    else if (now >= this.#due && !wasBlocked) this.#fail(this.#request, "it has stopped sending");
  }

  close(): void {
    const request = this.#request;
    this.#request = undefined;
    request?.destroy();
  }

  #fail(request: ClientRequest | undefined, why: string): void {
    if (request !== this.#request) return;
    this.close();
    this.failure = why;
    this.#hasData = false;
    this.#due = this.#now + RETRY_AFTER;
  }

  #connect(url: URL, redirects: number): void {
    const place = this.#place;
    const headers = {
      "user-agent": "slicecast",
      [OFFSET_HEADER]: place ? formatOffset(place.stream, place.offset) : "new",
    };
    this.#due = this.#now + (place ? SILENCE_TIMEOUT : ANSWER_TIMEOUT);
    try {
      const request = (url.protocol === "https:" ? https : http).get(url, { headers, agent: false });
      this.#request = request;
      request.on("response", (response) => this.#take(request, response, url, redirects));
      request.on("error", (error: NodeJS.ErrnoException) =>
        this.#fail(request, `the connection failed (${error.code})`),
      );
    } catch {
      this.#fail(this.#request, "its URL cannot be requested");
    }
  }

  #take(request: ClientRequest, response: IncomingMessage, url: URL, redirects: number): void {
    const { statusCode = 0, headers } = response;
    response.on("error", () => {}).on("close", () => this.#fail(request, "the connection has ended"));
    const next = statusCode >= 300 && statusCode < 400 && URL.parse(headers.location ?? "", url.href);
    if (next) this.#follow(request, next, redirects);
    else if (statusCode === 200) this.#read(request, response);
    else this.#fail(request, `it answers ${statusCode}`);
  }

  #read(request: ClientRequest, response: IncomingMessage): void {
    const place = parseOffset(response.headers[OFFSET_HEADER]);
    if (!place || place.stream !== this.#place?.stream || place.offset !== this.#place.offset) this.input.interrupt();
    this.#place = place;
    this.failure = undefined;
    response.on("data", (bytes: Buffer) => {
      if (request !== this.#request) return;
      this.#hasData = true;
      if (place) place.offset += bytes.length;
      this.input.write(bytes, 0, bytes.length);
    });
  }

  /** A relative redirect keeps the credentials, and no other has them. */
  #follow(request: ClientRequest, next: URL, redirects: number): void {
    if (next.hostname !== this.#url.hostname || !/^https?:$/.test(next.protocol))
      this.#fail(request, `it redirects to another host, so give ${next.origin} as the source`);
    else if (redirects >= MOST_REDIRECTS) this.#fail(request, "it redirects too often");
    else {
      this.close();
      this.#connect(next, redirects + 1);
    }
  }
}
