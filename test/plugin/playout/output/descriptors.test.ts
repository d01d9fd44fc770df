import { expect, onTestFinished, test } from "vitest";
import { startReceiver } from "../../../support/clients/receiver.ts";
import { remote } from "../../../support/remote.ts";

test("with no descriptor left, a stream that needs a socket is refused, and nothing else is harmed", async () => {
  const { call, close } = remote(new URL("./starved-pacers.ts", import.meta.url), ["prlimit", "--nofile=200"]);
  const receiver = await startReceiver();
  onTestFinished(() => Promise.all([close(), receiver.close()]));
  expect(await call.play(receiver.destination)).toBe("playing");

  await call.useUpDescriptors();
  expect(await call.play("udp://127.0.0.2:9")).toMatch(/^no-capacity: .*limit on open files/);
  await receiver.received(receiver.length + 20_000);
  expect(await call.streams()).toBe(1);

  await call.freeDescriptors();
  expect(await call.play("udp://127.0.0.2:9")).toBe("playing");
});
