// Titles that are one transport stream file, measured by its own clock.
import { setTimeout as sleep } from "node:timers/promises";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND, unwrapNear } from "../../../adapters/mpegts/clock.ts";
import { PACKET_BITS } from "../../../adapters/mpegts/packet.ts";
import { LONGEST_STEP } from "../../../adapters/mpegts/timing/timeline.ts";
import { unlessAborted } from "../../../adapters/origins/abort.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Cache, Version } from "../../cache/cache.ts";
import { CachedTitle } from "../cached-title.ts";
import { Findings } from "../findings.ts";
import { Sampler } from "../probe.ts";
import { LONGEST_GOP, LOOK_BACK, readFrames, searchKeyframe } from "../seek.ts";
import type {
  Approach,
  Break,
  Cursor,
  Extent,
  Frame,
  Location,
  NextExtent,
  Positioner,
  Schedule,
  Wait,
} from "../source.ts";
import type { Title, TitleOptions, TrickHint } from "../title.ts";
import { blockPositions } from "./block-positions.ts";
import { findBreaks } from "./break-search.ts";
import { addBreak, jumpsUpTo, mended } from "./breaks.ts";
import { type FileOpening, probeFile } from "./opening.ts";
import { meanRateOf } from "./schedule.ts";
import { probeFor } from "./search.ts";
import type { IndexPoint, TimeIndex } from "./time-index.ts";

/** A keyframe's lead over the clock may differ from the head's by about this. */
const LEAD_DOUBT: Seconds = 0.3;
/** Seconds are fetched at the title's mean rate, and a variable one may be this much higher in a place. */
const PEAK_DOUBT = 2;
/** A guess that is further off than this, and than a second of trick play, has been misled by the rate or by a break. */
const FAR_OFF: Seconds = 10;
/** A growing file has ended when it has not grown for this long. */
const GROWTH_TIMEOUT: Seconds = 30;
const GROWTH_POLL_MS = 250;

const wholeOf = (version: Version, from = 0): Extent => ({
  index: 0,
  version,
  from,
  to: version.length,
  start: 0,
  discontinuous: false,
});

const openings = new Findings<FileOpening>();

export async function openFile(cache: Cache, version: Version, options: TitleOptions, wait: Wait): Promise<Title> {
  const extent = wholeOf(version);
  const { schedule } = options;
  const asked = schedule ? { ...options, bitrate: meanRateOf(schedule), ignoresClock: true } : options;
  const opening = await openings.of(
    version,
    [extent.to, options.program, options.extract ?? false, asked.bitrate, asked.ignoresClock],
    () => probeFile(cache, extent, asked, wait.deadline),
  );
  return new FileTitle(cache, extent, opening, schedule);
}

function unlessNoKeyframe(error: unknown): undefined {
  if (!(error instanceof SlicecastError && error.code === "no-keyframe")) throw error;
}

class FileTitle extends CachedTitle implements Title {
  readonly bitrate: number;
  readonly isLive: boolean;
  readonly hasFixedPositions = true;
  readonly hasSparseTables = false;
  readonly lostSegments = 0;
  readonly notes = [];
  readonly schedule: Schedule | undefined;
  revision = 0;
  #index: TimeIndex;
  readonly #opening: FileOpening;
  /** A copy, since what another session meets later must not change the meaning of this one's position. */
  readonly #breaks: Break[];
  #bytesPerSecond: number;

