import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startReceiver } from "../../support/clients/receiver.ts";
import { docExample } from "../../support/docs.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { startDaemon } from "../../support/servers/daemon.ts";
import { startWebhook } from "../../support/servers/webhook.ts";
import { closing, PATIENT, stage } from "../../support/stage.ts";

const rules = readFileSync("docs/alerts.yml", "utf8");
const manual = readFileSync("docs/monitoring.md", "utf8");

/** An edge with every part on, and one session. */
async function busyEdge() {
  const { url: webhook } = await closing(startWebhook());
  const staged = await stage({ readToken: "reader", rtsp: 0, webhook, stateFile: join(scratchFolder(), "state.json") });
  const [carrier, source] = [await closing(startReceiver()), await startReceiver()];
  await source.close();
  await staged.api("PUT", "multiplexes/qam-1", { destination: carrier.destination, bitrate: "500k" });
  await staged.api("PUT", "channels/news", { source: source.destination, window: 10 });
  await staged.edge.play({ id: "viewer-7", title: "long.ts", destination: staged.destination });
  return staged;
}

function promtool(args, input = "") {
  const { status, stderr } = spawnSync("promtool", args, { input, encoding: "utf8" });
  return { status, stderr };
}

test("promtool accepts the metrics and the rules, and these and the manual agree on the names", async () => {
  const { body: metrics } = await (await busyEdge()).api("GET", "metrics");
  expect(promtool(["check", "metrics"], metrics)).toEqual({ status: 0, stderr: "" });
  expect(promtool(["check", "rules", "docs/alerts.yml"])).toEqual({ status: 0, stderr: "" });
  expect(metrics).not.toMatch(/viewer-7|long\.ts/);

  const used = (rules + manual).match(/slicecast_\w+(\{(le|at|result)="[^"]*"\})?/g);
  expect(used.filter((series) => !new RegExp(`^${series.replace(/[{}]/g, "\\$&")}[ {]`, "m").test(metrics))).toEqual(
    [],
  );
  const families = metrics.match(/(?<=^# TYPE slicecast_)\w+/gm);
  expect(families.filter((name) => !new RegExp(`\`${name}[\`{]`).test(manual))).toEqual([]);
});

test("Prometheus scrapes an edge as the manual says, answers its queries, and alerts on a refusal", async () => {
  const { url: edgeUrl, api } = await busyEdge();
  const scraping = docExample("monitoring.md", "yaml").replace("10.20.0.2:8080", new URL(edgeUrl).host);
  const folder = scratchFolder({
    "prometheus.yml": `global: { evaluation_interval: 500ms }\n${scraping.replace("15s", "500ms")}`,
    "alerts.yml": rules,
    "read-token": "reader\n",
  });
  const files = [`--config.file=${folder}/prometheus.yml`, `--storage.tsdb.path=${folder}/data`];
  const { url } = await startDaemon(
    (address) => ["prometheus", ...files, `--web.listen-address=${address}`],
    "/-/ready",
  );
  const values = async (query) => {
    const { data } = await (await fetch(`${url}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    return data.result.map(({ value }) => Number(value[1]));
  };

  await expect.poll(() => values('slicecast_sessions{state="playing"}'), PATIENT).toEqual([1]);
  const queries = manual.match(/(?<=\| `).*rate\(.*(?=` +\|)/g);
  expect(queries).toHaveLength(7);
  for (const query of queries) await expect.poll(() => values(query), PATIENT).not.toEqual([]);
  await expect.poll(async () => (await values(queries[0]))[0], PATIENT).toBeGreaterThan(0);

  const firing = 'ALERTS{alertname="SessionsRefused", alertstate="firing"}';
  expect(await values(firing)).toEqual([]);
  const program = { title: "long.ts", multiplex: "qam-1" };
  expect((await api("POST", "sessions", program)).status).toBe(201);
  expect((await api("POST", "sessions", program)).body.code).toBe("no-capacity");
  await expect.poll(() => values(firing), PATIENT).toEqual([1]);
});
