import { create, type Fact, facts, find, setText, type Tone } from "../dom.ts";
import { bitrate, count, delay, NOTHING, percent, plural, size } from "../format.ts";
import type { Stage } from "../shapes.ts";
import type { Figures } from "./figures.ts";

export const STAGE_NAMES: Record<Stage, string> = { source: "Source", origin: "Origin", edge: "Edge", network: "LAN" };

/** Admission refuses streams from this share of the pacers on. */
const PACER_FULL = 0.85;
const LOOP_FULL = 0.9;
const SLOW_FILL_SECONDS = 0.5;

type Finding = readonly [Tone, string];

interface Verdict {
  /** What is wrong, the worst first. */
  findings: (Finding | false)[];
  otherwise: string;
  facts: Fact[];
}

const optional = (value: number | undefined, format: (value: number) => string) =>
  value === undefined ? NOTHING : format(value);

function troubleAt(stage: Stage, { troubled }: Figures): Finding | undefined {
  const [first, ...others] = troubled.filter(({ at }) => at === stage);
  return first && ["bad", `${first.of}${others.length > 0 ? ` and ${others.length} more` : ""}: ${first.detail}`];
}

const VERDICTS: Record<Stage, (figures: Figures) => Verdict> = {
  source: (now) => ({
    findings: [now.sourceFaults > 0 && ["bad", `${plural(now.sourceFaults, "fault")} of the source played just now`]],
    otherwise: "No damage is being played",
    facts: [
      ["Continuity", count(now.sourceFaultsInAll.continuityErrors)],
      ["Transport", count(now.sourceFaultsInAll.transportErrors)],
      ["Sync lost", count(now.sourceFaultsInAll.syncLosses)],
    ],
  }),
  origin: (now) => ({
    findings: [
      now.originDown && ["bad", now.originFault ?? "It does not answer"],
      now.originErrors > 0 && ["warn", `${plural(now.originErrors, "request")} failed just now`],
      (now.fillSeconds ?? 0) > SLOW_FILL_SECONDS && ["warn", "Fills are slow"],
    ],
    otherwise:
      now.advisedReadAhead > 0
        ? `After a delay earlier, streams read ${Math.ceil(now.advisedReadAhead)} s ahead`
        : "No fill is failing or late",
    facts: [
      ["Pulling", optional(now.originBitrate, bitrate)],
      ["Fill latency", optional(now.fillSeconds, delay)],
      ["Waiting", count(now.fillsWaiting)],
    ],
  }),
  edge: (now) => ({
    findings: [
      now.slips > 0 && ["bad", `${plural(now.slips, "stream")} slipped just now`],
      now.pacerLoad >= PACER_FULL && ["warn", "The pacers are full"],
      now.loopLoad >= LOOP_FULL && ["warn", "The event loop is full"],
      now.refusals > 0 && ["warn", `${plural(now.refusals, "session")} refused just now`],
    ],
    otherwise: "No stream has slipped",
    facts: [
      ["Pacers", percent(now.pacerLoad)],
      ["Event loop", percent(now.loopLoad)],
      [`RAM, of ${size(now.memoryBytes)}`, size(now.usedBytes)],
    ],
  }),
  network: (now) => ({
    findings: [now.dropped > 0 && ["bad", `${plural(now.dropped, "datagram")} could not be sent just now`]],
    otherwise: "No datagram is being dropped here",
    facts: [
      ["Sending", optional(now.streamBitrate, bitrate)],
      ["Booked", bitrate(now.bookedBitrate)],
      ["Dropped", count(now.droppedInAll)],
    ],
  }),
};

function card(stage: Stage, choose: (stage: Stage) => void): (figures?: Figures) => void {
  const [pill, reason, figuresList] = [create("button", "pill"), create("p", "hint"), create("dl")];
  const heading = create("div", "bar", create("h2", "", STAGE_NAMES[stage]), pill);
  const element = create("article", "card stage", heading, reason, figuresList);
  const showFacts = facts(figuresList);
  element.id = stage;
  pill.onclick = () => choose(stage);
  find("#path").append(element);
  pill.title = "List the sessions that it is harming";
  return (figures) => {
    if (!figures) {
      element.dataset.tone = "idle";
      setText(pill, "Unknown");
      setText(reason, "The edge does not answer");
      return;
    }
    const verdict = VERDICTS[stage](figures);
    const harmed = figures.troubles[stage];
    const finding = troubleAt(stage, figures) ?? verdict.findings.find((one) => one !== false);
    const tone = harmed > 0 ? "bad" : (finding?.[0] ?? "good");
    const label = tone === "good" ? "Healthy" : tone === "warn" ? "Strained" : "At fault";
    element.dataset.tone = tone;
    setText(pill, harmed > 0 ? `${label} · ${plural(harmed, "session")}` : label);
    setText(reason, finding?.[1] ?? (harmed > 0 ? "The sessions below give the cause" : verdict.otherwise));
    showFacts(verdict.facts);
  };
}

/** A card for each stage on a stream's way, which says whether the fault lies there. Without figures, none can say. */
export function stages(choose: (stage: Stage) => void): (figures?: Figures) => void {
  const cards = (Object.keys(STAGE_NAMES) as Stage[]).map((stage) => card(stage, choose));
  return (figures) => {
    for (const show of cards) show(figures);
  };
}
