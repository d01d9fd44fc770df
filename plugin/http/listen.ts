import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { type AddressInfo, isIPv6, type Server as NetServer } from "node:net";
import { SlicecastError } from "../../adapters/errors.ts";

/** Room for a whole hub's boxes to connect in the same second. */
const BACKLOG = 4096;

export interface Address {
  host: string;
  port: number;
}

export interface Listener {
  readonly server: Server;
  readonly url: string;
  close(): Promise<void>;
}

export const authority = ({ host, port }: Address): string => `${isIPv6(host) ? `[${host}]` : host}:${port}`;

/** Starts listening, and tells where. `option` is the name that an error blames. */
export async function bind(server: NetServer, address: Address, option: string): Promise<Address> {
  await once(server.listen({ ...address, backlog: BACKLOG }), "listening").catch((error: NodeJS.ErrnoException) => {
    const why = error.code === "EADDRINUSE" ? "another process listens there" : error.code;
    throw new SlicecastError("cannot-listen", `${option}: cannot listen on ${authority(address)} (${why}).`);
  });
  const { address: host, port } = server.address() as AddressInfo;
  return { host, port };
}

export async function listen(address: Address, option: string, handler: RequestListener): Promise<Listener> {
  const server = createServer(handler);
  return {
    server,
    url: `http://${authority(await bind(server, address, option))}`,
    async close() {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}
