import type { Seconds } from "../../../adapters/time.ts";
import type { Cache } from "../../cache/cache.ts";
import type { Title } from "../../titles/title.ts";
import type { Playhead } from "../splice/splicer.ts";

/** Tells the cache where one viewer is, in the cache's own measure. */
export class ViewerReport {
  readonly #audience: Cache["audience"];
  #title: Title | undefined;
  #viewer: ReturnType<Cache["audience"]["join"]> | undefined;

  constructor(audience: Cache["audience"]) {
    this.#audience = audience;
  }

  move(title: Title, { position, run }: Playhead, scale: number, now: Seconds): void {
    if (!run?.span) return;
    const location = { extent: run.span.stretch.extent, offset: run.span.offsetOf(0) };
    const heatPosition = title.heatPositionOf(location) + position - run.position;
    if (this.#title !== title) {
      this.leave();
      this.#title = title;
      this.#viewer = this.#audience.join(title.key, heatPosition, now);
    }
    this.#viewer?.move(heatPosition, scale, now, position);
  }

  leave(): void {
    this.#viewer?.leave();
  }
}
