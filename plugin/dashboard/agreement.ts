// The page is compiled apart from the edge. These fail to compile if an answer stops giving what the page reads.
import type { CacheReport } from "../cache/cache.ts";
import type { TimelineInfo } from "../playout/history/timeline.ts";
import type { SessionInfo } from "../playout/session/request.ts";
import type { EdgeStats } from "../stats.ts";
import type { CacheMap, Session, Stats, Timeline } from "./page/shapes.ts";

type Gives<Answer extends Read, Read> = Answer;

export type Agreement = [
  Gives<EdgeStats, Stats>,
  Gives<SessionInfo, Session>,
  Gives<TimelineInfo, Timeline>,
  Gives<CacheReport, CacheMap>,
];
