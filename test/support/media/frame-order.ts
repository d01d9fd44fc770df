import { PACKET_BYTES, pidOf, startsUnit } from "../../../adapters/mpegts/packet.ts";

const [OPEN, SPACE, CLOSE, AUDIO] = Buffer.from("< >A");

function hexAt(bytes: Uint8Array, from: number) {
  let number = 0;
  for (let at = from; at < from + 8; at++) number = number * 16 + (bytes[at] & 15) + (bytes[at] >> 6) * 9;
  return number;
}

/** One number for a tag such as `<A 00000001 0000002f>`. `tagOf` is too slow for thousands of streams at once. */
function frameAt(bytes: Uint8Array, packet: number) {
  for (let at = packet; at + 20 < packet + PACKET_BYTES; at++) {
    if (bytes[at] !== OPEN || bytes[at + 2] !== SPACE || bytes[at + 20] !== CLOSE) continue;
    return hexAt(bytes, at + 3) * 10_000_000 + (bytes[at + 1] === AUDIO ? 1_000_000 : 0) + hexAt(bytes, at + 12);
  }
  return undefined;
}

/** Follows one stream, piece by piece. `visit` gets the number of each frame, and of the one before it on its PID. */
function follower() {
  const last = new Map<number, number>();
  return (bytes: Uint8Array, visit: (frame: number, earlier: number) => void) => {
    for (let at = 0; at < bytes.length; at += PACKET_BYTES) {
      const frame = startsUnit(bytes, at) ? frameAt(bytes, at) : undefined;
      if (frame === undefined) continue;
      const earlier = last.get(pidOf(bytes, at));
      if (earlier !== undefined) visit(frame, earlier);
      last.set(pidOf(bytes, at), frame);
    }
  };
}

/**
 * For streams that are made of these synthetic titles. Each call of the result follows one stream, and tells where a
 * frame is lost or repeated. A title's first frame may follow anything.
 */
export function frameOrderOf(titles: Uint8Array[]) {
  const before = new Map<number, number>();
  for (const title of titles) follower()(title, (frame, earlier) => before.set(frame, earlier));
  if (before.size === 0) throw new Error("The titles have no tagged frames.");
  return () => {
    const follow = follower();
    return (bytes: Uint8Array) => {
      const breaks: string[] = [];
      follow(bytes, (frame, earlier) => {
        if ((before.get(frame) ?? earlier) !== earlier) breaks.push(`${frame} after ${earlier}`);
      });
      return breaks;
    };
  };
}
