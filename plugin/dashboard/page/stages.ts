import { create, type Fact, facts, find, setText, type Tone } from "./dom.ts";
import type { Figures } from "./figures.ts";
import { bitrate, count, delay, NOTHING, percent, plural, size } from "./format.ts";
import type { Stage } from "./shapes.ts";

export const STAGE_NAMES: Record<Stage, string> = { source: "Source", origin: "Origin", edge: "Edge", network: "LAN" };

/** Admission refuses streams from this share of the pacers on. */
const PACER_FULL = 0.85;
const LOOP_FULL = 0.9;

type Finding = readonly [Tone, string];

interface Verdict {
  /** What is wrong, the worst first. */
  findings: (Finding | false)[];
  otherwise: string;
  facts: Fact[];
}

const optional = (value: number | undefined, format: (value: number) => string) =>
  value === undefined ? NOTHING : format(value);

const VERDICTS: Record<Exclude<Stage, "source">, (figures: Figures) => Verdict> = {
  origin: (now) => ({
    findings: [
      now.originDown && ["bad", "It does not answer"],
      now.originErrors > 0 && ["warn", `${plural(now.originErrors, "request")} failed just now`],
      now.advisedReadAhead > 0 && [
        "warn",
        `It is slow enough to need ${Math.ceil(now.advisedReadAhead)} s of read-ahead`,
      ],
    ],
    otherwise: "No fill is failing or late",
    facts: [
      ["Pulling", optional(now.originBitrate, bitrate)],
      ["Fill latency", optional(now.fillSeconds, delay)],
      ["Fills waiting", count(now.fillsWaiting)],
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
      ["Dropped in all", count(now.droppedInAll)],
    ],
  }),
};

function card(stage: Exclude<Stage, "source">, choose: (stage: Stage) => void): (figures: Figures) => void {
  const [pill, reason, figuresList] = [create("button", "pill"), create("p", "hint"), create("dl")];
  const heading = create("div", "bar", create("h2", "", STAGE_NAMES[stage]), pill);
  const element = create("article", "card stage", heading, reason, figuresList);
  const showFacts = facts(figuresList);
  element.id = stage;
  pill.onclick = () => choose(stage);
  find("#path").append(element);
  return (figures) => {
    const verdict = VERDICTS[stage](figures);
    const harmed = figures.troubles[stage];
    const finding = verdict.findings.find((one) => one !== false);
    const tone = harmed > 0 ? "bad" : (finding?.[0] ?? "good");
    const label = tone === "good" ? "Healthy" : tone === "warn" ? "Strained" : "At fault";
    element.dataset.tone = tone;
    setText(pill, harmed > 0 ? `${label} · ${plural(harmed, "session")}` : label);
    setText(reason, finding?.[1] ?? (harmed > 0 ? "The sessions below give the cause" : verdict.otherwise));
    showFacts(verdict.facts);
  };
}

/** A card for each stage on a stream's way, which says whether the fault lies there. */
export function stages(choose: (stage: Stage) => void): (figures: Figures) => void {
  const cards = (["origin", "edge", "network"] as const).map((stage) => card(stage, choose));
  return (figures) => {
    for (const show of cards) show(figures);
  };
}
