// Analyses streams as they arrive.
import { FEC_PORT_OFFSETS } from "../../adapters/fec.ts";
import { monotonic, type Seconds } from "../../adapters/time.ts";
import type { ListenAddress } from "../../addon/addon.ts";
import type { AnalyserOptions } from "./analyser.ts";
import { DeliveryAnalyser, type DeliveryOptions } from "./delivery.ts";
import { Listener } from "./listener.ts";
import { PortQueue } from "./network/port-queue.ts";
import type { Analysis, DeliveryReport, Report } from "./report.ts";

export interface Watch {
  readonly ports: readonly number[];
  /** Stops listening, and gives a report for each address. Call it once. A last silence up to `excused` is no fault. */
  finish(excused?: Seconds): Promise<(Report & { delivery: DeliveryReport })[]>;
}

/** It is listening when this returns. All the streams are taken to share one switch port. */
export function watchStreams(addresses: readonly ListenAddress[], options: DeliveryOptions = {}): Watch {
  const analysers = addresses.map(() => new DeliveryAnalyser(options));
  const queue = new PortQueue(options.portSpeed);
  const fecAddresses = (options.fec ? FEC_PORT_OFFSETS : []).flatMap((offset) =>
    addresses.map((address) => ({ ...address, port: address.port + offset })),
  );
  const listener = new Listener([...addresses, ...fecAddresses], (socket, payload, time, dropped, sender) => {
    const analyser = analysers[socket % analysers.length];
    queue.add(time, payload.length);
    if (socket < analysers.length) analyser?.push(payload, time, dropped, sender);
    else analyser?.pushFec(payload);
  });
  const start = monotonic();
  return {
    ports: listener.ports,
    async finish(excused = 0) {
      const end = monotonic() - start;
      const dropped = await listener.close();
      const portQueue = queue.finish();
      return analysers.map((analyser, socket) =>
        analyser.finish({ dropped: dropped[socket], end, excused, portQueue }),
      );
    },
  };
}

/** Analyses what `send` sends to the destination that it is given. RTP's numbers make the cause of a loss certain. */
export async function verify(
  source: string,
  send: (destination: string) => Promise<unknown>,
  options?: AnalyserOptions,
): Promise<Analysis> {
  const watch = watchStreams([{ host: "127.0.0.1", port: 0 }], options);
  let reports: Report[];
  try {
    await send(`rtp://127.0.0.1:${watch.ports[0]}`);
  } finally {
    reports = await watch.finish(Infinity);
  }
  return { source, ...(reports[0] as Report) };
}
