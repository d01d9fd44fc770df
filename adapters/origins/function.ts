import { SlicecastError } from "../errors.ts";
import { unlessAborted } from "./abort.ts";
import {
  type Fields,
  nameOf,
  type Origin,
  OriginError,
  type OriginRequest,
  parseHead,
  requestHeaders,
  type Sink,
} from "./exchange.ts";
import { escapeHighBytes, LOCAL_ORIGIN, referenceOf, resolveLocally } from "./keys.ts";
import { type Credentials, signed } from "./target.ts";

export type OriginFunction = (request: Request) => Response | Promise<Response>;

/** A body may come as one huge chunk, and the sink must be able to pause within it. */
const PIECE_BYTES = 256 << 10;

/** The host's own function, asked as an HTTP origin would be. */
export class FunctionOrigin implements Origin {
  readonly mirrors = 1;
  readonly #answer: OriginFunction;
  readonly #options: Credentials;

  constructor(answer: OriginFunction, options: Credentials) {
    this.#answer = answer;
    this.#options = options;
  }

  async get(request: OriginRequest, sink: Sink, signal: AbortSignal): Promise<void> {
    const { sign, headers } = this.#options;
    let reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
    try {
      const plain = { origin: LOCAL_ORIGIN, path: `/${escapeHighBytes(referenceOf(request.key))}` };
      const { origin, path } = sign ? await signed(sign, plain, request.key, signal) : plain;
      const asked = new Request(origin + path, { headers: { ...headers, ...requestHeaders(request) }, signal });
      const response = await unlessAborted(this.#answer(asked), signal);
      reader = response.body?.getReader();
      const head = parseHead(request, response.status, fieldsOf(response));
      sink.head(head);
      while (reader && head.status < 300) {
        const { value } = await unlessAborted(reader.read(), signal);
        if (!value) break;
        for (let at = 0; at < value.length; at += PIECE_BYTES) {
          signal.throwIfAborted();
          const pause = sink.write(value.subarray(at, at + PIECE_BYTES));
          if (pause) await unlessAborted(pause, signal);
        }
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof SlicecastError) throw error;
      throw new OriginError("outage", request.key, `the origin function failed with ${nameOf(error)}`);
    } finally {
      reader?.cancel().catch(() => {});
    }
  }

  resolve(key: string, _location: string | undefined, uri: string): string {
    return resolveLocally(key, uri);
  }

  async close(): Promise<void> {}
}

/** `fetch` decodes a compressed body, but leaves the headers that describe it as it came. */
function fieldsOf({ headers, type }: Response): Fields {
  const fields = Object.fromEntries(headers);
  const { "content-encoding": encoding, "content-length": _, ...decoded } = fields;
  return encoding && type !== "default" ? decoded : fields;
}