  constructor(cache: Cache, extent: Extent, opening: FileOpening, schedule?: Schedule) {
    const { format } = opening;
    super(cache, extent.version.key, { extent, offset: 0, format }, opening.peak);
    this.isLive = extent.version.growing;
    this.schedule = schedule;
    this.#index = opening.sampled;
    this.#opening = opening;
    this.#breaks = [...opening.breaks];
    this.#bytesPerSecond = this.#measure();
    this.bitrate = (this.#bytesPerSecond / format.stride) * PACKET_BITS;
  }

  get duration(): Seconds {
    const { version, to } = this.start.extent;
    return this.#index.duration / SECOND + (version.length - to) / this.#bytesPerSecond;
  }

  get mediaEnd(): number | undefined {
    const { to } = this.#opening.media;
    return this.isLive || to === this.start.extent.to ? undefined : to;
  }

  get sharing() {
    return this.cache.sharing(this.start.extent.version);
  }

  get rateDoubt(): number {
    return this.#index.kind === "variable" ? PEAK_DOUBT : 1;
  }

  payloadBitrate(from: Seconds, to: Seconds | undefined): number | undefined {
    const { kind } = this.#index;
    const isKnown = kind === "constant" || (kind === "variable" && from === 0 && to === undefined);
    // Null packets in the head do not tell how many there are later.
    return isKnown && !this.#opening.hasNulls ? this.bitrate : undefined;
  }

  noteBreak(met: Break): void {
    // The other kinds can tell a position from its bytes.
    if (this.#opening.sampled.kind !== "variable" || !addBreak(this.#breaks, met, this.#opening.sampled.breaks)) return;
    addBreak(this.#opening.breaks, met);
    this.#bytesPerSecond = this.#measure();
    this.revision++;
  }

  bytesPerSecondOf(): number {
    return this.#bytesPerSecond;
  }

  heatPositionOf({ offset }: Location): Seconds {
    return Math.max(0, offset - this.#opening.media.from) / this.#bytesPerSecond;
  }

  async after({ to, version }: Extent, { signal }: Wait): Promise<NextExtent | undefined> {
    const { cache } = this;
    for (const since = cache.now(); version.growing && version.length <= to; ) {
      if (await cache.grow(version, { signal })) continue;
      if (cache.now() - since > GROWTH_TIMEOUT) break;
      await sleep(GROWTH_POLL_MS, undefined, { signal });
    }
    return version.length > to ? { extent: wholeOf(version, to) } : undefined;
  }

  async approach(position: Seconds, wait: Wait): Promise<Approach> {
    const index = this.#index;
    if (index.kind === "broken") {
      const offset = position > 0 ? this.#opening.media.from + Math.floor(position * this.#bytesPerSecond) : 0;
      return { from: this.#cursorAt(offset), early: 0 };
    }
    const time = (index.points[0] as IndexPoint).time + position * SECOND;
    const found = await probeFor(this.#sampler(wait), index, time, wait.signal);
    return { from: this.#cursorAt(found.offset), early: (time - found.time) / SECOND };
  }

  positioner(): Positioner {
    const { zero } = this.#opening;
    return (frame, { pts, dts }) => {
      const { kind, breaks } = this.#index;
      const byBytes = this.heatPositionOf(frame);
      if (kind === "broken") return { position: byBytes, decodePosition: byBytes };
      const expected = zero + byBytes * SECOND;
      const time = unwrapNear(pts - jumpsUpTo(breaks, frame.offset), expected);
      const isInsert = kind === "constant" && Math.abs(time - expected) > LONGEST_STEP;
      const position = ((isInsert ? expected : time) - zero) / SECOND;
      return { position, decodePosition: position - (pts - dts) / SECOND };
    };
  }

  async keyframeAt(position: Seconds, wait: Wait): Promise<Frame> {
    const mayBeOff = this.#index.kind === "variable" && position * SECOND > LONGEST_STEP;
    const [frame, breaks] = await Promise.all([this.#search(position, wait), mayBeOff ? this.#findBreaks(wait) : []]);
    const { revision } = this;
    for (const met of breaks) this.noteBreak(met);
    return this.revision === revision ? frame : this.#search(Math.min(position, this.duration), wait);
  }

  /** Once for all sessions of the file. */
  #findBreaks(wait: Wait): Promise<readonly Break[]> {
    const opening = this.#opening;
    opening.breakSearch ??= findBreaks(this.#sampler(wait), opening.media).catch((error: unknown) => {
      opening.breakSearch = undefined;
      // The seek's own bytes may be cached, and then it does not need the origin.
      if (error instanceof SlicecastError) return [];
      throw error;
    });
    return unlessAborted(opening.breakSearch, wait.signal);
  }

  #sampler({ deadline }: Wait): Sampler {
    const { extent, format } = this.#cursorAt(0);
    return new Sampler(this.cache, extent, format, deadline);
  }

  async #search(position: Seconds, wait: Wait): Promise<Frame> {
    const opening = this.#opening;
    const [, ...further] = LOOK_BACK;
    const first = opening.longestGop + LEAD_DOUBT;
    const lookBacks = opening.longestGop > 0 && first < further[0] ? [first, ...further] : LOOK_BACK;
    const { frame, gop } = await searchKeyframe(this, position, lookBacks, wait);
    opening.longestGop = Math.max(opening.longestGop, gop);
    return frame;
  }

  /** The first keyframe after a guess at the position's place. The next guess makes up for this one's error. */
  async keyframeNear(
    position: Seconds,
    { last, bytesPerSecond, scale }: TrickHint,
    wait: Wait,
  ): Promise<Frame | undefined> {
    const guess = last.offset + (position - last.position) * Math.min(bytesPerSecond, 8 * this.#bytesPerSecond);
    const from = this.#cursorAt(Math.floor(Math.min(Math.max(guess, 0), this.start.extent.version.length)));
    let found: Frame | undefined;
    await readFrames(this, from, { ahead: 0, signal: wait.signal }, (frame) => {
      if (frame.picture !== "dependent") found = frame;
      return found !== undefined || frame.position > position + LONGEST_GOP;
    });
    const isNear = found && Math.abs(found.position - position) <= Math.max(FAR_OFF, Math.abs(scale));
    return isNear || this.#index.kind !== "variable" ? found : this.keyframeAt(position, wait).catch(unlessNoKeyframe);
  }

  #cursorAt(offset: number): Cursor {
    const { extent, format } = this.start;
    return { extent: wholeOf(extent.version), offset, format };
  }

  /** Takes the known breaks out of the index, and tells the cache. Returns the mean bytes a second. */
  #measure(): number {
    const { sampled, media, format } = this.#opening;
    const { version } = this.start.extent;
    if (this.#breaks.length > 0) this.#index = mended(sampled, this.#breaks);
    const bytesPerSecond = (media.to - media.from) / (this.#index.duration / SECOND);
    const positionOf = blockPositions(this.#index, format);
    this.cache.place(version, { title: this.key, start: 0, from: media.from, bytesPerSecond, positionOf });
    return bytesPerSecond;
  }
}
