import { SlicecastError } from "../errors.ts";
import type { MasterPlaylist, Variant } from "./master.ts";

/** The variants within `maxBitrate`, best first, but for sound alone where there are pictures. Throws if there is none. */
export function rankVariants({ variants }: MasterPlaylist, maxBitrate = Number.POSITIVE_INFINITY): Variant[] {
  const radio = variants.every((variant) => variant.audioOnly);
  const whole = variants.filter((variant) => radio || !variant.audioOnly).sort((a, b) => b.bandwidth - a.bandwidth);
  const fitting = whole.filter((variant) => variant.bandwidth <= maxBitrate);
  if (fitting.length > 0) return fitting;
  const detail = `no variant fits in maxVariantBitrate (${maxBitrate} b/s); the lowest needs ${whole.at(-1)?.bandwidth} b/s`;
  throw new SlicecastError("rate-too-low", detail);
}
