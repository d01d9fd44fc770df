import { framesIn } from "./synthetic.ts";

const nameOf = ({ seed, kind, frame }) => `${seed} ${kind === "A" ? "audio" : "video"} ${frame}`;

/** Follows one stream, piece by piece. It gives each frame with the one before it on its PID. */
function pairing() {
  const last = new Map();
  return (bytes: Uint8Array) =>
    framesIn(bytes).map((frame) => {
      const pair: [string, string] = [nameOf(frame), last.get(frame.pid)];
      last.set(frame.pid, pair[0]);
      return pair;
    });
}

/**
 * For streams that are made of these synthetic titles. Each call of the result follows one stream, and tells where a
 * frame is lost or repeated. A title's first frame may follow anything.
 */
export function frameOrderOf(titles: Uint8Array[]) {
  const before = new Map(titles.flatMap((title) => pairing()(title)));
  return () => {
    const pairsIn = pairing();
    return (bytes: Uint8Array) =>
      pairsIn(bytes)
        .filter(([name, earlier]) => earlier && before.get(name) && before.get(name) !== earlier)
        .map(([name, earlier]) => `${name} after ${earlier}`);
  };
}
