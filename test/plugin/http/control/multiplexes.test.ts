import { join } from "node:path";
import { expect, test } from "vitest";
import { parsePat } from "../../../../adapters/mpegts/psi.ts";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { packager } from "../../../support/media/hls.ts";
import { contentsOf, programFaultsOf, sectionsOn, titleWith } from "../../../support/media/tracks.ts";
import { scratchFolder } from "../../../support/scratch.ts";
import { closing, PATIENT, stage } from "../../../support/stage.ts";

const library = () =>
  scratchFolder({
    "advert.ts": titleWith({ seed: 1, duration: 60 }),
    "film.ts": titleWith({ seed: 2, duration: 60, audio: ["deu", "eng"], number: 7, pmtPid: 0x40, firstPid: 0x300 }),
  });

test("a multiplex is made, joined, read, changed and deleted", async () => {
  const { api, receiver, destination } = await stage({ origin: library() });
  const options = { destination, bitrate: "3M" };
  expect(await api("PUT", "multiplexes/floor-1", options)).toMatchObject({ status: 201, body: { bitrate: 3e6 } });
  expect((await api("PUT", "multiplexes/floor-1", { ...options, networkName: "Hotel" })).status).toBe(200);
  const joined = await api("POST", "sessions", { title: "film.ts", multiplex: "floor-1", audio: ["eng"] });
  expect(joined).toMatchObject({ status: 201, body: { destination, multiplex: "floor-1", service: { number: 1 } } });
  await receiver.until(() => contentsOf(receiver.bytes()).length > 0);
  await api("PATCH", `sessions/${joined.body.id}`, { audio: ["deu"] });
  await expect.poll(() => contentsOf(receiver.bytes()), PATIENT).toEqual(["769: audio eng", "769: audio deu"]);
  expect((await api("GET", "multiplexes")).body).toMatchObject([
    { name: "floor-1", networkName: "Hotel", programs: [{ session: joined.body.id, number: 1 }] },
  ]);
  for (const [call, status, code] of [
    [["POST", "sessions", { title: "film.ts", destination }], 409, "destination-in-use"],
    [
      ["POST", "sessions", { title: "film.ts", multiplex: "floor-1", service: { number: 1 } }],
      409,
      "multiplex-conflict",
    ],
    [["PUT", "multiplexes/far", { ...options, destination: "udp://192.0.2.1:5000" }], 403, "destination-not-allowed"],
    [["PUT", "multiplexes/a%20b", options], 400, "invalid-request"],
    [["GET", "multiplexes/constructor"], 404, "multiplex-not-found"],
  ]) {
    expect(await api(...call)).toMatchObject({ status, body: { code } });
  }
  expect((await api("DELETE", "multiplexes/floor-1")).status).toBe(200);
  expect((await api("GET", `sessions/${joined.body.id}`)).body.endReason).toBe("stopped");
  expect((await api("POST", "sessions", { title: "film.ts", destination })).status).toBe(201);
});

test("a restart keeps multiplexes, and each session's PIDs, language and table versions", async () => {
  const options = { origin: library(), stateFile: join(scratchFolder(), "state.json") };
  const { edge, receiver, destination } = await stage(options);
  const single = await closing(startReceiver());
  await edge.multiplexes.put("mux", { destination, bitrate: "3M" });
  const first = await edge.play({ title: "advert.ts", multiplex: "mux" });
  const second = await edge.play({ title: "film.ts", multiplex: "mux" });
  const list = await edge.play({
    items: [{ title: "advert.ts" }, { title: "film.ts" }],
    destination: single.destination,
  });
  await first.stop();
  await second.setAudio(["eng"]);
  await list.seek(10, 1);
  await expect.poll(() => contentsOf(single.bytes()).length, PATIENT).toBe(2);
  await receiver.received(receiver.length + 100_000);
  await edge.close();
  const [pat, before, sent] = [parsePat(sectionsOn(0, receiver.bytes()).at(-1)), receiver.length, single.length];

  const next = await stage(options);
  await expect.poll(() => next.edge.stats().stateFile, PATIENT).toMatchObject({ kept: 2, resuming: 0 });
  expect(next.edge.session(second.id).service).toEqual(second.service);
  expect(second.service).toMatchObject({ number: 2, tracks: [{ kind: "video" }, { language: "eng" }] });
  const since = (await receiver.received(receiver.length + 100_000)).subarray(before);
  expect(pat.programs.map(({ number }) => number)).toEqual([0, 2]);
  for (const section of sectionsOn(0, since)) expect(parsePat(section)).toEqual(pat);
  expect(programFaultsOf(await single.received(sent + 50_000))).toEqual([]);
  expect(contentsOf(single.bytes()).length).toBe(2);
});

test("after a restart, a new session is not given the number or the PIDs of one whose title is slow to open", async () => {
  const film = titleWith({ duration: 60 });
  const { files, origin } = packager({ "slow.ts": film, "quick.ts": film });
  const options = { origin, stateFile: join(scratchFolder(), "state.json") };
  const { edge, destination } = await stage(options);
  await edge.multiplexes.put("mux", { destination, bitrate: "3M" });
  const { id, service } = await edge.play({ title: "slow.ts", multiplex: "mux" });
  await edge.close();

  let answer;
  files["slow.ts"] = new Promise((resolve) => {
    answer = resolve;
  });
  const next = (await stage(options)).edge;
  expect((await next.play({ title: "quick.ts", multiplex: "mux" })).service.number).toBe(2);
  answer(film);
  await expect.poll(() => next.stats().stateFile, PATIENT).toMatchObject({ kept: 2, resuming: 0 });
  expect(next.session(id).service).toEqual(service);
  await next.session(id).stop();
  expect((await next.play({ title: "quick.ts", multiplex: "mux" })).service).toEqual(service);
});

test("the options make multiplexes and give destinations their programme, and a reload changes both", async () => {
  const [carrier, other] = [await closing(startReceiver()), await closing(startReceiver())];
  const multiplexes = { a: { destination: carrier.destination, bitrate: "2M" } };
  const destinations = [{ network: "127.0.0.1", pids: { video: 0x50 }, audio: ["eng"] }];
  const { edge, destination } = await stage({ origin: library(), multiplexes, destinations });
  const own = await edge.play({ title: "film.ts", destination });
  expect(own.service.tracks).toMatchObject([{ pid: 0x50 }, { language: "eng" }]);
  const joined = await edge.play({ title: "film.ts", multiplex: "a" });
  expect(joined.service.tracks).toMatchObject([{ pid: 0x100 }, { language: "eng" }]);

  const names = () => edge.multiplexes.list().map(({ name }) => name);
  const b = { destination: other.destination, bitrate: "1M" };
  await expect(edge.configure({ multiplexes: { b, c: { ...b, destination } } })).rejects.toThrow("destination-in-use");
  expect([names(), joined.state]).toEqual([["a"], "playing"]);
  await edge.configure({ multiplexes: { b } });
  expect([names(), joined.endReason]).toEqual([["b"], "stopped"]);
  await other.received(1316);
});
