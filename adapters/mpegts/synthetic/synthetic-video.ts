// The order of a generated title's pictures, and the headers by which each codec tells their types. Nothing decodes.

export type VideoCodec = "mpeg2" | "h264" | "hevc" | "avs" | "avs2" | "avs3";

export interface Picture {
  readonly type: "I" | "P" | "B";
  /** Its place in its group's display order. */
  readonly shown: number;
  /** In an open group: the keyframe, and the B pictures that are shown before it. */
  readonly open: boolean;
}

/** A group's pictures in decode order. */
export function groupOfPictures(size: number, bFrames: number, open: boolean): Picture[] {
  const pictures: Picture[] = [];
  for (let from = 0; from < size; from = pictures.length) {
    const anchor = Math.min(size - 1, from === 0 && !open ? 0 : from + bFrames);
    const leading = open && from === 0;
    pictures.push({ type: from === 0 ? "I" : "P", shown: anchor, open: leading });
    for (let shown = from; shown < anchor; shown++) pictures.push({ type: "B", shown, open: leading });
  }
  return pictures;
}

/** Joins units, each given in hex from the byte after its start code. */
const units = (...list: (string | false)[]): string => list.map((unit) => (unit ? `000001${unit}` : "")).join("");

function mpeg2({ type, shown, open }: Picture): string {
  const referenceAndType = ((shown % 1024) << 6) | ({ I: 1, P: 2, B: 3 }[type] << 3) | 7;
  const sequence = units("b32d024023ffffe380", "b5148200010000", `b8000800${open ? "00" : "40"}`);
  const picture = units(`00${referenceAndType.toString(16).padStart(4, "0")}fff8`, "b58ffff34180", "0112");
  return type === "I" ? sequence + picture : picture;
}

function h264({ type, open }: Picture): string {
  if (type !== "I") return `00${type === "P" ? units("0930", "419a") : units("0950", "019e")}`;
  const recoveryPoint = open && "060601c480";
  return `00${units("0910", "674d401eeca05a093220", "68ebecb2", recoveryPoint, open ? "4188" : "6588")}`;
}

function hevc({ type, open }: Picture): string {
  if (type === "P") return `00${units("460130", "0201d0")}`;
  if (type === "B") return `00${units("460150", open ? "1001e0" : "0001e0")}`;
  return `00${units("460110", "40010c01ffff", "4201010160", "4401c172", open ? "2a01ac" : "2601ac")}`;
}

/** The three generations differ in how many bits come before an inter picture's type. */
const avs =
  (profile: string, p: string, b: string) =>
  ({ type }: Picture): string =>
    type === "I" ? units(`b0${profile}8b4048`, "b3ffffffff", "00ff") : units(`b6${type === "P" ? p : b}`, "00ff");

export const VIDEO: Record<VideoCodec, { streamType: number; headers(picture: Picture): string }> = {
  mpeg2: { streamType: 0x02, headers: mpeg2 },
  h264: { streamType: 0x1b, headers: h264 },
  hevc: { streamType: 0x24, headers: hevc },
  avs: { streamType: 0x42, headers: avs("2020", "ffff7f", "ffffbf") },
  avs2: { streamType: 0xd2, headers: avs("2042", "ffffffff7f", "ffffffffbf") },
  avs3: { streamType: 0xd4, headers: avs("226a", "ffffffffbf", "ffffffffdf") },
};
