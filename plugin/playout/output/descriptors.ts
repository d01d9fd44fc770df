// A session may take a socket. The last descriptors are kept from it: running streams need them for the origin, and the
// edge for its state file and its listeners.
import { closeSync, openSync, readFileSync } from "node:fs";
import { SlicecastError } from "../../../adapters/errors.ts";

const MOST_KEPT = 256;

/** Infinite where the system does not tell. */
export function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync("/proc/self/limits", "latin1"))?.[1] ?? "Infinity");
  } catch {
    return Number.POSITIVE_INFINITY;
  }
}

/** The kernel gives out the lowest free number, so one open tells where a session's socket would land. */
function isNearLimit(limit: number): boolean {
  try {
    const lowestFree = openSync("/dev/null", "r");
    closeSync(lowestFree);
    return lowestFree >= limit - Math.min(MOST_KEPT, limit / 4);
  } catch (error) {
    return ["EMFILE", "ENFILE"].includes((error as NodeJS.ErrnoException).code ?? "");
  }
}

export function checkDescriptors(limit: number): void {
  if (!isNearLimit(limit)) return;
  const advice = 'Raise it with "ulimit -n", or with LimitNOFILE under systemd.';
  throw new SlicecastError("no-capacity", `The process is near its limit of ${limit} open files. ${advice}`);
}
