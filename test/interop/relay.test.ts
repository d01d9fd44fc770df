import { expect, onTestFinished, test, vi } from "vitest";
import { startReceiver } from "../support/clients/receiver.ts";
import { startEdge } from "../support/edge.ts";
import { decodePictures } from "../support/media/pictures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { startNginx } from "../support/servers/nginx.ts";
import { fixture, framesIn, synthetic } from "../support/synthetic.ts";

/** An edge in front of nginx, and a way to view one of its titles to the end. */
async function relayOf(files, options) {
  const nginx = await startNginx({ root: scratchFolder(files) });
  const { edge, close } = await startEdge({ origin: nginx.url, ...options });
  onTestFinished(() => close().then(nginx.close));
  async function view(title, protocol = "udp") {
    const receiver = await startReceiver({ protocol });
    onTestFinished(receiver.close);
    const { endReason, sentBytes } = await (await edge.play({ title, destination: receiver.destination })).finished;
    expect(endReason).toBe("finished");
    return receiver.received(sentBytes);
  }
  return { nginx, view };
}

test("titles of several slices arrive byte for byte over UDP and RTP, and ffmpeg decodes every picture", async () => {
  const files = Object.fromEntries(["mpeg2-cbr", "h264-vbr", "hevc"].map((name) => [`${name}.ts`, fixture(name)]));
  const { view } = await relayOf(files, { sliceSize: "128KiB" });
  const views = Object.keys(files).flatMap((title) =>
    ["udp", "rtp"].map(async (protocol) => ({ title, bytes: await view(title, protocol) })),
  );
  for (const { title, bytes } of await Promise.all(views)) {
    expect(bytes.equals(files[title]), title).toBe(true);
    expect(decodePictures(bytes)).toEqual({ numbers: [...Array(200).keys()], errors: "" });
  }
});

test("a hundred viewers of one title cost the origin that title once", async () => {
  const title = synthetic({ duration: 2, bitrate: 600_000 });
  const { nginx, view } = await relayOf({ "a.ts": title }, { sliceSize: "64KiB", memory: "256MiB" });
  const views = await Promise.all(Array.from({ length: 100 }, () => view("a.ts")));
  expect(views.filter((bytes) => bytes.equals(title))).toHaveLength(100);
  const pulled = async () => (await nginx.requests()).reduce((sum, { sent }) => sum + sent, 0);
  await vi.waitFor(async () => expect(await pulled()).toBe(title.length), 10_000);
});

test("a title ten times the size of memory plays through", async () => {
  const memory = 1 << 20;
  const title = synthetic({ duration: 6, bitrate: 14_000_000 });
  expect(title.length).toBeGreaterThan(10 * memory);
  const { view } = await relayOf({ "a.ts": title }, { memory, sliceSize: "64KiB", readAhead: 0.2 });
  // So little read-ahead may run dry on a busy machine, which restamps but must lose nothing.
  const pictures = (bytes) => framesIn(bytes).flatMap(({ kind, frame }) => (kind === "A" ? [] : frame));
  expect(pictures(await view("a.ts"))).toEqual(pictures(title));
});
