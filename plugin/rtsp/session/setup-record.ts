import { z } from "zod";

/** What a SETUP agreed on, beside what is played. With it, the next process can take a session over. */
export const setupRecordSchema = z.object({
  /** Whoever knows it may control the stream, so it is not the id that the control API and the logs show. */
  id: z.string(),
  /** Who set it up, and the edge's address that they called. */
  client: z.string(),
  localHost: z.string(),
  /** The alternative of the Transport header that was taken. */
  transport: z.string(),
  isPlaylist: z.boolean(),
  /** The URL of the SETUP, which RTP-Info has to repeat; undefined for a stream without RTP. */
  track: z.string().optional(),
  key: z.string().optional(),
  onDemandId: z.string().optional(),
  /** Where the latest PLAY is to pause. */
  until: z.number().optional(),
  /** The same as a time of day, and the end of the URL's playseek, in milliseconds since the epoch. */
  untilTime: z.number().optional(),
  endTime: z.number().optional(),
});

export type SetupRecord = z.output<typeof setupRecordSchema>;
