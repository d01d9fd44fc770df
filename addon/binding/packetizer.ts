// Cuts bytes into transport packets. packetizer.cpp is the other side.

export interface PacketizerExports {
  /** As `writeRuns` in adapters/remux/packet-runs.ts, which describes the runs. Throws if one lies outside `bytes`. */
  writeRuns(bytes: Uint8Array, runs: Int32Array): void;
}
