import { canonicalAddress } from "../../adapters/destination.ts";
import { authority } from "../http/listen.ts";
import type { PlayExtras, PlayRequest } from "../playout/request.ts";
import type { Connection } from "./connection.ts";
import type { Ports } from "./ports.ts";
import { Refusal } from "./status.ts";
import type { Transport } from "./transport.ts";

/** How one session's packets reach their receiver. */
export interface Route {
  readonly request: Pick<PlayRequest, "destination" | "joins">;
  readonly extras: PlayExtras;
  /** The connection that carries the media, if any. */
  readonly carrier?: Connection;
  /** The address and port that the receiver's reports come from. */
  readonly reporter?: string;
  sendRtcp(packet: Buffer): void;
}

export function routeOf(transport: Transport, connection: Connection, ports: Ports): Route {
  const { rtp, tcp, media, rtcp } = transport;
  const { backOffice } = connection;
  const host = transport.destination === undefined ? connection.client : canonicalAddress(transport.destination);
  if (host === undefined) throw new Refusal(462, "The destination must be an IP address; names are not looked up.");
  const own = host === connection.client;
  if (!own && !backOffice)
    throw new Refusal(403, `${connection.client} is not in "backOffice", so it may only ask for streams to itself.`);

  // A player reads its position from the timestamps. A QAM needs one unbroken clock, through pauses too.
  const player = own && transport.client !== "qam";
  const destination = `${rtp ? "rtp" : "udp"}://${authority({ host, port: tcp ? connection.clientPort : media })}`;
  const joins = player ? "flag" : undefined;
  // A viewer that could state its own bandwidth could book the whole edge.
  const extras = {
    hold: true,
    silent: player,
    anyDestination: own,
    bandwidth: backOffice ? transport.bandwidth : undefined,
  };
  if (tcp)
    return {
      request: { destination, joins },
      extras,
      carrier: connection,
      sendRtcp: (packet) => rtcp !== undefined && connection.sendFrames(rtcp, [packet]),
    };
  return {
    // A firewall or NAT lets in only what comes from the address that the client called.
    request: { destination: own ? `${destination}?localaddr=${connection.local.host}` : destination, joins },
    extras: { ...extras, localPort: ports.media },
    reporter: rtcp === undefined ? undefined : authority({ host, port: rtcp }),
    sendRtcp: (packet) => rtcp !== undefined && ports.sendRtcp(packet, host, rtcp),
  };
}
