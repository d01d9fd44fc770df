import fastify from "fastify";
import { expect, onTestFinished, test } from "vitest";
import { slicecast } from "../../../plugin/hosts/fastify.ts";
import { pipelineWith } from "../../support/clients/http.ts";

test("two edges share a Fastify host, whose hooks, headers, parsers and not-found handler stay its own", async () => {
  const control = async (request) => new Response(await request.text());
  const authorize = ({ clientAddress }) => clientAddress === "192.0.2.7";
  const first = await pipelineWith({ "a.ts": "first" }, { control });
  const second = await pipelineWith({ "a.ts": "second" }, { authorize });
  const app = fastify({ trustProxy: true });
  onTestFinished(() => app.close());
  app.register(slicecast, { edge: first.pipeline });
  app.register(slicecast, { edge: second.pipeline, prefix: "/b/" });
  app.addHook("preHandler", async (_request, reply) => void reply.header("x-host", "yes"));
  app.post("/own", (request) => request.body.word);
  app.setNotFoundHandler((_request, reply) => reply.code(404).send("the host's"));
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  const text = async (path, init = {}) => (await fetch(url + path, init)).text();
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: '{ "word": "parsed" }' };

  const film = await fetch(`${url}/a.ts`);
  expect([await film.text(), film.headers.get("x-host")]).toEqual(["first", "yes"]);
  expect(await text("/b/a.ts", { headers: { "x-forwarded-for": "192.0.2.7" } })).toBe("second");
  expect(await text("/_slicecast/sessions", post)).toBe(post.body);
  expect(await text("/own", post)).toBe("parsed");
  expect(await text("/page.html")).toBe("the host's");
  expect((await app.inject("/a.ts")).body).toBe("first");
});
