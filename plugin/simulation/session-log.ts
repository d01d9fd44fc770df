import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { z } from "zod";
import type { Seconds } from "../../adapters/time.ts";
import { append, MAX_BITRATE, type Viewing } from "./viewing.ts";

/** A session this close to where steady play would have put it has neither paused nor jumped. */
const TOLERANCE: Seconds = 2;

const seconds = z.number().min(0).max(1e9);
const eventSchema = z.object({
  type: z.string(),
  at: z.iso.datetime({ offset: true }).transform(Date.parse),
  session: z.object({
    id: z.string(),
    title: z.string(),
    position: seconds,
    duration: seconds,
    bitrate: z.number().min(1).max(MAX_BITRATE),
    playedSeconds: seconds,
  }),
});
type Event = z.infer<typeof eventSchema>;

/** A stretch of play that is still open: where it began, and the latest event of its session. */
interface Stretch {
  startMs: number;
  position: Seconds;
  played: Seconds;
  latest: Event;
}

/**
 * The viewings in the session events that `serve` logs; other lines are skipped.
 * Pauses and seeks are not logged, so one that shows between two events is put halfway through the play between them.
 */
export async function readSessionLog(input: Readable): Promise<Viewing[]> {
  const trace: Viewing[] = [];
  const open = new Map<string, Stretch>();

  const close = ({ startMs, position, played, latest: { session } }: Stretch): void =>
    append(trace, {
      startMs: Math.round(startMs),
      watchMs: Math.round(played * 1000),
      title: session.title,
      titleBytes: Math.round((Math.max(session.duration, position + played) * session.bitrate) / 8),
      bitrate: session.bitrate,
      offset: Math.round((position * session.bitrate) / 8),
    });

  const advance = (stretch: Stretch, event: Event): Stretch => {
    const [before, after] = [stretch.latest.session, event.session];
    const played = Math.max(0, after.playedSeconds - before.playedSeconds);
    const elapsed = (event.at - stretch.latest.at) / 1000;
    const nextItem = event.type === "item" || after.title !== before.title;
    const drift = Math.max(Math.abs(elapsed - played), Math.abs(after.position - before.position - played));
    if (!nextItem && drift < TOLERANCE) return { ...stretch, played: stretch.played + played, latest: event };
    const since = nextItem ? 0 : Math.min(played / 2, after.position);
    const left = Math.max(0, before.duration - before.position);
    close({ ...stretch, played: stretch.played + Math.min(played - since, left) });
    return stretchUpTo(event, since);
  };

  for await (const line of createInterface({ input, crlfDelay: Infinity })) {
    const event = eventIn(line);
    if (!event) continue;
    const { id } = event.session;
    const known = open.get(id);
    if (known && event.type === "started") close(known);
    const stretch = known && event.type !== "started" ? advance(known, event) : stretchUpTo(event, 0);
    if (event.type === "ended") {
      close(stretch);
      open.delete(id);
    } else open.set(id, stretch);
  }
  for (const stretch of open.values()) close(stretch);
  return trace;
}

function stretchUpTo(event: Event, played: Seconds): Stretch {
  return { startMs: event.at - played * 1000, position: event.session.position - played, played, latest: event };
}

/** A journal's prefix before the JSON does no harm, nor does a line that a crash cut short. */
function eventIn(line: string): Event | undefined {
  if (!line.includes('"session"')) return undefined;
  try {
    return eventSchema.safeParse(JSON.parse(line.slice(line.indexOf("{")))).data;
  } catch {
    return undefined;
  }
}
