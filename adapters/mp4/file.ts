// The boxes at the top level of a file that is read by range.
import { SlicecastError } from "../errors.ts";
import { damaged, type Header, headerAt, LONGEST_HEADER_BYTES, printable } from "./box.ts";

export interface RangedFile {
  readonly length: number;
  /** The bytes `[from, to)`, as far as there are any. */
  read(from: number, to: number): Promise<Buffer>;
  /** These are about to be read, so one request can bring them all. */
  expect(from: number, to: number): void;
}

export interface PlacedBox extends Header {
  readonly offset: number;
}

/** Each may cost a request, so a file cannot have any number between two that matter. */
const MOST_IDLE_BOXES = 256;
const MOST_INDEX_BYTES = 128 << 20;
/** What follows the media is taken for the index if it is no larger than this. */
const LIKELY_INDEX_BYTES = 32 << 20;

async function boxAt(file: RangedFile, offset: number): Promise<PlacedBox> {
  return { ...headerAt(await file.read(offset, offset + LONGEST_HEADER_BYTES), 0, file.length - offset), offset };
}

/** The first box of one of these types from `from` on. `onPass` hears where each other box ends. */
export async function findBox(
  file: RangedFile,
  from: number,
  types: readonly string[],
  onPass?: (box: PlacedBox) => void,
): Promise<PlacedBox | undefined> {
  for (let offset = from, n = 0; offset + 8 <= file.length; n++) {
    if (n === MOST_IDLE_BOXES) throw damaged(`it has more than ${MOST_IDLE_BOXES} boxes in a row that index nothing`);
    const box = await boxAt(file, offset);
    if (types.includes(box.type)) return checked(box, file);
    onPass?.(box);
    offset += box.size;
  }
  return undefined;
}

function checked(box: PlacedBox, file: RangedFile): PlacedBox {
  if (box.offset + box.size > file.length) throw damaged(`it ends inside a ${printable(box.type)} box`);
  if (box.size <= MOST_INDEX_BYTES) return box;
  const detail = `Its ${printable(box.type)} box has ${box.size} bytes, and the limit is ${MOST_INDEX_BYTES}.`;
  throw new SlicecastError("unsupported-media", detail);
}

export async function findMovie(file: RangedFile): Promise<PlacedBox> {
  const moov = await findBox(file, 0, ["moov", "moof"], ({ type, offset, size }) => {
    if (type === "mdat" && file.length - offset - size <= LIKELY_INDEX_BYTES) file.expect(offset + size, file.length);
  });
  if (moov?.type === "moov") return moov;
  const detail = moov
    ? "It is one segment of an MP4, with no index. Play the playlist that lists it."
    : 'It is an MP4 with no index (a "moov" box), so it is cut short or still being written. Copy it again.';
  throw new SlicecastError("invalid-media", detail);
}
