// DVB's service information. This is the service description table (EN 300 468, 5.2.3).
import { writeDescriptors } from "../mpegts/descriptors.ts";
import { word, writeSections } from "../mpegts/sections.ts";
import { encodeText } from "./text.ts";

export const SDT_PID = 0x11;
const SDT_ACTUAL_TABLE = 0x42;
const SERVICE_TAG = 0x48;
const RUNNING = 4;
/** What a service descriptor leaves for the name and the provider together. */
export const MOST_NAME_BYTES = 252;
/** From the range that ETSI TS 101 162 leaves for private use. */
export const DEFAULT_NETWORK_ID = 0xff01;

export interface Service {
  readonly number: number;
  readonly name: string;
  readonly provider: string;
  readonly isRadio: boolean;
  readonly isScrambled: boolean;
}

export interface Sdt {
  readonly transportStreamId: number;
  readonly networkId: number;
  readonly version: number;
  readonly services: readonly Service[];
}

/** Digital radio, or digital television. */
export const serviceTypeOf = ({ isRadio }: Service): number => (isRadio ? 2 : 1);

function entryOf(service: Service): number[] {
  const { number, name, provider, isScrambled } = service;
  const names = [provider, name].map(encodeText).flatMap((text) => [text.length, ...text]);
  const descriptors = writeDescriptors([{ tag: SERVICE_TAG, data: Uint8Array.of(serviceTypeOf(service), ...names) }]);
  return [
    ...word(number),
    0xfc,
    ...word((RUNNING << 13) | (Number(isScrambled) << 12) | descriptors.length),
    ...descriptors,
  ];
}

export const writeSdt = ({ transportStreamId, networkId, version, services }: Sdt): Buffer[] =>
  writeSections(SDT_ACTUAL_TABLE, transportStreamId, version, [...word(networkId), 0xff], services.map(entryOf));
