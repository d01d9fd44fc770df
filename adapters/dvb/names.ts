// Reads the names in a section of DVB's SDT or NIT (EN 300 468, 5.2.1, 5.2.3 and annex A).
import { descriptorsIn } from "../mpegts/descriptors.ts";
import { u8, u16 } from "../mpegts/packet.ts";

const NETWORK_NAME_TAG = 0x40;
const SERVICE_TAG = 0x48;
const ENCODINGS: Readonly<Record<number, string>> = { 17: "utf-16be", 18: "euc-kr", 19: "gbk", 21: "utf-8" };

/** The default table is read as Latin-1, which agrees with it on ASCII. */
function decodeText(bytes: Uint8Array): string {
  const first = u8(bytes, 0);
  const part = first === 0x10 ? u16(bytes, 1) : first + 4;
  const isKnownPart = part >= 2 && part <= 15 && part !== 12;
  const encoding = ENCODINGS[first] ?? (isKnownPart ? `iso-8859-${part}` : "latin1");
  const text = new TextDecoder(encoding).decode(bytes.subarray(first === 0x10 ? 3 : first < 0x20 ? 1 : 0));
  return text.replace(/\p{Cc}/gu, "");
}

/** The first descriptor with a tag, in the loop whose length is at `at`. */
const descriptorAt = (section: Uint8Array, at: number, wanted: number): Uint8Array | undefined =>
  [...descriptorsIn(section.subarray(at + 2, at + 2 + (u16(section, at) & 0xfff)))].find(({ tag }) => tag === wanted)
    ?.data;

export function readNetworkName(nit: Uint8Array): string | undefined {
  const name = descriptorAt(nit, 8, NETWORK_NAME_TAG);
  return name && decodeText(name);
}

export function* readServiceNames(sdt: Uint8Array): Generator<{ number: number; name: string; provider: string }> {
  for (let at = 11; at + 5 <= sdt.length - 4; at += 5 + (u16(sdt, at + 3) & 0xfff)) {
    const data = descriptorAt(sdt, at + 3, SERVICE_TAG);
    if (!data) continue;
    const textAt = (from: number) => decodeText(data.subarray(from + 1, from + 1 + u8(data, from)));
    yield { number: u16(sdt, at), name: textAt(2 + u8(data, 1)), provider: textAt(1) };
  }
}
