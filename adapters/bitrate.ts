/** Bits a second, to four figures. */
export function formatBitrate(bitrate: number): string {
  const [value, unit] = bitrate < 1e9 ? [bitrate / 1e6, "Mb/s"] : [bitrate / 1e9, "Gb/s"];
  return `${Number(value.toPrecision(4))} ${unit}`;
}
