// MP4 files made by ffmpeg, and what ffmpeg decodes from a file.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll } from "vitest";
import { findMovie } from "../../../adapters/mp4/file.ts";
import { Mp4Index, readTables } from "../../../adapters/mp4/mp4-index.ts";
import { packetsOf } from "../../../adapters/remux/packet-plan.ts";

/** ffmpeg in a folder that is removed after the file's tests. */
export function studio() {
  const cwd = mkdtempSync(join(tmpdir(), "slicecast-"));
  afterAll(() => rmSync(cwd, { recursive: true }));
  const ffmpeg = (line: string) =>
    execFileSync("ffmpeg", ["-v", "error", "-y", ...line.split(/\s+/)], { cwd, maxBuffer: 1 << 28 });
  return {
    /** The line's last word is the file to make. */
    make(line: string) {
      ffmpeg(line);
      return readFileSync(join(cwd, line.split(" ").at(-1)));
    },
    pathOf(bytes: Uint8Array) {
      writeFileSync(join(cwd, "judged"), bytes);
      return join(cwd, "judged");
    },
    /** For each stream, its frames' times in seconds and their checksums. */
    frames(bytes: Uint8Array, options = "") {
      const line = `-c:a:3 mp2 -copyts -i ${this.pathOf(bytes)} -map 0:v? -map 0:a? -vsync passthrough -enc_time_base -1 ${options} -f framecrc -`;
      const text = ffmpeg(line).toString();
      return [...text.matchAll(/^#tb (\d+): (\d+)\/(\d+)/gm)].map(([, stream, over, under]) =>
        [...text.matchAll(new RegExp(`^${stream},.*?, *(-?\\d+),.*?(0x\\w+)`, "gm"))].map(([, pts, sum]) => ({
          time: (Number(pts) * Number(over)) / Number(under),
          sum,
        })),
      );
    },
  };
}

export const partsOf = (bytes: Buffer, size: number) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));

/** Remuxes a file that is in memory, with no cache. Media is read in parts of `partBytes`. */
export async function remuxer(bytes: Buffer, { write = packetsOf, partBytes = 1 << 30 } = {}) {
  const read = async (from: number, to: number) => bytes.subarray(from, to);
  const file = { length: bytes.length, read, expect() {} };
  const moov = await findMovie(file);
  const { tables, packed: inPlace } = readTables(await read(moov.offset, moov.offset + moov.size), bytes.length);
  const packed = Buffer.from(inPlace);
  const index = await Mp4Index.open(tables, moov, file);
  const readPacked = async (from: number, to: number) => packed.subarray(from, to);
  const readMedia = async ({ from, to }) => partsOf(await read(from, to), partBytes);
  const stretch = async (n: number) => write((await index.readStretch(n, { file, readPacked, readMedia }))());
  async function whole() {
    const stretches = [];
    for (let n = 0; n < index.count; n++) stretches.push(await stretch(n));
    return Buffer.concat(stretches);
  }
  return { index, stretch, whole };
}
