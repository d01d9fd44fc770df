import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { analyse } from "../../../plugin/analysis/analyser.ts";
import { DeliveryAnalyser } from "../../../plugin/analysis/delivery.ts";
import { analyseFile } from "../../../plugin/analysis/inputs.ts";
import { junit } from "../../../plugin/analysis/output/junit.ts";
import { page } from "../../../plugin/analysis/output/page.ts";
import { judge } from "../../../plugin/analysis/verdict.ts";
import { CLI } from "../../support/edge.ts";
import { captureOf, cut, datagramsOf, overIp } from "../../support/media/faults.ts";
import { lossByTshark } from "../../support/media/tshark.ts";
import { createNetwork, QAM, SENDER } from "../../support/network.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { FIXTURES, fixture, synthetic } from "../../support/synthetic.ts";

test("tshark finds the same lost packets", () => {
  const stream = Buffer.concat(cut(fixture("h264-vbr")).filter((_, n) => n % 53 > 2));
  expect(analyse(stream).lostPackets).toBeGreaterThan(20);
  expect(analyse(stream).lostPackets).toBe(lossByTshark(stream));
});

test("the page shows a name as text, draws its plots and asks for nothing, and the JUnit file is XML", async () => {
  const sent = datagramsOf(synthetic({ duration: 4 }), "rtp").toSpliced(500, 3);
  const folder = scratchFolder({ capture: captureOf(overIp(sent)) });
  const source = '电影 </title></script><img src=x onerror="document.title=1"> & $1';
  const judged = [judge({ ...(await analyseFile(join(folder, "capture"))), source })];
  const url = pathToFileURL(join(folder, "report.html"));
  writeFileSync(url, page(judged));

  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  onTestFinished(() => browser.close());
  const tab = await browser.newPage({ viewport: { width: 380, height: 800 } });
  const [requests, errors] = [[], []];
  tab.on("request", (request) => requests.push(request.url()));
  tab.on("pageerror", (error) => errors.push(error));
  await tab.goto(url.href);
  await tab.locator("canvas").nth(5).waitFor();
  expect(await tab.textContent("h1")).toBe(source);
  expect(await tab.textContent("summary strong")).toBe("failed");
  expect(await tab.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
  expect([requests, errors]).toEqual([[url.href], []]);
  const failed = await tab.evaluate((xml) => {
    const { attributes } = new DOMParser().parseFromString(xml, "text/xml").querySelector("failure").parentNode;
    return [attributes.classname.value, attributes.name.value];
  }, junit(judged));
  expect(failed).toEqual([source, "1.4 Continuity"]);
});

describe("the page of a faulty stream", () => {
  const clean = synthetic({ duration: 4 });
  const holed = judge({ source: "holed", ...analyse(Buffer.concat(cut(clean).toSpliced(5000, 7))) });
  const silent = judge({ source: "udp://127.0.0.1:5000", ...new DeliveryAnalyser().finish() });
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  });
  afterAll(() => browser.close());
  async function show(...all) {
    const tab = await browser.newPage({ viewport: { width: 1024, height: 800 } });
    await tab.setContent(page(all));
    return tab;
  }

  test("starts with its errors, under their checks' names", async () => {
    const tab = await show(holed);
    expect(await tab.locator("h2, figcaption").first().textContent()).toBe("Errors");
    expect(await tab.locator("td").first().textContent()).toBe("1.4 Continuity");
  });

  test("marks them on every plot at their time, where the keyboard can read them", async () => {
    const tab = await show(holed);
    await tab.locator("canvas").nth(2).waitFor();
    const marked = await tab.locator(".uplot").evaluateAll((plots) =>
      plots.map((plot) => {
        const [canvas, area] = [plot.querySelector("canvas"), plot.querySelector(".u-over")];
        const { data } = canvas.getContext("2d").getImageData(area.offsetLeft, 60, area.offsetWidth, 1);
        return data.findIndex((red, n) => n % 4 === 0 && red > 2 * data[n + 2] && data[n + 3] > 99) / data.length;
      }),
    );
    expect(marked).toEqual(Array(3).fill(expect.closeTo(holed.faults[0].time / holed.duration, 1)));
    for (const key of ["Tab", "Tab", "Tab", "PageDown"]) await tab.keyboard.press(key);
    expect(await tab.locator("output").first().textContent()).toMatch(/^2 s: [\d.]+ Mb\/s · 1\.4 Continuity$/);
  });

  test("names the warnings of a stream that passes", async () => {
    const tab = await show(judge({ source: "", ...analyse(Buffer.concat([clean, clean])) }, { failOn: [] }));
    expect(await tab.textContent("summary span")).toMatch(/^with warnings: .*2\.3b PCR discontinuity \(1\)/);
  });

  test("says why a silent stream failed, and what to check", async () => {
    const tab = await show(silent);
    expect(await tab.innerText("details")).toMatch(/nothing was received.*No datagram came.*firewall/s);
    expect(await (await show(holed, silent)).locator("tr").nth(2).innerText()).toMatch(/FAILED\s+nothing was received/);
  });
});

