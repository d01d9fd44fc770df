import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import { SECOND } from "../../../adapters/mpegts/clock.ts";
import type { Format } from "../../../adapters/mpegts/format.ts";
import { PACKET_BYTES, PAT_PID, pidOf } from "../../../adapters/mpegts/packet.ts";
import { writePat, writePmt } from "../../../adapters/mpegts/psi.ts";
import { sectionPackets } from "../../../adapters/mpegts/sections.ts";
import { keyOfTitle } from "../../../adapters/origins/keys.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { Playout } from "../../playout/playout.ts";
import type { Session } from "../../playout/session/session.ts";
import { type Library, openTitle } from "../../titles/open.ts";
import { type Operation, operation } from "./operation.ts";

const CLIP_SECONDS: Seconds = 6;
const MAX_CLIP_BYTES = 8 << 20;
/** Its fills wait behind those of every stream. */
const DUE_IN: Seconds = 10;
/** It may reach a live title's end, where it takes what there is. */
const CLIP_TIMEOUT_MS = 5000;

/** mux.js plays a PAT's first entry, which in broadcasts and camera files is the network table. So this PAT has only one. */
function tablesOf({ programs: [main] }: Format): Buffer {
  if (!main) return Buffer.alloc(0);
  const pat = writePat({
    transportStreamId: 1,
    version: 0,
    programs: [{ number: main.pmt.number, pmtPid: main.pmtPid }],
  });
  return Buffer.concat([sectionPackets(PAT_PID, pat), sectionPackets(main.pmtPid, writePmt(main.pmt))]);
}

/** The title is opened anew, so that a preview cannot disturb the session's own reading. */
async function clipOf(library: Library, session: Session, left: AbortSignal) {
  const timeout = AbortSignal.timeout(CLIP_TIMEOUT_MS);
  const signal = AbortSignal.any([left, timeout]);
  const wait = { deadline: library.cache.now() + DUE_IN, signal };
  const clip = new Uint8Array(MAX_CLIP_BYTES);
  let [length, ticks] = [0, 0];
  /** What a player needs to say why it cannot show the clip. */
  const headers: Record<string, string> = { "content-type": "video/mp2t" };
  try {
    const title = await openTitle(library, session.sourceKey ?? keyOfTitle(session.title), session.request, wait);
    const keyframe = title.hasFixedPositions ? await title.keyframeAt(session.position, wait) : undefined;
    const from = keyframe ?? title.start;
    const { lead, isScrambled } = from.format;
    headers["slicecast-video"] = isScrambled ? "scrambled" : lead?.isVideo ? (lead.codec ?? "unknown") : "none";
    if (keyframe) headers["slicecast-keyframe"] = keyframe.picture;
    const tables = tablesOf(from.format);
    clip.set(tables);
    length = tables.length;
    await title.scan(from, { ahead: 1, signal }, (span) => {
      for (let n = 0; n < span.count; n++) {
        if (length + PACKET_BYTES > clip.length || ticks >= CLIP_SECONDS * SECOND) return true;
        ticks += (span.end - span.start) / span.count;
        const packet = span.packet(n);
        if (pidOf(packet, 0) === PAT_PID) continue;
        clip.set(packet, length);
        length += PACKET_BYTES;
      }
      return false;
    });
  } catch (error) {
    if (!timeout.aborted && !left.aborted) throw error;
    if (ticks === 0) throw new SlicecastError("origin-failed", "The origin is too slow for a preview.");
  }
  return new Response(clip.subarray(0, length), { headers });
}

export const clipOperation = (playout: Playout): Operation =>
  operation({
    method: "get",
    path: "/sessions/{id}/clip",
    summary: "A few seconds of the session's title from the keyframe at its position, for a preview.",
    access: "write",
    reply: { schema: z.string(), type: "video/mp2t" },
    async handle({ context }) {
      const session = playout.get(context.req.param("id") ?? "");
      if (!session) throw new SlicecastError("session-not-found", "No session has this id.");
      return clipOf(playout.library, session, context.req.raw.signal);
    },
  });
