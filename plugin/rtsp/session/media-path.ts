import { canonicalAddress } from "../../../adapters/destination.ts";
import { SlicecastError } from "../../../adapters/errors.ts";
import { authority } from "../../http/listen.ts";
import type { DeliveryOptions } from "../../playout/session/options.ts";
import type { PlayRequest } from "../../playout/session/request.ts";
import type { Connection } from "../protocol/connection.ts";
import type { Ports } from "../protocol/ports.ts";
import { Refusal } from "../protocol/status.ts";
import type { Transport } from "../protocol/transport.ts";

/** How one session's packets reach their receiver. */
export interface MediaPath {
  readonly request: Pick<PlayRequest, "destination" | "joins">;
  readonly delivery: DeliveryOptions;
  /** The connection that carries the media, if any. */
  readonly interleaved?: Connection;
  /** The address and port that the receiver's reports come from. */
  readonly rtcpPeer?: string;
  sendRtcp(packet: Buffer): void;
}

/** Who asks for a stream, and at which of the edge's addresses. A session that is resumed has no connection. */
export interface Requester {
  readonly client: string;
  readonly backOffice: boolean;
  readonly localHost: string;
  readonly connection?: Connection;
}

export function mediaPathOf(
  transport: Transport,
  { client, backOffice, localHost, connection }: Requester,
  ports: Ports,
): MediaPath {
  const { rtp, tcp, media, rtcp } = transport;
  const interleaved = tcp ? connection : undefined;
  const host = transport.destination === undefined ? client : canonicalAddress(transport.destination);
  if (host === undefined) throw new Refusal(462, "The destination must be an IP address; names are not looked up.");
  const own = host === client;
  if (!own && !backOffice)
    throw new SlicecastError(
      "destination-not-allowed",
      `${client} is not in "backOffice", so it may only ask for streams to itself.`,
    );

  // A player reads its position from the timestamps. A QAM needs one unbroken clock, through pauses too.
  const player = own && transport.client !== "qam";
  const destination = `${rtp ? "rtp" : "udp"}://${authority({ host, port: interleaved?.clientPort ?? media })}`;
  const joins = player ? "flag" : undefined;
  // A viewer that could state its own bandwidth could book the whole edge.
  const delivery = {
    silent: player,
    anyDestination: own,
    bandwidth: backOffice ? transport.bandwidth : undefined,
  };
  if (interleaved)
    return {
      request: { destination, joins },
      delivery,
      interleaved,
      sendRtcp: (packet) => rtcp !== undefined && interleaved.sendFrames(rtcp, [packet]),
    };
  return {
    // A firewall or NAT lets in only what comes from the address that the client called.
    request: { destination: own ? `${destination}?localaddr=${localHost}` : destination, joins },
    delivery: { ...delivery, localPort: ports.media },
    rtcpPeer: rtcp === undefined ? undefined : authority({ host, port: rtcp }),
    sendRtcp: (packet) => rtcp !== undefined && ports.sendRtcp(packet, host, rtcp),
  };
}
