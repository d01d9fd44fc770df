// The tuned path leans on how undici reads its socket. These fail if an upgrade changes that.
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { connectionFactory } from "../../../adapters/origins/connection.ts";
import { noise, originOf } from "../../support/cache.ts";

const film = noise(8 << 20);

async function get(connection, path, write = () => undefined) {
  const answer = { status: 0, headers: {}, pieces: [] };
  const receiver = {
    head: (status, headers) => Object.assign(answer, { status, headers }),
    write(bytes) {
      answer.pieces.push(Buffer.from(bytes));
      return write(bytes);
    },
  };
  await connection.get(path, {}, receiver, new AbortController().signal);
  return { ...answer, body: Buffer.concat(answer.pieces) };
}

function connect(url, factory = connectionFactory(undefined)) {
  const connection = factory(new URL(url).origin);
  onTestFinished(() => connection.close());
  return connection;
}

test("bodies reach us as views of one buffer, shared by connections that are kept alive", async () => {
  const origin = await originOf({ film });
  const factory = connectionFactory(undefined);
  const bytesIn = new Map();
  const count = ({ buffer, length }) => void bytesIn.set(buffer, (bytesIn.get(buffer) ?? 0) + length);
  const twice = async (connection) => [await get(connection, "/film", count), await get(connection, "/film", count)];
  const answers = await Promise.all([twice(connect(origin.url, factory)), twice(connect(origin.url, factory))]);
  expect(answers.flat().map(({ body }) => body.equals(film))).toEqual([true, true, true, true]);
  // Only what follows a head within its last kibibyte is copied.
  expect(Math.max(...bytesIn.values())).toBeGreaterThan(4 * (film.length - 1024));
  expect(origin.connections).toBe(2);
});

test("a head that comes in pieces is not overwritten by later reads, and a body may end with the connection", async () => {
  const pieces = [
    "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nET",
    'ag: "ab',
    'c"\r\nConnection: close\r\n',
    `\r\n${"x".repeat(5000)}`,
  ];
  const server = createServer({ noDelay: true }, async (socket) => {
    await once(socket, "data");
    for (const piece of pieces) await sleep(10, socket.write(piece));
    socket.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const answer = await get(connect(`http://127.0.0.1:${server.address().port}`), "/");
  expect(answer).toMatchObject({ status: 200, headers: { etag: '"abc"' }, body: Buffer.alloc(5000, "x") });
});

test("a pause stops the socket at once, and loses nothing while other connections use the buffer", async () => {
  const origin = await originOf({ film, other: noise(1 << 20, 1) });
  const factory = connectionFactory(undefined);
  let [pause, paused, whilePaused] = [undefined, false, 0];
  const answer = await get(connect(origin.url, factory), "/film", ({ length }) => {
    if (paused) whilePaused += length;
    if (!pause) paused = true;
    pause ??= get(connect(origin.url, factory), "/other").then(() => {
      paused = false;
    });
    return paused ? pause : undefined;
  });
  expect(answer.body.equals(film)).toBe(true);
  expect(whilePaused).toBeLessThanOrEqual(256 << 10);
});

test("no global dispatcher is set", () => {
  const symbols = Object.getOwnPropertySymbols(globalThis).map(String);
  expect(symbols.filter((name) => name.includes("undici"))).toEqual([]);
});
