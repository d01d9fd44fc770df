// What happened in one session, in order: the viewer's buttons, stalls, troubles and the source's faults.
import { z } from "zod";
import type { Seconds } from "../../../adapters/time.ts";
import { type SessionEvent, type SessionInfo, STAGES, type Stage } from "../session/request.ts";
import { describeFaults, FAULT_KINDS, type FaultCounts, noFaults, type SourceFaults } from "../splice/source-faults.ts";

export const MOST_ENTRIES = 100;
/** A fault of the source is the session's trouble for this long, and those that follow meanwhile join its entry. */
const DAMAGE_LASTS: Seconds = 8;

const entrySchema = z.object({
  at: z.iso.datetime(),
  type: z.enum([
    "started",
    "item",
    "skipped",
    "seek",
    "pause",
    "resume",
    "scale",
    "audio",
    "rewound",
    "stalled",
    "resumed",
    "trouble",
    "recovered",
    "source-fault",
    "ended",
  ]),
  position: z.number().describe("Where the viewer was, in seconds into the title"),
  to: z.number().optional().describe("Where a seek landed, where the last of some faults was, or the new scale"),
  stage: z.enum(STAGES).optional().describe("Where the fault lay"),
  detail: z.string().optional(),
});

export const timelineSchema = z.object({
  entries: z.array(entrySchema),
  omitted: z.int().describe(`Entries that were left out, to keep to ${MOST_ENTRIES}`),
  troubles: z.array(z.enum(STAGES)).describe("Every stage that has harmed the session"),
});

type Entry = z.output<typeof entrySchema>;
export type TimelineInfo = z.output<typeof timelineSchema>;

/** The stage that an error blames. Any other is the caller's own mistake. */
const STAGE_OF_CODE: Readonly<Record<string, Stage>> = {
  "origin-failed": "origin",
  "title-not-found": "origin",
  "title-changed": "origin",
  "not-transport-stream": "source",
  "no-clock": "source",
  "no-keyframe": "source",
  "invalid-playlist": "source",
  "unsupported-playlist": "source",
  "rate-too-low": "network",
  "no-capacity": "edge",
  internal: "edge",
};

export const failureOf = ({ code, detail }: NonNullable<SessionInfo["error"]>) => ({
  stage: STAGE_OF_CODE[code],
  detail,
});

/** A trouble whose words count the seconds is still the same one. */
const withoutFigures = (trouble: SessionInfo["trouble"]) => trouble?.detail.replace(/\d+/g, "");

export class SessionTimeline {
  readonly #entries: Entry[] = [];
  readonly #troubles: Stage[] = [];
  #omitted = 0;
  #trouble: SessionInfo["trouble"];
  #faults: SourceFaults | undefined;
  #damage: { readonly entry: Entry; readonly counts: FaultCounts; seenAt: Seconds } | undefined;

  add(type: Entry["type"], position: Seconds, more?: Pick<Entry, "to" | "stage" | "detail">): Entry {
    const entries = this.#entries;
    if (entries.length >= MOST_ENTRIES) {
      // The start always stays, and faults outlast buttons for as long as those have half of the room.
      const buttons = entries.slice(1).filter(({ stage }) => !stage);
      entries.splice(buttons.length >= MOST_ENTRIES / 2 ? entries.indexOf(buttons[0] as Entry) : this.#oldestFault, 1);
      this.#omitted++;
    }
    if (more?.stage && !this.#troubles.includes(more.stage)) this.#troubles.push(more.stage);
    const entry = { at: new Date().toISOString(), type, position, ...more };
    entries.push(entry);
    return entry;
  }

  noteEvent({ type, session: { position, title, trouble, error, endReason, skippedItems } }: SessionEvent): void {
    if (type === "started" || type === "item") this.add(type, position, { detail: title });
    else if (type === "ended") this.add(type, position, error ? failureOf(error) : { detail: endReason });
    else if (type === "skipped") {
      const last = skippedItems?.at(-1);
      if (last) this.add(type, position, failureOf({ ...last.error, detail: `${last.title}: ${last.error.detail}` }));
    } else if (type === "stalled") {
      this.#trouble = trouble;
      this.add(type, position, { stage: trouble?.at, detail: trouble?.detail });
    } else if (type !== "progress") {
      if (type === "resumed" && !trouble) this.#trouble = undefined;
      this.add(type, position);
    }
  }

  /** Makes an entry if the trouble is another than it was. */
  noteTrouble(trouble: SessionInfo["trouble"], position: () => Seconds): void {
    if (withoutFigures(trouble) === withoutFigures(this.#trouble)) return;
    this.#trouble = trouble;
    if (trouble) this.add("trouble", position(), { stage: trouble.at, detail: trouble.detail });
    else this.add("recovered", position());
  }

  /** Takes the session's totals, and adds what is new in them to `totals`. */
  noteFaults(faults: SourceFaults | undefined, totals: FaultCounts, now: Seconds): void {
    const before = this.#faults;
    if (!faults || faults === before) return;
    this.#faults = faults;
    const places = faults.latest.filter((place) => !before?.latest.includes(place));
    if (!this.#damage || now - this.#damage.seenAt > DAMAGE_LASTS || this.#damage.entry !== this.#entries.at(-1)) {
      const position = places[0]?.position ?? 0;
      this.#damage = {
        entry: this.add("source-fault", position, { stage: "source" }),
        counts: noFaults(),
        seenAt: now,
      };
    }
    const damage = this.#damage;
    for (const kind of FAULT_KINDS) {
      const added = faults[kind] - (before?.[kind] ?? 0);
      damage.counts[kind] += added;
      totals[kind] += added;
    }
    damage.seenAt = now;
    damage.entry.to = places.at(-1)?.position;
    damage.entry.detail = describeFaults(damage.counts);
  }

  /** The session's trouble, if it has just played a fault of its source. */
  recentDamage(now: Seconds): SessionInfo["trouble"] {
    if (!this.#damage || now - this.#damage.seenAt > DAMAGE_LASTS) return undefined;
    const { detail, position, to = position } = this.#damage.entry;
    return { at: "source", detail: `The title itself is damaged: ${detail}, the last at ${to.toFixed(1)} s.` };
  }

  toJSON(): TimelineInfo {
    return { entries: this.#entries, omitted: this.#omitted, troubles: this.#troubles };
  }

  get #oldestFault(): number {
    return this.#entries.findIndex(({ stage }) => stage);
  }
}
