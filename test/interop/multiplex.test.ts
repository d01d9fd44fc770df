import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startReceiver } from "../support/clients/receiver.ts";
import { runCli } from "../support/edge.ts";
import { captureOf, cut, overIp } from "../support/media/faults.ts";
import { decodePictures } from "../support/media/pictures.ts";
import { errorsIn } from "../support/media/soundness.ts";
import { runCarrier } from "../support/playout/carrier.ts";
import { lateFramesOf } from "../support/playout/multiplex.ts";
import { scratchFolder } from "../support/scratch.ts";
import { closing } from "../support/stage.ts";
import { FIXTURES, fixture } from "../support/synthetic.ts";

/** The distinct values that Wireshark reads in one field of the stream's tables. */
function tshark(stream, ...fields) {
  const tables = cut(stream, 188).filter(
    (packet) => (packet.readUInt16BE(1) & 0x1fff) < 0x20 || (packet[1] & 0x1f) === 0x10,
  );
  const input = captureOf(overIp(tables.map((payload) => ({ time: 0, payload }))));
  const command = `cat | tshark -r - -o mpeg_sect.verify_crc:true -d udp.port==5000,mp2t -T fields ${fields.map((field) => `-e ${field}`).join(" ")}`;
  const rows = execFileSync("sh", ["-c", command], { input, encoding: "utf8", stdio: "pipe" }).split("\n");
  return fields.map((_, n) =>
    [...new Set(rows.flatMap((row) => row.split("\t")[n]?.split(",") ?? []))].filter(Boolean),
  );
}

test("ten programmes with buttons, joins and leaves are one valid carrier to ffmpeg and Wireshark", async () => {
  const file = join(scratchFolder(), "carrier.ts");
  const titles = ["mpeg2-cbr.m2t", "h264-vbr.m2t"];
  const { errors, pcrAccuracyNs, services, untouched, troubles } = await runCarrier({
    origin: FIXTURES,
    titles,
    seconds: 7,
    file,
  });
  expect(troubles).toEqual([]);
  expect(errors).toEqual({});
  expect(pcrAccuracyNs).toBeLessThan(500);
  const carrier = readFileSync(file);
  expect(services.map((service) => lateFramesOf(carrier, service))).toEqual(Array(8).fill(0));
  for (const { pictures, differing } of untouched) expect([pictures > 100, differing]).toEqual([true, 0]);

  const fields = ["mpeg_pat.tsid", "mpeg_pmt.pg_num", "mpeg_descr.svc.svc_name", "mpeg_descr.net_name.name"];
  const [ids, numbers, names, network, times, sums, malformed] = tshark(
    carrier,
    ...[...fields, "dvb_tdt.utc_time", "mpeg_sect.crc.status", "_ws.malformed"],
  );
  expect([ids, numbers.length, network, sums, malformed]).toEqual([["0x0003"], 10, ["Hôtel"], ["1"], []]);
  expect(names.sort()).toEqual(Array.from({ length: 10 }, (_, n) => `Кино ${n + 1}`).sort());
  expect(Math.abs(Date.parse(times.join(",").replace(/\.\d+/, "")) - Date.now())).toBeLessThan(300_000);
});

test("replay makes a multiplex of files in two folders, and extracts one programme of that again", async () => {
  const [whole, part] = [await closing(startReceiver()), await closing(startReceiver())];
  const inputs = [
    join(FIXTURES, "mpeg2-cbr.m2t"),
    join(scratchFolder({ "second.ts": fixture("h264-vbr") }), "second.ts"),
  ];
  const sent = await runCli(["replay", ...inputs, whole.destination, "--multiplex", "8M", "--duration", "3"]);
  expect([sent.code, sent.stderr]).toEqual([0, ""]);
  const multiplex = await whole.received(2_900_000);
  expect(tshark(multiplex, "mpeg_descr.svc.svc_name")[0].sort()).toEqual(["mpeg2-cbr", "second"]);

  // A recording starts wherever the recorder was switched on.
  const file = join(scratchFolder({ "mux.ts": multiplex.subarray(188 * 1400) }), "mux.ts");
  const flags = [
    "--program",
    "2",
    "--start",
    "1.5",
    "--pids",
    "{video: 0x45, audio: [70]}",
    "--service",
    "{number: 9}",
    "--json",
  ];
  const { stdout, stderr } = await runCli(["replay", file, part.destination, ...flags]);
  expect(stderr).toBe("");
  const { sentBytes, sessions } = JSON.parse(stdout);
  expect(sessions[0].service).toMatchObject({ number: 9, tracks: [{ pid: 0x45 }, { pid: 70 }] });
  expect(sessions[0].bitrate).toBeLessThan(4e6);
  const alone = await part.received(sentBytes);
  expect(errorsIn(alone)).toEqual({});
  const { numbers } = decodePictures(alone);
  expect(numbers.length).toBeGreaterThan(15);
  expect(numbers.slice(0, 15)).toEqual(numbers.slice(0, 15).map((_, n) => numbers[0] + n));
});
