import { SlicecastError } from "../../adapters/errors.ts";
import { FEC_PORT_OFFSETS } from "../../adapters/fec.ts";

/** The ports of `--streams`. RTP leaves the next port to RTCP, and FEC takes two more such pairs. */
export function steppedPorts(first: { protocol: string; port: number; fec?: unknown }, count: number): number[] {
  const above = first.fec ? Math.max(...FEC_PORT_OFFSETS) : 0;
  const step = first.protocol === "rtp" || first.fec ? above + 2 : 1;
  const last = first.port + (count - 1) * step + above;
  if (last > 65_535)
    throw new SlicecastError("invalid-option", `${count > 1 ? "--streams" : "FEC"} would need port ${last}.`);
  return Array.from({ length: count }, (_, n) => first.port + n * step);
}
