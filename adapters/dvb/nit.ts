// The network information table (EN 300 468, 5.2.1), for a network of one transport stream.
import { writeDescriptors } from "../mpegts/descriptors.ts";
import { descriptorLoop, word, writeSection } from "../mpegts/sections.ts";
import { type Service, serviceTypeOf } from "./sdt.ts";
import { encodeText } from "./text.ts";

export const NIT_PID = 0x10;
const NIT_ACTUAL_TABLE = 0x40;
const NETWORK_NAME_TAG = 0x40;
const SERVICE_LIST_TAG = 0x41;

export interface Nit {
  readonly networkId: number;
  readonly networkName: string;
  readonly version: number;
  readonly transportStreamId: number;
  /** At most 85, which fill a service list descriptor. */
  readonly services: readonly Service[];
}

export function writeNit({ networkId, networkName, version, transportStreamId, services }: Nit): Buffer {
  const name = writeDescriptors([{ tag: NETWORK_NAME_TAG, data: encodeText(networkName) }]);
  const list = Uint8Array.from(services.flatMap((service) => [...word(service.number), serviceTypeOf(service)]));
  const descriptors = writeDescriptors([{ tag: SERVICE_LIST_TAG, data: list }]);
  const streams = Uint8Array.of(...word(transportStreamId), ...word(networkId), ...descriptorLoop(descriptors));
  return writeSection(NIT_ACTUAL_TABLE, networkId, version, [...descriptorLoop(name), ...descriptorLoop(streams)]);
}
