// The addon moves bytes, and knows no codec or table. This is all that the plugin sees of it; binding/ has each subject.
import type { ArenaExports } from "./binding/arena.ts";
import type { EngineExports } from "./binding/engine.ts";
import type { FileLockExports } from "./binding/file-lock.ts";
import type { PacketizerExports } from "./binding/packetizer.ts";
import type { ReceiverExports } from "./binding/receiver.ts";
import type { TcpExports } from "./binding/tcp.ts";
import { loadBinary } from "./load.ts";

export * from "./binding/arena.ts";
export * from "./binding/engine.ts";
export * from "./binding/receiver.ts";
export type * from "./binding/snapshot.ts";
export * from "./binding/statistics.ts";

export type Native = ArenaExports & EngineExports & FileLockExports & PacketizerExports & ReceiverExports & TcpExports;

export const loadAddon = (): Native => loadBinary() as Native;
