import { totalmem } from "node:os";
import { expect, test, vi } from "vitest";
import { configure } from "../../plugin/config.ts";
import { arenaBytes } from "../../plugin/memory-limit.ts";

const origin = "http://origin.example/vod/";
const GiB = 2 ** 30;

test("an origin is enough, and the defaults keep streams on loopback", () => {
  expect(configure({ origin })).toMatchObject({
    origin: [origin],
    sliceSize: 8 * 2 ** 20,
    protection: 10,
    heat: "audience",
    readAhead: 4,
    burstMs: 12,
    destinations: [{ network: "127.0.0.0/8" }, { network: "::1/128" }],
    backOffice: [],
  });
});

test("values are read as people write them", () => {
  expect(
    configure({
      origin,
      memory: "64MiB",
      readAhead: "2.5",
      destinations: ["10.0.0.7", { network: "10.20.0.0/16", maxBitrate: "1G", dscp: "34" }],
      originHeaders: "Authorization: Basic a:b",
      rtsp: "[::1]:8554",
      controlListen: 9000,
      gso: "off",
    }),
  ).toMatchObject({
    memory: 64 * 2 ** 20,
    readAhead: 2.5,
    destinations: [{ network: "10.0.0.7/32" }, { network: "10.20.0.0/16", maxBitrate: 1e9, dscp: 34 }],
    originHeaders: { Authorization: "Basic a:b" },
    rtsp: { host: "::1", port: 8554 },
    controlListen: { host: "127.0.0.1", port: 9000 },
    gso: false,
  });
});

test.each([
  [{ origin, memroy: "1GiB" }, '"memroy" is unknown. Did you mean "memory"?'],
  [{ origin, caps: "1G" }, '"caps" is unknown. Known: origin,'],
  [{ origin, read_ahead: 4 }, 'Did you mean "readAhead"?'],
  [{ orign: origin }, /^invalid-option: "orign" is unknown. Did you mean "origin"\?/],
  [{ origin, colour: 1 }, '"colour" is unknown. Known: origin, '],
  [{ origin, destinations: [{ network: "::/0", maxBitRate: 1 }] }, /destinations\[0\]: .*mean "maxBitrate"/],
  [{ origin, destinations: ["10.0.0.0/33"] }, "destinations[0].network: must be one network"],
  [{}, "origin: is required"],
  [{ origin: [] }, "origin: is required"],
  [{ origin, memory: 1024 }, "memory: 1024 bytes is under 1 MiB"],
  [{ origin, sliceSize: 8 }, "sliceSize: must be 4KiB or more"],
  [{ origin, memory: "lots" }, "memory: must be a size"],
  [{ origin, readAhead: "4s" }, "readAhead: must be a number of seconds"],
  [{ origin, minBurstMs: 20 }, '"minBurstMs" (20) must not be above "burstMs" (12)'],
  [{ origin, heat: "hot" }, /heat: .*"audience"/],
  [{ origin, rtsp: "rtsp://a:554" }, "rtsp: must be HOST:PORT"],
  [{ origin, token: "" }, "token: must be printable"],
  [{ origin, originHeaders: "no colon" }, "originHeaders: must be names"],
  [{ origin, memory: totalmem() + 1 }, /memory: .* is more than the (machine|cgroup)/],
])("%j is refused by name", (options, message) => {
  expect(() => configure(options)).toThrow(message);
  expect(() => configure(options)).toThrow(expect.objectContaining({ code: "invalid-option" }));
});

test("a refused value is not repeated, since it may be a secret", () => {
  const options = { origin, token: "hunter2 ", webhook: "ftp://a:hunter2@b/", originHeaders: "hunter2" };
  expect(() => configure(options)).toThrow(/originHeaders.*token.*webhook/);
  expect(() => configure(options)).not.toThrow("hunter2");
});

test("memory is checked against the cgroup, and shares and the default follow it", () => {
  using _limit = vi.spyOn(process, "constrainedMemory").mockReturnValue(GiB);
  expect(() => configure({ origin, memory: "2GiB" })).toThrow(/2048 MiB.*the cgroup's limit of 1024 MiB/);
  expect(() => configure({ origin, memory: "100%" })).toThrow("for the process");
  expect(configure({ origin, memory: "75%" }).memory).toBe(0.75 * GiB);
  expect(configure({ origin }).memory).toBe(0.5 * GiB);
  expect(arenaBytes(undefined, { bytes: 64 * GiB, setBy: "the machine's RAM" })).toBe(GiB);
});

test("the token comes from the environment when none is given", () => {
  vi.stubEnv("SLICECAST_TOKEN", "from-environment");
  expect([configure({ origin }).token, configure({ origin, token: "given" }).token]).toEqual([
    "from-environment",
    "given",
  ]);
  vi.unstubAllEnvs();
});