describe("across a link", () => {
  const TITLE = `${FIXTURES}mpeg2-cbr.m2t`;
  let network;
  beforeAll(() => {
    network = createNetwork();
    network.sender.sh("ip route add 224.0.0.0/4 dev lan");
  });
  afterAll(() => network.close());

  /** Starts a command at the QAM and waits until it says that it is ready. */
  async function start(command, ready) {
    const child = network.qam.spawn(command, { stdio: "pipe" });
    onTestFinished(() => void child.kill("SIGKILL"));
    let [stdout, stderr] = ["", ""];
    child.stdout.on("data", (text) => (stdout += text));
    const closed = once(child, "close");
    await new Promise((resolve, reject) => {
      child.stderr.on("data", (text) => {
        stderr += text;
        if (stderr.includes(ready)) resolve(undefined);
      });
      void closed.then(() => reject(new Error(stderr)));
    });
    return { child, output: closed.then(() => stdout) };
  }

  async function listen(address) {
    const { child, output } = await start([process.execPath, ...CLI, "analyze", address, "--json"], "listening");
    return async () => {
      child.kill("SIGTERM");
      return JSON.parse(await output);
    };
  }

  const ffmpeg = (...output) =>
    once(network.sender.spawn(["ffmpeg", "-readrate", "8", "-i", TITLE, "-c", "copy", ...output]), "exit");

  test("ffmpeg's multicast reaches any-source and source-specific joins, and not a join of another source", async () => {
    const [v4, v6] = [`rtp://@232.1.1.1:5000?localaddr=${QAM.v4}`, `udp://[ff3e::8001]:5002?localaddr=${QAM.v6}`];
    const addresses = [v4, `${v4}&sources=${SENDER.v4}`, v6, `${v6}&sources=${SENDER.v6}`, `${v4}&sources=10.77.0.5`];
    const listeners = await Promise.all(addresses.map(listen));
    // Each listener stops with its own sender, since silence at the end counts against a stream.
    const rtp = ffmpeg("-f", "rtp_mpegts", "rtp://232.1.1.1:5000");
    const udp = ffmpeg("-f", "mpegts", "udp://[ff3e::8001]:5002");
    const reports = listeners.map((finish, n) => (addresses[n].startsWith("rtp") ? rtp : udp).then(finish));
    const heard = (protocol) => ({
      verdict: "passed",
      duration: expect.closeTo(8, 0),
      delivery: { protocol, lostPackets: 0 },
    });
    expect(await Promise.all(reports)).toMatchObject([
      heard("rtp"),
      heard("rtp"),
      heard("udp"),
      heard("udp"),
      { verdict: "failed", delivery: { datagrams: 0 } },
    ]);
  });

  test("a capture by dumpcap, as pcapng and as pcap, gives the figures that were measured live", async () => {
    const folder = scratchFolder();
    const [pcapng, pcap] = [join(folder, "a.pcapng"), join(folder, "a.pcap")];
    const sent = datagramsOf(fixture("mpeg2-cbr"), "udp").slice(0, 80);
    const filter = ["-f", "udp port 5004", "-c", String(sent.length)];
    const dumpcap = await start(["dumpcap", "-i", "lan", ...filter, "-w", pcapng], "File:");
    const finish = await listen(`udp://${QAM.v4}:5004`);
    writeFileSync(join(folder, "title"), Buffer.concat(sent.map(({ payload }) => payload)));
    network.sender.sh(`bash -c 'dd if=${folder}/title bs=1316 status=none >/dev/udp/${QAM.v4}/5004'`);
    await dumpcap.output;
    const live = await finish();
    execFileSync("editcap", ["-F", "pcap", pcapng, pcap]);
    for (const path of [pcapng, pcap]) {
      const delivery = { datagrams: sent.length, jitterMs: expect.closeTo(live.delivery.jitterMs, 0) };
      expect(await analyseFile(path)).toMatchObject({ pids: live.pids, delivery });
    }
  });
});
