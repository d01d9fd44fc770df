import { SECOND, type Ticks } from "../../../adapters/mpegts/clock.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { StreamStatus } from "../../../addon/addon.ts";

/** What a viewer is billed for. It goes by the packets that have left, since the wall clock also runs while none do. */
export class PlayedTime {
  #ticks: Ticks = 0;
  #countedUntil: Ticks = 0;
  #sentDatagrams = 0;
  #droppedDatagrams = 0;

  get seconds(): Seconds {
    return this.#ticks / SECOND;
  }

  /** Play last began at the stream's time `from`, which is unset in a pause or an underrun. Stuffing follows `to`. */
  count({ time, sentDatagrams, droppedDatagrams }: StreamStatus, from: Ticks | undefined, to: Ticks): void {
    const [sent, dropped] = [sentDatagrams - this.#sentDatagrams, droppedDatagrams - this.#droppedDatagrams];
    if (sent + dropped === 0) return;
    const elapsed = Math.min(time, to) - Math.max(this.#countedUntil, from ?? time);
    if (elapsed > 0) this.#ticks += (elapsed * sent) / (sent + dropped);
    this.#countedUntil = time;
    this.#sentDatagrams = sentDatagrams;
    this.#droppedDatagrams = droppedDatagrams;
  }
}
