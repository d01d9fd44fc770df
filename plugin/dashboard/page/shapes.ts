// What the page reads of the control API's answers. Times are in seconds.

export type Stage = "source" | "origin" | "edge" | "network";

export type FaultCounts = Record<"continuityErrors" | "transportErrors" | "syncLosses", number>;

export interface Session {
  id: string;
  kind?: "http";
  user?: string;
  multiplex?: string;
  service?: { number: number };
  sourceFaults?: FaultCounts;
  endedAt?: string;
  time?: string;
  notes?: readonly string[];
  playedSeconds: number;
  title: string;
  destination: string;
  state: "starting" | "playing" | "paused" | "stalled" | "ended" | "failed";
  position: number;
  duration: number;
  scale: number;
  bitrate: number;
  sentBytes: number;
  underruns: number;
  lostSegments: number;
  isFallback?: boolean;
  skippedItems?: readonly { title: string }[];
  startedAt: string;
  bufferedSeconds: number;
  trouble?: { at: Stage; detail: string };
  endReason?: string;
  error?: { detail: string };
}

export interface TimelineEntry {
  at: string;
  type: string;
  position: number;
  to?: number;
  stage?: Stage;
  detail?: string;
}

export interface Timeline {
  entries: readonly TimelineEntry[];
  omitted: number;
  troubles: readonly Stage[];
}

export interface PastSession extends Session {
  timeline: Timeline;
}

export interface Multiplex {
  name: string;
  destination: string;
  bitrate: number;
  bookedBitrate: number;
  programs: number;
  trouble?: { at: string; detail: string };
}

export interface Channel {
  name: string;
  source: string | readonly string[];
  activeSource: string;
  window: number;
  heldSeconds: number;
  bitrate: number;
  lostDatagrams: number;
  failovers: number;
  sourceFaults: FaultCounts;
  trouble?: { at: Stage; detail: string };
}

export interface Stats {
  name: string;
  draining: boolean;
  uptimeSeconds: number;
  troubles: Record<Stage, number>;
  channels: readonly Channel[];
  multiplexes: readonly Multiplex[];
  history: { sessions: number; seconds: number };
  playout: Record<"bookedBitrate" | "refusals" | "sentBytes" | "droppedDatagrams" | "slips", number> & {
    sessions: Record<Session["state"], number>;
    sourceFaults: FaultCounts;
    lateness: { bounds: readonly number[]; counts: readonly number[] };
    pacers: readonly { cpuSeconds: number }[];
  };
  cache: Record<"memoryBytes" | "usedBytes" | "hitBytes" | "missBytes" | "originBytes" | "originErrors", number> &
    Record<"fills" | "fillSeconds" | "fillsWaiting" | "advisedReadAhead" | "originRefusals", number> & {
      originDown: boolean;
      originFault?: string;
    };
  http: { sentBytes: number };
  eventLoop: { activeSeconds: number };
}

export interface Slice {
  object: string;
  index: number;
  start: number;
  end: number;
  cached: readonly (readonly [start: number, end: number])[];
  bytes: number;
  heat: number;
  protected: boolean;
  pinned: boolean;
}

export interface Title {
  title: string;
  bytes: number;
  duration: number;
  isTimed: boolean;
  playheads: readonly number[];
  slices: readonly Slice[];
}

export interface CacheMap {
  titleCount: number;
  titles: readonly Title[];
}
