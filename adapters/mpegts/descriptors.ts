// Descriptor loops (ISO 13818-1, 2.6), and the descriptors that name a language or a PID.
import { NULL_PID, u8, u16 } from "./packet.ts";

export interface Descriptor {
  readonly tag: number;
  readonly data: Uint8Array;
}

const CA_TAG = 0x09;
/** The bytes of each entry, which starts with its language: ISO 639, VBI teletext, teletext and DVB subtitling. */
const LANGUAGE_ENTRY_BYTES: Readonly<Record<number, number>> = { 0x0a: 4, 0x46: 5, 0x56: 5, 0x59: 8 };

export function* descriptorsIn(loop: Uint8Array): Generator<Descriptor> {
  for (let at = 0; at + 2 <= loop.length; at += 2 + u8(loop, at + 1)) {
    yield { tag: u8(loop, at), data: loop.subarray(at + 2, at + 2 + u8(loop, at + 1)) };
  }
}

export const writeDescriptors = (descriptors: readonly Descriptor[]): Buffer =>
  Buffer.from(descriptors.flatMap(({ tag, data }) => [tag, data.length, ...data]));

/** The ISO 639-2 codes that a stream's descriptors state, in lower case. "und" states none. */
export function languagesIn(loop: Uint8Array): string[] {
  const codes = [...descriptorsIn(loop)].flatMap(({ tag, data }) => {
    const entryBytes = LANGUAGE_ENTRY_BYTES[tag];
    if (!entryBytes) return [];
    return Array.from({ length: Math.floor(data.length / entryBytes) }, (_, n) =>
      String.fromCharCode(...data.subarray(n * entryBytes, n * entryBytes + 3)).toLowerCase(),
    );
  });
  return codes.filter((code) => /^[a-z]{3}$/.test(code) && code !== "und");
}

/** A language has up to three codes, such as "de", "deu" and "ger". */
export const isSameLanguage = (a: string, b: string): boolean =>
  a === b || Intl.getCanonicalLocales(a)[0] === Intl.getCanonicalLocales(b)[0];

/** A descriptor with the null PID names no ECMs. ISDB marks the clear streams of a scrambled programme that way. */
function ecmPidOf({ tag, data }: Descriptor): number | undefined {
  const pid = tag === CA_TAG && data.length >= 4 ? u16(data, 2) & 0x1fff : NULL_PID;
  return pid === NULL_PID ? undefined : pid;
}

/** The PIDs that a PMT's CA descriptors name. */
export const ecmPidsIn = (loop: Uint8Array): number[] => [...descriptorsIn(loop)].flatMap((one) => ecmPidOf(one) ?? []);

/** The loop with each CA descriptor naming its ECMs' new PID. One whose PID has no new one is left out. */
export const withEcmPids = (loop: Uint8Array, pids: ReadonlyMap<number, number>): Buffer =>
  writeDescriptors(
    [...descriptorsIn(loop)].flatMap((descriptor) => {
      const from = ecmPidOf(descriptor);
      if (from === undefined) return descriptor;
      const to = pids.get(from);
      if (to === undefined) return [];
      const data = Buffer.from(descriptor.data);
      data.writeUInt16BE((u16(data, 2) & 0xe000) | to, 2);
      return { tag: CA_TAG, data };
    }),
  );
