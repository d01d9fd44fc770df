// An edge of the built package in a namespace, with its HTTP listener.
import { fileURLToPath } from "node:url";
import type { EdgeOptions } from "../../../plugin/index.ts";
import { TOKEN } from "../../support/edge.ts";
import type { Namespace } from "../../support/network.ts";
import { TITLES } from "../sender/origin.ts";

export async function startEdgeIn(namespace: Namespace, host: string, options: Partial<EdgeOptions>) {
  const { call } = namespace.load<typeof import("../sender/subject.ts")>(
    new URL("../sender/subject.ts", import.meta.url),
  );
  await call.open(fileURLToPath(new URL("../../..", import.meta.url)), { origin: TITLES, token: TOKEN, ...options });
  return { call, url: await call.serve(host) };
}

export const clientsIn = (namespace: Namespace) =>
  namespace.load<typeof import("./clients.ts")>(new URL("./clients.ts", import.meta.url)).call;
