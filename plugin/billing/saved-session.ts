// What another process needs to go on with a session. The state file and a handover both carry this.
import { z } from "zod";
import { SlicecastError } from "../../adapters/errors.ts";
import { listStateSchema } from "../playout/list/options.ts";
import type { Playout } from "../playout/playout.ts";
import { programStateSchema } from "../playout/program/pid-map.ts";
import { type PlayRequest, sessionSchema } from "../playout/session/request.ts";
import type { Session } from "../playout/session/session.ts";
import type { Takeover } from "../playout/takeover/record.ts";
import type { Sessions } from "../rtsp/session/sessions.ts";
import { type SetupRecord, setupRecordSchema } from "../rtsp/session/setup-record.ts";

export const savedSessionSchema = z.object({
  /** Checked when it is played again, so that one request that is no longer valid costs only its own session. */
  request: z.custom<PlayRequest>((value) => value instanceof Object),
  session: sessionSchema,
  /** When `session` was last true, in milliseconds since the epoch. */
  seenAt: z.number(),
  /** Unless its title is sent as it is. */
  program: programStateSchema.optional(),
  /** Once its list is no longer what `request` says. */
  list: listStateSchema.optional(),
  /** For one that was set up over RTSP. */
  rtsp: setupRecordSchema.optional(),
});

export type SavedSession = z.output<typeof savedSessionSchema>;

export const savedSessionOf = (session: Session, rtsp: SetupRecord | undefined): SavedSession => ({
  request: session.request,
  session: session.toJSON(),
  seenAt: Date.now(),
  program: session.programState,
  list: session.listState,
  rtsp,
});

export async function resumeSession(
  { request, session, seenAt, rtsp: setup, ...state }: SavedSession,
  { playout, rtsp }: { playout: Playout; rtsp: Pick<Sessions, "resume"> | undefined },
  takeover?: Takeover,
): Promise<Session> {
  const [again, checkpoint] = [
    { ...request, id: session.id },
    { ...session, ...state, takeover },
  ];
  if (!setup) return playout.play(again, { begin: checkpoint });
  if (rtsp) return rtsp.resume(setup, again, checkpoint);
  throw new SlicecastError("invalid-option", 'It was set up over RTSP, and "rtsp" is now off.');
}
