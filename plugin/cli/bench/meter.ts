// Jitter and loss of a few streams that are really received, by the kernel's timestamps.
import type { ListenAddress } from "../../../addon/addon.ts";
import { DeliveryAnalyser } from "../../analysis/delivery.ts";
import { Listener } from "../../analysis/listener.ts";
import { PortQueue } from "../../analysis/network/port-queue.ts";
import type { PortQueueReport } from "../../analysis/report.ts";

/** How many streams of a load are received. To receive them all would cost more than to send them. */
export const METERED_STREAMS = 8;

export interface Metering {
  /** The streams of which anything came. */
  readonly streams: number;
  /** Of the worst stream: 99.9% of its datagrams, and all. Null if no stream could be timed. */
  readonly jitterMs: number | null;
  readonly worstJitterMs: number | null;
  readonly packets: number;
  readonly lostPackets: number;
  readonly counterErrors: number;
  /** Only where a port's speed was given. */
  readonly portQueue: PortQueueReport | null;
}

/** Its ports stay open between measurements, so that the sender never hears of a closed one. */
export class Meter {
  readonly #listener: Listener;
  #analysers: DeliveryAnalyser[] = [];
  #queue: PortQueue | undefined;

  constructor(addresses: readonly ListenAddress[]) {
    this.#listener = new Listener(addresses, (socket, payload, time, dropped) => {
      this.#queue?.add(time, payload.length);
      this.#analysers[socket]?.push(payload, time, dropped);
    });
  }

  get ports(): readonly number[] {
    return this.#listener.ports;
  }

  start(portSpeed?: number): void {
    this.#queue = portSpeed ? new PortQueue(portSpeed) : undefined;
    this.#analysers = this.ports.map(() => new DeliveryAnalyser());
  }

  finish(): Metering {
    const reports = this.#analysers.splice(0).map((analyser) => analyser.finish());
    const portQueue = this.#queue?.finish() ?? null;
    this.#queue = undefined;
    const worst = (key: "jitter999Ms" | "jitterMs") => {
      const timed = reports.flatMap(({ delivery }) => delivery[key] ?? []);
      return timed.length > 0 ? Math.max(...timed) : null;
    };
    return {
      streams: reports.filter(({ packets }) => packets > 0).length,
      jitterMs: worst("jitter999Ms"),
      worstJitterMs: worst("jitterMs"),
      packets: reports.reduce((sum, { packets }) => sum + packets, 0),
      lostPackets: reports.reduce((sum, { delivery }) => sum + delivery.lostPackets, 0),
      counterErrors: reports.reduce((sum, { errors }) => sum + errors["1.4"], 0),
      portQueue,
    };
  }

  async close(): Promise<void> {
    await this.#listener.close();
  }
}

/** One port a stream: the metered ones evenly among the others, so that they meet every pacer and phase. */
export function withMetered<Port>(streams: number, metered: readonly Port[], other: (stream: number) => Port): Port[] {
  const step = Math.max(1, Math.floor(streams / metered.length) - 1) | 1;
  return Array.from({ length: streams }, (_, n) => (n % step === 0 ? metered[n / step] : undefined) ?? other(n));
}
