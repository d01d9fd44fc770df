import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { CLI, TOKEN } from "../../support/edge.ts";
import { createNetwork, QAM, SENDER } from "../../support/network.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { closing, PATIENT } from "../../support/stage.ts";

const GROUP = "232.77.0.1:5000";
const EDGE = "127.0.0.1:8080";

test("ffmpeg's multicast, with losses that its FEC repairs, plays in ffmpeg over HTTP and RTSP", async () => {
  const { sender: hub, qam: headend } = await closing(createNetwork());
  headend.sh("ip route add 232.0.0.0/8 dev lan");
  hub.sh(`nft 'table netdev loss { chain in { type filter hook ingress device lan priority 0;
    udp dport 5000 numgen inc mod 97 == 60 drop; }; }'`);
  const from = (sender: string) => ({ source: `rtp://${sender}@${GROUP}?localaddr=${SENDER.v4}&fec=on` });
  const channels = JSON.stringify({ one: from(QAM.v4), other: from("10.77.0.3") });
  const flags = `--memory 64MiB --listen ${EDGE} --rtsp 8554 --token ${TOKEN} --log-level error`.split(" ");
  hub.spawn([process.execPath, ...CLI, "serve", "--origin", scratchFolder(), "--channels", channels, ...flags]);
  const read = (name: string) =>
    JSON.parse(
      hub.sh(`curl -s -H "Authorization: Bearer ${TOKEN}" http://${EDGE}/_slicecast/channels/${name} || echo {}`),
    );
  await expect.poll(() => read("one").name, { ...PATIENT, interval: 200 }).toBe("one");

  const encode = `ffmpeg -re -f lavfi -i testsrc2=s=320x180 -f lavfi -i sine -c:v libx264 -preset ultrafast -g 25 -b:v 1M
    -c:a mp2 -f rtp_mpegts -fec prompeg=l=4:d=4 rtp://${GROUP}`;
  headend.spawn(encode.split(/\s+/));
  await expect.poll(() => read("one").heldSeconds, { ...PATIENT, interval: 200 }).toBeGreaterThan(6);

  async function decode(input: string) {
    const command = `ffmpeg -v error -analyzeduration 1M ${input} -an -frames:v 50 -f framecrc -`.split(" ");
    const child = hub.spawn(command, { stdio: ["ignore", "pipe", "pipe"] });
    const [frames, errors] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    return { frames: frames.match(/^0,/gm)?.length, errors };
  }
  const inputs = [`-i http://${EDGE}/live/one.ts?start=-4`, "-rtsp_transport tcp -i rtsp://127.0.0.1:8554/live/one"];
  expect(await Promise.all(inputs.map(decode))).toEqual(inputs.map(() => ({ frames: 50, errors: "" })));
  expect(read("one")).toMatchObject({ lostDatagrams: 0, sourceFaults: { continuityErrors: 0 } });
  expect(read("one").repairedDatagrams).toBeGreaterThan(2);
  expect(read("other").receivedBytes).toBe(0);
});
