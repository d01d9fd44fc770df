import type { PacketPlan } from "../../../adapters/remux/packet-plan.ts";
import { loadAddon } from "../../../addon/addon.ts";
import type { Unwritten } from "../../cache/store/derived-version.ts";

/** A recipe's result that the addon writes, from the samples straight into the cache's blocks. */
export const resultOf = (plan: PacketPlan): Unwritten => ({
  length: plan.length,
  writeTo: (targets) => loadAddon().writePackets(plan, targets),
});
