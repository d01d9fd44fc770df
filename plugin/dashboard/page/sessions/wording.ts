// How a session's state and troubles are put into words, in the tables and in the dialog alike.
import type { Tone } from "../dom.ts";
import { plural, speed, timecode } from "../format.ts";
import { faultsIn } from "../overview/figures.ts";
import { STAGE_NAMES } from "../overview/stages.ts";
import type { Channel, Session } from "../shapes.ts";

type Words = [text: string, tone: Tone];

export type ChannelOf = (session: Session) => Channel | undefined;

const STATE_TONES: Record<Session["state"], Tone> = {
  starting: "idle",
  playing: "good",
  paused: "idle",
  stalled: "bad",
  ended: "idle",
  failed: "bad",
};

export const isOver = ({ state }: Session): boolean => state === "ended" || state === "failed";

export function stateOf({ state, scale, endReason }: Session): Words {
  const isWinding = (state === "playing" || state === "starting") && scale !== 1 && scale !== 0;
  if (isWinding) return [`${scale < 0 ? "rewind" : "forward"} ${speed(Math.abs(scale))}`, "good"];
  return [endReason ?? state, STATE_TONES[state]];
}

/** What is wrong with a session, or was. */
export function causeOf(session: Session): Words {
  const { error, trouble, underruns, sourceFaults, lostSegments, skippedItems, isFallback } = session;
  if (error) return [error.detail, "bad"];
  if (trouble) return [`${STAGE_NAMES[trouble.at]}: ${trouble.detail}`, "bad"];
  const earlier = [
    underruns > 0 && plural(underruns, "stall"),
    sourceFaults && `${plural(faultsIn(sourceFaults), "fault")} of the source`,
    lostSegments > 0 && plural(lostSegments, "lost segment"),
  ].filter(Boolean);
  const skipped = skippedItems?.at(-1);
  const sentences = [
    isFallback && !isOver(session) && "Playing the fallback",
    skipped && `Skipped ${skipped.title}`,
    earlier.length > 0 && `Had ${earlier.join(", ")}`,
  ];
  return [sentences.filter(Boolean).join(" · "), "warn"];
}

/** Where a viewer can go. */
export interface Range {
  readonly from: number;
  readonly to: number;
  /** A position in words. In a channel, that is how far behind live it is. */
  name(position: number): string;
}

export function rangeOf({ duration: to }: Session, channel: Channel | undefined): Range {
  if (!channel) return { from: 0, to, name: (position) => `${timecode(position)} / ${timecode(Math.round(to))}` };
  const name = (position: number) => `live − ${timecode(Math.max(0, to - position))}`;
  return { from: Math.max(0, to - channel.heldSeconds), to, name };
}

export function destinationOf({ kind, destination, multiplex, service }: Session): string {
  if (kind === "http") return `HTTP to ${destination}`;
  return multiplex ? `${multiplex}, programme ${service?.number}` : destination;
}
