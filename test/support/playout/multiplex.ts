import { SECOND, stepBetween } from "../../../adapters/mpegts/clock.ts";
import { pcrsIn, pesIn } from "../media/soundness.ts";
import type { Deck } from "./deck.ts";

/** A multiplex named "test" on a deck's clock. Its datagrams are kept, or given to `write`. */
export async function startMultiplex(deck: Deck, settings, write?: (datagrams: Buffer[]) => void) {
  const datagrams: Buffer[] = [];
  const options = { destination: "udp://127.0.0.1:10", ...settings };
  const { playout } = deck;
  await playout.multiplexes.put("test", options, { sink: { write: write ?? ((due) => void datagrams.push(...due)) } });
  return {
    options,
    bytes: () => Buffer.concat(datagrams),
    info: () => playout.multiplexes.get("test").toJSON(),
    play: (request, delivery = {}) => playout.play({ multiplex: "test", ...request }, { delivery }),
  };
}

/** How far a PID's worst PCR is from its place in a stream of a constant rate, in seconds. */
export function pcrErrorOf(bytes: Uint8Array, pid: number, bitrate: number) {
  const pcrs = pcrsIn(bytes, pid);
  if (pcrs.length < 2) throw new Error(`PID ${pid} has no PCRs.`);
  const [first] = pcrs;
  const errors = pcrs.map(({ at, pcr }) => stepBetween(first.pcr, pcr) / SECOND - ((at - first.at) * 8) / bitrate);
  return errors.reduce((worst, error) => Math.max(worst, Math.abs(error)), 0);
}

/** How many of a programme's frames end after their decode time. */
export function lateFramesOf(bytes: Uint8Array, { pcrPid, tracks }) {
  const frames = pesIn(bytes, pcrPid).filter(({ pid }) => tracks.some((track) => track.pid === pid));
  if (frames.length === 0) throw new Error(`The programme on PID ${pcrPid} has no frames.`);
  return frames.filter(({ lateBy }) => lateBy > 0).length;
}
