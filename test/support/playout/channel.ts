import { SECOND } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BYTES } from "../../../adapters/mpegts/packet.ts";
import type { WindowRequest } from "../../../plugin/titles/live/options.ts";
import { pcrsIn } from "../media/soundness.ts";
import type { Deck } from "./deck.ts";

/** Gives a stream's bytes as they fall due by its PCRs. */
export function pacer(bytes: Buffer) {
  const pcrs = pcrsIn(bytes);
  let [next, sent] = [0, 0];
  return (seconds: number) => {
    while (next < pcrs.length && (pcrs[next].pcr - pcrs[0].pcr) / SECOND <= seconds) next++;
    const from = sent;
    sent = next === 0 ? 0 : pcrs[next - 1].at + PACKET_BYTES;
    return bytes.subarray(from, sent);
  };
}

/** A channel that sends `bytes` as the deck's clock moves. What falls due while `isOn` is false is lost. */
export function broadcast(deck: Deck, name: string, bytes: Buffer, options: WindowRequest = {}) {
  const feed = deck.channels.publish(name, options);
  const due = pacer(bytes);
  const since = deck.cache.now();
  const source = { feed, channel: deck.channels.get(name), isOn: true, seconds: () => deck.cache.now() - since };
  deck.onStep.push(() => {
    const part = due(source.seconds());
    if (source.isOn) feed.write(part);
  });
  return source;
}
