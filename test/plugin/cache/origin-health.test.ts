import { expect, test } from "vitest";
import { OriginError } from "../../../adapters/origins/exchange.ts";
import { OriginHealth } from "../../../plugin/cache/fetch/pool/origin-health.ts";
import { startOrigin } from "../../support/servers/origin.ts";
import { closing, PATIENT, SHORT, stage } from "../../support/stage.ts";

const request = (key, mirror = 0) => ({ key, mirror, range: undefined, growing: false });
const denied = new OriginError("refusal", "a.ts", "the origin answered 403");

test.each([
  ["is stopped", (origin) => origin.close(), (origin) => origin.reopen(), /connection/],
  ["refuses everything", (origin) => (origin.fault = () => ({ status: 403 })), (origin) => delete origin.fault, /403/],
])("an origin that %s is down, and is up again though nothing fetches", async (_, harm, cure, cause) => {
  const origin = await closing(startOrigin({ "a.ts": SHORT, "b.ts": SHORT }));
  const { edge, api } = await stage({ origin: origin.url });
  const isUp = async () => /^slicecast_origin_up 1$/m.test((await api("GET", "metrics")).body);
  await api("PUT", "cache/a.ts");
  await harm(origin);
  expect((await api("GET", "titles/b.ts")).status).toBe(502);
  await expect.poll(isUp, PATIENT).toBe(false);
  expect(edge.stats().cache.originFault).toMatch(cause);
  await cure(origin);
  await expect.poll(isUp, PATIENT).toBe(true);
});

test("a title that is missing, or that alone is refused, is no fault of the origin", () => {
  const health = new OriginHealth();
  const missing = new OriginError("refusal", "typo.ts", "404", { code: "title-not-found" });
  for (let now = 0; now < 10; now++) health.failed(request("typo.ts"), missing, now);
  expect([health.fault, health.dueCheck(1, 100)]).toEqual([undefined, undefined]);

  health.answered(request("served.ts"));
  health.failed(request("typo.ts"), denied, 200);
  expect([health.fault, health.dueCheck(1, 201)]).toEqual([undefined, undefined]);
  expect(health.dueCheck(2, 202)).toMatchObject({ key: "served.ts", mirror: 1, range: { from: 0, to: 1 } });
});

test("checks alone uphold an outage for ever, and a refusal for five minutes", () => {
  const lasts = (error) => {
    const health = new OriginHealth();
    health.failed(request("a.ts?expired"), error, 0);
    let now = 2;
    for (; now < 1000 && (now < 4 || health.fault); now += 2) health.failed(health.dueCheck(1, now), error, now);
    return now;
  };
  expect([lasts(denied), lasts(new OriginError("outage", "a.ts", "cut"))]).toEqual([304, 1000]);
});
