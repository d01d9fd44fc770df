import { Heap } from "../../plugin/cache/heap.ts";
import { playBack } from "../../plugin/simulation/playback.ts";
import { countedPeriod } from "../../plugin/simulation/simulate.ts";
import type { Viewing } from "../../plugin/simulation/viewing.ts";

const ignore = () => {};

/** Origin bytes under Belady's rule, which knows the future and evicts the slice whose next pin is furthest off. */
export function beladyOriginBytes(trace: Viewing[], memory: number, sliceSize: number): number {
  const nextPin: number[] = [];
  const lastPin = new Map<number, number>();
  playBack(trace, sliceSize, {
    join: ignore,
    release: ignore,
    leave: ignore,
    pin({ firstId, pinned }) {
      const before = lastPin.get(firstId + pinned);
      if (before !== undefined) nextPin[before] = nextPin.length;
      lastPin.set(firstId + pinned, nextPin.push(Number.POSITIVE_INFINITY) - 1);
    },
  });

  type Slice = { id: number; pins: number; next: number; heapIndex: number };
  const { fromMs } = countedPeriod(trace);
  const slots = Math.floor(memory / sliceSize);
  const cached = new Map<number, Slice>();
  const unpinned = new Heap<Slice>();
  let pins = 0;
  let originBytes = 0;
  playBack(trace, sliceSize, {
    join: ignore,
    leave: ignore,
    pin({ firstId, pinned }, _, ms, bytes) {
      let slice = cached.get(firstId + pinned);
      if (!slice) {
        for (let victim = unpinned.top; victim && cached.size >= slots; victim = unpinned.top) {
          unpinned.delete(victim);
          cached.delete(victim.id);
        }
        slice = { id: firstId + pinned, pins: 0, next: 0, heapIndex: -1 };
        cached.set(slice.id, slice);
        if (ms >= fromMs) originBytes += bytes;
      } else if (slice.pins === 0) unpinned.delete(slice);
      slice.pins++;
      slice.next = nextPin[pins++] as number;
    },
    release({ firstId, released }) {
      const slice = cached.get(firstId + released) as Slice;
      if (--slice.pins === 0) unpinned.set(slice, -slice.next);
    },
  });
  return originBytes;
}
