import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readTrace } from "../../../plugin/simulation/trace.ts";
import { scratchFolder } from "../../support/scratch.ts";

const read = (content) => readTrace(join(scratchFolder({ trace: content }), "trace"));

describe("CSV", () => {
  const HEADER = "start_s,title,title_bytes,bitrate_bps,offset_bytes,watch_s";
  const CLEAN = `${HEADER}\n1.250,"电影, 2",3000000000,3750000,0,1200.5\n`;
  const VIEWING = { startMs: 1250, title: "电影, 2", titleBytes: 3e9, bitrate: 3.75e6, offset: 0, watchMs: 1_200_500 };
  const under = (delimiter, row) => `${HEADER.replaceAll(",", delimiter)}\n${row}\n`;

  test.each([
    ["clean", CLEAN],
    ["a BOM and CRLF", `\uFEFF${CLEAN.replaceAll("\n", "\r\n")}`],
    [
      "UTF-16 with tabs",
      Buffer.from(`\uFEFF${under("\t", "1.25\t电影, 2\t3000000000\t3750000\t0\t1200.5")}`, "utf16le"),
    ],
    ["semicolons and decimal commas", under(";", "1,250;电影, 2;3000000000;3750000;0;1200,500")],
    ["points between thousands", under(";", "1,250;电影, 2;3.000.000.000;3.750.000;0;1.200,5")],
    ["commas between thousands", under(",", '1.25,"电影, 2","3,000,000,000","3,750,000",0,"1,200.50"')],
    ["quoted decimal commas", under(",", '"1,250","电影, 2",3000000000,3750000,0,"1200,5"')],
    ["exponents", under(",", '1.25,"电影, 2",3.00E+09,3.75E+06,0,1200.5')],
    ["a caption and empty rows", `sep=,\nViewing, March,,,,\n\n${CLEAN},,,,,\n\n`],
    [
      "other columns, order and case",
      'Title ,Region,Watch_S,START_S,Offset bytes,bitrate_bps,title_bytes,\n"电影, 2",n, 1200.5 ,1.25,0,3750000,3e9,',
    ],
  ])("%s gives the same viewing", async (_, content) => {
    expect(await read(content)).toEqual([VIEWING]);
  });

  test.each([
    ["", /is empty/],
    [HEADER, /has no viewings/],
    ["when,what\n1,a\n", /Expected CSV with the columns start_s/],
    ["start_s,title\n1,a\n", /line 1: the header has no title_bytes/],
    [`${HEADER},title\n`, /line 1: the header has title twice/],
    [`${CLEAN}20:15,a,9000,8000,0,1`, /line 3: start_s is "20:15"/],
    [`${CLEAN}1,a,9000,8000,0,-1`, /line 3: watch_s is "-1"/],
    [`${CLEAN}1,a,9000,8000,0`, /line 3: watch_s is empty/],
    [`${CLEAN}1,a,9000,3.75,0,1`, /line 3: bitrate_bps is 3.75/],
    [`${CLEAN}1,a,9000,8000,9001,1`, /line 3: offset_bytes is past/],
    [`${CLEAN}1,5,a,9000,8000,0,1`, /line 3: there are 7 cells under 6 columns/],
    [`${CLEAN}"1,234",a,9000,8000,0,1`, /line 3: start_s is "1,234", where the comma may mark/],
    [`${CLEAN}1,"a,9000,8000,0,1`, /invalid-trace: Quote Not Closed/],
  ])("a wrong file is refused with its cause: %#", async (content, cause) => {
    await expect(read(content)).rejects.toThrow(cause);
  });

  test("a file that is not there is named", async () => {
    await expect(readTrace(join(scratchFolder(), "gone.csv"))).rejects.toThrow(/cannot read .*gone.csv/);
  });
});

describe("a session log", () => {
  const line = (type, at, position, playedSeconds, more = {}) =>
    JSON.stringify({
      level: 30,
      type,
      at: new Date(at * 1000).toISOString(),
      session: { id: "s", title: "a", duration: 1000, bitrate: 8000, position, playedSeconds, ...more },
    });
  const stretches = async (...lines) =>
    (await read(lines.join("\n"))).map(({ title, startMs, offset, watchMs }) => [
      title,
      ...[startMs, offset, watchMs].map((value) => value / 1000),
    ]);

  test("steady play is one viewing, whatever else is in the log", async () => {
    const log = [
      "slicecast is listening",
      line("started", 0, 100, 0),
      '{"level":40,"session":"s","msg":"slow"}',
      `Jan 02 edge slicecast[7]: ${line("progress", 60, 160, 60)}`,
      line("ended", 90, 190, 90),
      line("started", 95, 0, 0).slice(0, -9),
    ];
    expect(await read(log.join("\r\n"))).toEqual([
      { startMs: 0, watchMs: 90_000, title: "a", titleBytes: 1e6, bitrate: 8000, offset: 100_000 },
    ]);
  });

  test("a seek starts a new viewing, and a session still running counts up to its last event", async () => {
    expect(await stretches(line("started", 0, 0, 0), line("progress", 60, 530, 60))).toEqual([
      ["a", 0, 0, 30],
      ["a", 30, 500, 30],
    ]);
  });

  test("a pause is not viewing", async () => {
    const log = [line("started", 0, 0, 0), line("progress", 60, 20, 20), line("progress", 120, 20, 20)];
    expect(await stretches(...log, line("ended", 150, 50, 50))).toEqual([
      ["a", 0, 0, 10],
      ["a", 50, 10, 10],
      ["a", 120, 20, 30],
    ]);
  });

  test("each item of each session is a viewing of its own title", async () => {
    const other = { id: "t", title: "c" };
    const log = [line("started", 0, 980, 0), line("started", 5, 0, 0, other), line("item", 20, 0, 20, { title: "b" })];
    expect(
      await stretches(...log, line("ended", 25, 20, 20, other), line("ended", 50, 30, 50, { title: "b" })),
    ).toEqual([
      ["a", 0, 980, 20],
      ["c", 5, 0, 20],
      ["b", 20, 0, 30],
    ]);
  });
});
