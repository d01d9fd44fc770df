import { PACKET_BYTES, pidOf } from "../../../adapters/mpegts/packet.ts";
import { SectionReader, sectionPackets, versionOf } from "../../../adapters/mpegts/sections.ts";

export function sectionsOn(pid: number, packets: Uint8Array): Buffer[] {
  const reader = new SectionReader();
  const sections: Buffer[] = [];
  for (let at = 0; at < packets.length; at += PACKET_BYTES) {
    if (pidOf(packets, at) === pid) sections.push(...reader.read(packets, at));
  }
  return sections;
}

/**
 * The packets of a table that follows the tables `before` on the wire. It has a new version exactly when its bytes are
 * new, so the tables themselves are all that must be remembered.
 */
export function nextVersion(before: Uint8Array, pid: number, write: (version: number) => Buffer[]): Buffer {
  const last = sectionsOn(pid, before);
  const version = last[0] ? versionOf(last[0]) : 0;
  const same = write(version);
  const sections = last.length === 0 || Buffer.concat(same).equals(Buffer.concat(last)) ? same : write(version + 1);
  return Buffer.concat(sections.map((section) => sectionPackets(pid, section)));
}
