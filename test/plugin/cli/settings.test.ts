import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Command } from "commander";
import { expect, test } from "vitest";
import { addSettingFlags, readSettings } from "../../../plugin/cli/settings.ts";
import { optionsSchema } from "../../../plugin/config.ts";
import { docExample } from "../../support/docs.ts";
import { scratchFolder } from "../../support/scratch.ts";

async function read(args, { content, name = "edge.yaml", env = {} } = {}) {
  const file = join(scratchFolder(), name);
  if (content !== undefined) writeFileSync(file, content);
  const command = addSettingFlags(new Command()).parse(
    [...args, ...(content === undefined ? [] : ["--config", file])],
    {
      from: "user",
    },
  );
  return (await readSettings(command.opts(), env)).parsed;
}

const YAML = "origin: /srv/vod\nreadAhead: 6\ntoken: 0123\ndestinations:\n  - 10.20.0.0/16\n";

test("a flag outranks the environment, which outranks the file", async () => {
  const settings = await read(["--read-ahead", "8"], {
    content: `${YAML}heat: lru\nprotection: 1\n`,
    env: { SLICECAST_READ_AHEAD: "7", SLICECAST_PROTECTION: "2", SLICECAST_HEAT: "" },
  });
  expect(settings).toMatchObject({ readAhead: 8, protection: 2, heat: "lru", token: "0123" });
});

test("an empty mapping in a flag takes the file's channels away", async () => {
  const content = `${YAML}channels:\n  news: { source: "udp://127.0.0.1:5000" }\n`;
  expect(Object.keys((await read([], { content })).channels)).toEqual(["news"]);
  expect((await read(["--channels", "{}"], { content })).channels).toEqual({});
});

test("a list is a repeated flag, or a YAML list in the environment", async () => {
  const args = ["--origin", "http://a/", "--origin", "http://b/", "--authorize", "--match", "{a,b}/*.{ts,mts}"];
  const settings = await read([...args, "--destinations", "{network: 10.0.0.0/8, maxBitrate: 1G}"], {
    env: { SLICECAST_BACK_OFFICE: "[10.1.0.0/16, 10.2.0.0/16]" },
  });
  expect(settings).toMatchObject({
    origin: ["http://a/", "http://b/"],
    authorize: true,
    match: ["{a,b}/*.{ts,mts}"],
    destinations: [{ network: "10.0.0.0/8", maxBitrate: 1e9 }],
    backOffice: ["10.1.0.0/16", "10.2.0.0/16"],
  });
});

test.each([
  ["lines that end in CR alone", YAML.replaceAll("\n", "\r")],
  ["a byte order mark and CRLF", `\ufeff${YAML.replaceAll("\n", "\r\n")}`],
  ["a document marker, comments and blank lines", `---\n# hub 7\n\n${YAML.replaceAll("\n", "  # note\n\n")}`],
  ["options left empty", `${YAML}readToken:\nwebhook: null\nstateFile: ~\n`],
  ["JSON", '{"origin":"/srv/vod","readAhead":6,"token":"0123","destinations":["10.20.0.0/16"]}'],
])("a file with %s reads like the clean one", async (_, content) => {
  expect(await read([], { content, name: "EDGE.YML" })).toEqual(await read([], { content: YAML }));
});

test.each([
  [`${YAML}token: hunter2\n`, /line 6, column 1 \(duplicate key\)/],
  ["originHeaders:\n\tKey: hunter2\n", /line 2, column 1 \(tab as indent\)/],
  [`${YAML}match: *.ts\n`, "quote values that begin with *"],
  ["origin=hunter2\n", 'must hold "name: value" lines'],
  [Buffer.from(`\ufeff${YAML}`, "utf16le"), "not valid for encoding utf-8"],
  [`${YAML}read-ahead: 3\n`, 'Did you mean "readAhead"?'],
  [`${YAML}lisen: 8080\n`, 'Did you mean "listen"?'],
])("a broken file is refused with its cause, and without its text (%#)", async (content, message) => {
  const error = await read([], { content }).catch((error) => error);
  expect(error.code).toBe("invalid-option");
  expect(error.message).toMatch(message);
  expect(error.message).not.toContain("hunter2");
});

test("the manual's two files are valid, and it lists every option", async () => {
  const yaml = await read([], { content: docExample("configuration.md", "yaml") });
  expect(yaml.destinations[1]).toMatchObject({ maxBitrate: 950e6 });
  const module = await read([], { content: docExample("configuration.md", "js"), name: "edge.mjs" });
  expect(module.authorize({ clientAddress: "10.30.0.1" })).toBe(true);
  const manual = readFileSync("docs/configuration.md", "utf8");
  expect(Object.keys(optionsSchema.shape).filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});
