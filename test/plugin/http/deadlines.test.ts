import { expect, test } from "vitest";
import { ORIGIN_TIMEOUT } from "../../../plugin/http/media/transfer.ts";
import { BLOCK, eventually, noise } from "../../support/cache.ts";
import { pipelineWith } from "../../support/clients/http.ts";

test("a request whose bytes the origin only trickles gets 502 in time, and holds nothing", async () => {
  const { get, origin, skip, pipeline } = await pipelineWith({ "a.ts": noise(64 * BLOCK) });
  await get("/a.ts", { range: "bytes=0-1" });
  origin.fault = () => ({ trickle: 1 });
  const answer = get("/a.ts", { range: `bytes=${60 * BLOCK}-` });
  await eventually(() => expect(pipeline.stats().active).toBe(1));
  skip(ORIGIN_TIMEOUT + 1);
  const { status, body } = await answer;
  expect([status, JSON.parse(body).detail, pipeline.isIdle()]).toEqual([
    502,
    expect.stringContaining(`${ORIGIN_TIMEOUT} s`),
    true,
  ]);
});
