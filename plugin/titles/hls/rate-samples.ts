// Measures a playlist's rate. A media playlist states none, and a master playlist's leaves out what remuxing adds:
// packet headers, tables, and every audio rendition but one.
import type { Version } from "../../cache/cache.ts";
import { Findings } from "../findings.ts";
import type { SegmentList } from "../segmented/segment-list.ts";
import type { RateSample } from "../segmented/segmented-title.ts";
import type { Wait } from "../source.ts";

const PLACES = [0.25, 0.5, 0.75];
const TIMEOUT_MS = 3000;

const found = new Findings<RateSample[]>();

/**
 * The sizes of a few segments, as they are sent. `openList` gives a new way through the variant each time. A segment that
 * fails or is slow gives no samples, and play deals with it in its turn.
 */
export function sampleRates(
  root: Version,
  variant: string,
  openList: () => SegmentList,
  wait: Wait,
): Promise<RateSample[]> {
  const sample = async (): Promise<RateSample[]> => {
    const signal = AbortSignal.any([wait.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    const list = openList();
    const indexes = new Set(PLACES.map((place) => list.indexAt(place * list.duration)));
    const extents = await Promise.all(Array.from(indexes, (index) => openList().extent(index, { ...wait, signal })));
    return extents.flatMap((extent) => (extent ? { from: extent.from, to: extent.to, duration: extent.duration } : []));
  };
  return found.of(root, [variant], sample).catch(() => []);
}
