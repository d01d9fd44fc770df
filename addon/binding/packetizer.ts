// Cuts bytes into transport packets. packetizer.cpp is the other side.

export interface PacketizerExports {
  /**
   * Writes the packets of a `PacketPlan` (adapters/remux/packet-plan.ts) into `targets`, end to end. A packet may lie
   * across two of them. Throws if the plan reaches outside its sources or the targets.
   */
  writePackets(
    plan: { readonly sources: readonly Uint8Array[]; readonly pieces: Int32Array; readonly runs: Int32Array },
    targets: readonly Uint8Array[],
  ): void;
}
