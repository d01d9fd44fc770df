import { SlicecastError } from "../errors.ts";
import type { MasterPlaylist, Variant } from "./master.ts";

/** The variants that carry the whole programme within `maxBitrate`, best first. Throws if there is none. */
export function rankVariants({ variants }: MasterPlaylist, maxBitrate = Number.POSITIVE_INFINITY): Variant[] {
  const radio = variants.every((variant) => variant.audioOnly);
  const whole = variants
    .filter(
      (variant) =>
        !(variant.audio.length > 0 && variant.audio.every(({ uri }) => uri)) && (radio || !variant.audioOnly),
    )
    .sort((a, b) => b.bandwidth - a.bandwidth);
  const lowest = whole.at(-1);
  if (!lowest) {
    throw new SlicecastError(
      "unsupported-playlist",
      "its audio is in a separate rendition (EXT-X-MEDIA). Package it with audio and video in the same segments.",
    );
  }
  if (lowest.bandwidth > maxBitrate) {
    throw new SlicecastError(
      "rate-too-low",
      `no variant fits in maxVariantBitrate (${maxBitrate} b/s); the lowest needs ${lowest.bandwidth} b/s`,
    );
  }
  return whole.filter((variant) => variant.bandwidth <= maxBitrate);
}
