import { spawnSync } from "node:child_process";

/** Decodes a stream made of fixtures with ffmpeg: the number on each picture, in display order, and any complaints. */
export function decodePictures(bytes: Uint8Array) {
  const cells = "crop=iw:8:0:4,scale=16:1:flags=area,format=gray";
  const video = ["-map", "0:v:0", "-vsync", "passthrough", "-vf", cells, "-f", "rawvideo", "-"];
  const audio = ["-map", "0:a?", "-f", "null", "/dev/null"];
  const ffmpeg = spawnSync("ffmpeg", ["-v", "error", "-f", "mpegts", "-i", "-", ...video, ...audio], { input: bytes });
  if (ffmpeg.error) throw ffmpeg.error;
  const numbers = Array.from({ length: ffmpeg.stdout.length / 16 }, (_, n) =>
    ffmpeg.stdout.subarray(n * 16, n * 16 + 16).reduce((number, cell) => number * 2 + (cell >> 7), 0),
  );
  return { numbers, errors: ffmpeg.stderr.toString() };
}
