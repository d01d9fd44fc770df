declare module "mux.js/cjs/m2ts/probe.js" {
  const probe: { parsePesTime(packet: Uint8Array): { pts: number; dts: number } | null };
  export default probe;
}
