// What the page reads of the control API's answers. Times are in seconds.

export type Stage = "source" | "origin" | "edge" | "network";

export interface Session {
  id: string;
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
  startedAt: string;
  bufferedSeconds: number;
  trouble?: { at: Stage; detail: string };
  endReason?: string;
  error?: { detail: string };
}

export interface Stats {
  name: string;
  draining: boolean;
  uptimeSeconds: number;
  troubles: Record<Stage, number>;
  playout: Record<"bookedBitrate" | "refusals" | "sentBytes" | "droppedDatagrams" | "slips", number> & {
    sessions: Record<Session["state"], number>;
    lateness: { bounds: readonly number[]; counts: readonly number[] };
    pacers: readonly { cpuSeconds: number }[];
  };
  cache: Record<"memoryBytes" | "usedBytes" | "hitBytes" | "missBytes" | "originBytes" | "originErrors", number> &
    Record<"fills" | "fillSeconds" | "fillsWaiting" | "advisedReadAhead", number> & { originDown: boolean };
  http: { sentBytes: number };
  eventLoop: { activeSeconds: number };
}

export interface Slice {
  start: number;
  end: number;
  bytes: number;
  heat: number;
  protected: boolean;
  pinned: boolean;
}

export interface Title {
  title: string;
  bytes: number;
  duration: number;
  playheads: readonly number[];
  slices: readonly Slice[];
}

export interface CacheMap {
  titleCount: number;
  titles: readonly Title[];
}
