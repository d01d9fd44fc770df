// A title needs a length. An answer without one is read to its end to learn it, and a live stream has no end.
import { type Origin, OriginError, type Sink } from "../../../adapters/origins/exchange.ts";
import { type Clock, monotonic, type Seconds } from "../../../adapters/time.ts";
import { Analyser } from "../../analysis/analyser.ts";

/** A live server starts with a burst from its buffer, so the pace is judged between these two times. */
const SETTLED: Seconds = 1;
const JUDGED: Seconds = 5;
/** A file comes at least this many times faster than it plays. */
const FILE_PACE = 1.5;

function watching(sink: Sink, key: string, now: Clock): Sink {
  const startedAt = now();
  let analyser: Analyser | undefined;
  let since: { at: Seconds; played: Seconds } | undefined;
  return {
    head(head) {
      if (head.status === 200 && head.length === undefined) analyser = new Analyser();
      sink.head(head);
    },
    space: () => sink.space(),
    write(bytes) {
      analyser?.push(bytes);
      const at = now() - startedAt;
      if (analyser && at >= SETTLED) since ??= { at, played: analyser.time.least };
      if (analyser && since && at >= JUDGED && at > since.at) {
        if (analyser.time.least - since.played < FILE_PACE * (at - since.at)) {
          const advice = 'Give a file or an HLS playlist; "slicecast analyze" can check this URL as it is';
          throw new OriginError(
            "refusal",
            key,
            `it has no length and comes no faster than it plays, so it is a live stream. ${advice}`,
          );
        }
        console.error("The origin states no length, so the title is read to its end before it is sent.");
        analyser = undefined;
      }
      return sink.write(bytes);
    },
  };
}

/** The origin, but that it refuses an endless stream within seconds. */
export const refusingEndless = (origin: Origin, now = monotonic): Origin => ({
  mirrors: origin.mirrors,
  get: (request, sink, signal) => origin.get(request, watching(sink, request.key, now), signal),
  resolve: (...where) => origin.resolve(...where),
  close: () => origin.close(),
});
