import { isIPv6 } from "node:net";
import { type SessionDescription, write } from "sdp-transform";
import type { Playout } from "../../playout/playout.ts";
import { formatRange } from "./range.ts";

export const TRACK = "track1";
export const SDP_TYPE = { "Content-Type": "application/sdp" };
/** RFC 3551, 6. */
const MP2T_PAYLOAD = 33;

type Media = SessionDescription["media"][number];

function describe(id: string, address: string, media: Partial<Media>, rest: Partial<SessionDescription>): string {
  const ipVer = isIPv6(address) ? 6 : 4;
  return write({
    version: 0,
    origin: { username: "-", sessionId: id, sessionVersion: 1, netType: "IN", ipVer, address },
    name: "slicecast",
    connection: { version: ipVer, ip: ipVer === 6 ? "::" : "0.0.0.0" },
    timing: { start: 0, stop: 0 },
    media: [{ type: "video", port: 0, protocol: "udp", payloads: "MP2T", rtp: [], fmtp: [], ...media }],
    ...rest,
  });
}

/** The answer to DESCRIBE. */
export const titleSdp = (
  address: string,
  { duration, bitrate, isLive }: Awaited<ReturnType<Playout["describe"]>>,
): string =>
  describe(
    "0",
    address,
    {
      protocol: "RTP/AVP",
      payloads: String(MP2T_PAYLOAD),
      rtp: [{ payload: MP2T_PAYLOAD, codec: "MP2T", rate: 90_000 }],
      bandwidth: [{ type: "AS", limit: Math.ceil(bitrate / 1000) }],
      control: TRACK,
    },
    // sdp-transform writes the attributes that it has no name for from `invalid`.
    { control: "*", invalid: [{ value: `range:${formatRange(0, isLive ? undefined : duration)}` }] },
  );

/** The answer to an NGOD SETUP: where the box is to send its requests. */
export const controlSdp = (address: string, id: string, control: string): string =>
  describe(id, address, {}, { control });
