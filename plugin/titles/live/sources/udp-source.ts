import { SlicecastError } from "../../../../adapters/errors.ts";
import { FEC_PORT_OFFSETS } from "../../../../adapters/fec.ts";
import { PACKET_BYTES, SYNC_BYTE } from "../../../../adapters/mpegts/packet.ts";
import { parseRtp, RTP_HEADER_BYTES } from "../../../../adapters/rtp.ts";
import type { Seconds } from "../../../../adapters/time.ts";
import type { SourceAddress } from "./address.ts";
import { Input, type LiveSource } from "./input.ts";
import { RtpOrder } from "./rtp-order.ts";
import type { DatagramSink, Sockets } from "./sockets.ts";

/** Bare packets may be cut anywhere, as ffmpeg's are by default, so a first byte that looks like RTP's is not enough. */
function isRtp(batch: Buffer, from: number, to: number): boolean {
  if (batch[from] === SYNC_BYTE) return false;
  const isPlain = batch[from] === 0x80 && (to - from) % PACKET_BYTES === RTP_HEADER_BYTES;
  if (isPlain && batch[from + RTP_HEADER_BYTES] === SYNC_BYTE) return true;
  const payload = parseRtp(batch.subarray(from, to))?.payload;
  return payload?.[0] === SYNC_BYTE && payload.length % PACKET_BYTES === 0;
}

/** Takes bare packets and RTP alike, whichever the URL says. It listens even while it is not in use. */
export class UdpSource implements LiveSource, DatagramSink {
  readonly shown: string;
  readonly input = new Input();
  readonly #order = new RtpOrder(this.input);
  readonly #stops: (() => void)[] = [];
  readonly #expectsRtp: boolean;

  constructor({ shown, listen, fec }: Extract<SourceAddress, { kind: "udp" }>, sockets: Sockets) {
    this.shown = shown;
    this.#expectsRtp = listen.protocol === "rtp";
    if (fec === "required") this.#order.expectParity();
    const parity: DatagramSink = { take: (batch, from, to) => this.#order.addParity(batch.subarray(from, to)) };
    for (const offset of [0, ...(fec === "off" ? [] : FEC_PORT_OFFSETS)]) {
      try {
        this.#stops.push(sockets.listen({ ...listen, port: listen.port + offset }, offset === 0 ? this : parity));
      } catch (error) {
        if (offset > 0 && fec === "if-free") continue;
        this.close();
        const cause = error instanceof SlicecastError ? error.detail : String(error);
        throw new SlicecastError("source-unusable", `The source ${shown} cannot be used: ${cause}`);
      }
    }
  }

  take(batch: Buffer, from: number, to: number): void {
    if (isRtp(batch, from, to)) this.#order.addMedia(batch, from, to);
    // RTCP may share the port.
    else if (!this.#expectsRtp || batch[from] === SYNC_BYTE) this.input.write(batch, from, to);
    else this.input.hasJunk = true;
  }

  noteDropped(datagrams: number): void {
    this.input.counts.droppedDatagrams += datagrams;
  }

  tick(now: Seconds): void {
    this.#order.tick(now);
  }

  close(): void {
    this.input.sink = undefined;
    for (const stop of this.#stops.splice(0)) stop();
  }
}
