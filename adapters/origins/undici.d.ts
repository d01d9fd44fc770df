// Importing "undici" itself sets a global dispatcher, so its parts are imported one by one.
declare module "undici/lib/dispatcher/client.js" {
  export { Client as default } from "undici";
}

declare module "undici/lib/core/connect.js" {
  export { buildConnector as default } from "undici";
}

declare module "undici/lib/util/cache.js" {
  const cache: { parseCacheControlHeader(header: string): Record<string, number | true | string[] | undefined> };
  export default cache;
}
