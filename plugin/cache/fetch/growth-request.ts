import { SlicecastError } from "../../../adapters/errors.ts";
import { type Head, OriginError } from "../../../adapters/origins/exchange.ts";
import type { OriginVersion } from "../store/origin-version.ts";
import { MetadataRequest, type Parts } from "./metadata-request.ts";

/** Asks whether a growing object has grown. Its validator changes at every append, so a block read again must vouch. */
export class GrowthRequest extends MetadataRequest {
  readonly #version: OriginVersion;

  constructor(parts: Parts, version: OriginVersion, onSettled: () => void) {
    super(parts, version.key, onSettled);
    this.#version = version;
  }

  start(): void {
    void this.#ask(this.pickMirror(this.#version.mirror));
  }

  async #ask(mirror: number): Promise<void> {
    const version = this.#version;
    const answer = await this.parts.fills.reread(version, mirror, this.retries?.attempts ?? 0, true);
    if (answer instanceof SlicecastError) {
      if (answer.code === "title-changed" && mirror === version.mirror) this.parts.store.catalogue.retire(version);
      this.retry(answer, mirror);
    } else if (answer.status !== 304 && answer.length === undefined) {
      this.fail(new OriginError("refusal", this.key, "it cannot be followed as it grows: the origin states no length"));
    } else {
      this.#adopt(answer);
      this.succeed(version);
    }
  }

  #adopt(head: Head): void {
    const { store, now } = this.parts;
    const version = this.#version;
    version.refresh(head, now());
    if (head.status === 304 || head.length === undefined || head.length <= version.length) return;
    // Those who hold the short last block keep it as it is; later pins get a longer one.
    const last = version.blocks.get(Math.floor(version.length / store.blockBytes));
    version.length = head.length;
    if (!last) return;
    store.endPrefetch(last);
    store.drop(last);
  }
}
