import { totalmem } from "node:os";
import { SlicecastError } from "../adapters/errors.ts";
import { cgroupMemory } from "./cgroup.ts";

const MiB = 2 ** 20;
const DEFAULT_BYTES = 1024 * MiB;
/** What Node itself needs beside the arena. */
const HEADROOM_BYTES = 128 * MiB;

export interface MemoryLimit {
  bytes: number;
  setBy: "the machine's RAM" | "the cgroup's limit";
}

function memoryLimit(): MemoryLimit {
  const cgroup = Math.min(process.constrainedMemory() || Number.POSITIVE_INFINITY, cgroupMemory());
  return cgroup < totalmem()
    ? { bytes: cgroup, setBy: "the cgroup's limit" }
    : { bytes: totalmem(), setBy: "the machine's RAM" };
}

/** The arena's size. Every page of it gets used, so one that does not fit would be killed later, under load. */
export function arenaBytes(wanted: number | { share: number } | undefined, limit = memoryLimit()): number {
  const shareOfLimit = (share: number) => Math.floor((limit.bytes * share) / MiB) * MiB;
  if (wanted === undefined) return Math.min(DEFAULT_BYTES, shareOfLimit(0.5));
  const bytes = typeof wanted === "number" ? wanted : shareOfLimit(wanted.share);
  if (bytes < MiB)
    throw new SlicecastError("invalid-option", `memory: ${bytes} bytes is under 1 MiB. Give a unit, as in 512MiB.`);
  if (bytes + HEADROOM_BYTES <= limit.bytes) return bytes;
  const mib = (size: number) => `${Math.floor(size / MiB)} MiB`;
  throw new SlicecastError(
    "invalid-option",
    `memory: ${mib(bytes)}, plus ${mib(HEADROOM_BYTES)} for the process, is more than ${limit.setBy} of ` +
      `${mib(limit.bytes)}. Lower "memory", or give a share such as 80%.`,
  );
}
