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

  /** `playingSince` is the stream's time at which play last began; it is unset in a pause or an underrun. */
  count({ time, sentDatagrams, droppedDatagrams }: StreamStatus, playingSince: Ticks | undefined): void {
    const [sent, dropped] = [sentDatagrams - this.#sentDatagrams, droppedDatagrams - this.#droppedDatagrams];
    if (sent + dropped === 0) return;
    const elapsed = time - Math.max(this.#countedUntil, playingSince ?? time);
    if (elapsed > 0) this.#ticks += (elapsed * sent) / (sent + dropped);
    this.#countedUntil = time;
    this.#sentDatagrams = sentDatagrams;
    this.#droppedDatagrams = droppedDatagrams;
  }
}
