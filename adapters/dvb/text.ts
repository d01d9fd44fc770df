// DVB's coding of names (EN 300 468, annex A).

const UTF8_TABLE = 0x15;

/** Plain ASCII is written as it is, which every receiver reads. Any other text is marked as UTF-8. */
export const encodeText = (text: string): Buffer =>
  /^[\x20-\x7e]*$/.test(text) ? Buffer.from(text) : Buffer.concat([Buffer.of(UTF8_TABLE), Buffer.from(text)]);
