// Long lists are worked through a few items to each turn of the event loop, so that streams are fed in between.
import { ReadableStream } from "node:stream/web";
import { setImmediate as nextTurn } from "node:timers/promises";

export async function* inTurns<Item>(items: Item[], perTurn: number): AsyncGenerator<Item[]> {
  for (let at = 0; at < items.length; at += perTurn) {
    await nextTurn();
    yield items.slice(at, at + perTurn);
  }
}

/** A JSON array as a response, maybe as the last field of an object that `before` opens and `after` closes. */
export function jsonInTurns(items: unknown[], perTurn: number, { before = "", after = "" } = {}): Response {
  async function* pieces(): AsyncGenerator<Uint8Array> {
    yield Buffer.from(`${before}[`);
    let comma = "";
    for await (const some of inTurns(items, perTurn)) {
      yield Buffer.from(comma + JSON.stringify(some).slice(1, -1));
      comma = ",";
    }
    yield Buffer.from(`]${after}`);
  }
  return new Response(ReadableStream.from(pieces()), { headers: { "content-type": "application/json" } });
}
