import express from "express";
import { expect, test } from "vitest";
import { ask, pipelineWith, serving } from "../../support/clients/http.ts";

const PUBLIC = {
  "cache-control": "public, max-age=600, s-maxage=900",
  expires: "Fri, 01 Jan 2100 00:00:00 GMT",
  vary: "Origin, cookie",
  "access-control-allow-origin": "*",
  "access-control-expose-headers": "etag",
};

async function hosted(hostHeaders, options = {}) {
  const { pipeline, origin } = await pipelineWith({ "a.ts": "film" }, options);
  origin.fault = () => ({ headers: PUBLIC });
  const host = (_request, response, next) => response.set(hostHeaders) && next();
  const url = await serving(express().use(host, pipeline.middleware));
  return { pipeline, get: (headers = {}) => ask(url, "/a.ts", headers) };
}

test("the host's headers win on a miss, a hit, a range and a 304, and Vary names what either does", async () => {
  const own = { "cache-control": "private, no-store", "access-control-allow-origin": "https://tv.example" };
  const { get } = await hosted({ ...own, vary: "Cookie", "content-length": "99" });
  const miss = await get();
  expect(miss.body.toString()).toBe("film");
  const answers = [
    miss,
    await get(),
    await get({ range: "bytes=1-" }),
    await get({ "if-none-match": miss.headers.etag }),
  ];
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 206, 304]);
  for (const { headers } of answers) {
    expect(headers).toMatchObject({ ...own, vary: "Cookie, Origin" });
    expect([headers.expires, headers["access-control-expose-headers"]]).toEqual([undefined, undefined]);
  }
});

test.for([
  ["an open edge", {}, {}, {}, PUBLIC["cache-control"]],
  ["a login by address, with authorize: true", {}, { authorize: true }, {}, "private, max-age=600"],
  ["serve, with authorize: true", {}, { authorize: true, isStandalone: true }, {}, PUBLIC["cache-control"]],
  ["an authorize function", {}, { authorize: () => true }, {}, "private, max-age=600"],
  ["an authorize function in a careless host", { "cache-control": "Public" }, { authorize: () => true }, {}, "private"],
  ["a login by cookie that sets no header", {}, {}, { cookie: "a=1" }, "private, max-age=600"],
  ["a login by password that sets no header", {}, {}, { authorization: "Basic eDp5" }, "private, max-age=600"],
  ["a host that says public", { "cache-control": "public" }, {}, { cookie: "a=1" }, "public"],
  ["a host that says only Expires", { expires: "0" }, {}, {}, undefined],
  ["serve, which has no login", {}, { isStandalone: true }, { cookie: "a=1" }, PUBLIC["cache-control"]],
])("Cache-Control behind %s", async ([, hostHeaders, options, request, expected]) => {
  const { get, pipeline } = await hosted(hostHeaders, options);
  expect((await get(request)).headers["cache-control"]).toBe(expected);
  if (Object.keys(hostHeaders).length > 0) return;
  const fetched = await pipeline.fetch(new Request("http://edge/a.ts", { headers: request }));
  expect(fetched.headers.get("cache-control")).toBe(expected);
});
