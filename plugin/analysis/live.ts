// Analyses streams as they arrive.
import type { ListenAddress } from "../../addon/addon.ts";
import type { AnalyserOptions } from "./analyser.ts";
import { DeliveryAnalyser } from "./delivery.ts";
import { Listener } from "./listener.ts";
import type { Analysis, DeliveryReport, Report } from "./report.ts";

export interface Watch {
  readonly ports: readonly number[];
  /** Stops listening, and gives a report for each address. Call it once. */
  finish(): Promise<(Report & { delivery: DeliveryReport })[]>;
}

/** It is listening when this returns. */
export function watchStreams(addresses: readonly ListenAddress[], options?: AnalyserOptions): Watch {
  const analysers = addresses.map(() => new DeliveryAnalyser(options));
  const listener = new Listener(addresses, (socket, payload, time, dropped) =>
    analysers[socket]?.push(payload, time, dropped),
  );
  return {
    ports: listener.ports,
    async finish() {
      const dropped = await listener.close();
      return analysers.map((analyser, socket) => analyser.finish(dropped[socket]));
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
    reports = await watch.finish();
  }
  return { source, ...(reports[0] as Report) };
}
