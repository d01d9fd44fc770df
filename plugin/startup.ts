// The channels and multiplexes that an edge starts with: those of its options, and then those that calls made in the
// process before. One of the options that cannot be made stops the start, and a saved one is only logged.
import type { StateFile } from "./billing/state-file.ts";
import type { Config } from "./config.ts";
import type { Logger } from "./logger.ts";
import type { Multiplexes } from "./playout/multiplex/multiplexes.ts";
import type { Channels } from "./titles/live/channels.ts";

type Saved = StateFile["saved"] | undefined;

export const logChannelFailure = (logger: Logger, channel: string, error: unknown): void =>
  logger.error({ channel, cause: String(error) }, "a channel could not be made");

export function startChannels(channels: Channels, { channels: wanted }: Config, saved: Saved, logger: Logger): void {
  const refuse = (_name: string, error: unknown): never => {
    throw error;
  };
  channels.prepare(wanted, refuse).commit();
  for (const { name, options } of saved?.channels ?? []) {
    try {
      if (!Object.hasOwn(wanted, name)) channels.put(name, options);
    } catch (error) {
      logChannelFailure(logger, name, error);
    }
  }
}

export async function startMultiplexes(
  multiplexes: Multiplexes,
  config: Config,
  saved: Saved,
  logger: Logger,
): Promise<void> {
  const { multiplexes: wanted, standby } = config;
  const earlier = saved?.multiplexes ?? [];
  for (const name of standby ? Object.keys(wanted) : (saved?.elsewhere ?? [])) {
    if (!Object.hasOwn(wanted, name) || earlier.some((one) => one.name === name)) continue;
    multiplexes.elsewhere.add(name);
    logger.warn({ multiplex: name }, "a multiplex stays silent until it is handed over");
  }
  await multiplexes.configure(wanted, earlier);
  for (const { name, options, tables, isConfigured } of earlier) {
    if (isConfigured || Object.hasOwn(wanted, name)) continue;
    await multiplexes
      .put(name, options, { tables })
      .catch((error: unknown) =>
        logger.error({ multiplex: name, cause: String(error) }, "a multiplex was not resumed"),
      );
  }
}
