import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { getOptions, setOptions } from "hls-parser";
import { afterEach, expect, test, vi } from "vitest";
import { SlicecastError } from "../../../adapters/errors.ts";
import { isPlaylist, MAX_PLAYLIST_BYTES, MAX_SEGMENTS, parsePlaylist } from "../../../adapters/hls/playlist.ts";
import { rankVariants } from "../../../adapters/hls/variants.ts";

const parse = (text) => parsePlaylist(Buffer.from(text));
const repeat = (count, line) => Array.from({ length: count }, (_, n) => line(n)).join("\n");

const MEDIA = `#EXTM3U
#EXT-X-TARGETDURATION:4
#EXT-X-MEDIA-SEQUENCE:7
#EXT-X-KEY:METHOD=NONE
#EXTINF:4,
#EXT-X-BYTERANGE:1000@50
All.ts?Token=x
#EXT-X-BYTERANGE:500
#EXTINF:3.5,
All.ts?Token=x
#EXT-X-GAP
#EXTINF:4,
gone.ts
#EXT-X-DISCONTINUITY
#EXTINF:2,
../电影.ts
#EXT-X-ENDLIST
`;
const MASTER = `#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="apart",NAME="en",URI="en.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="within",NAME="main"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="within",NAME="fr",URI="fr.m3u8"
#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH=7000000,URI="keyframes.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=1000000
low.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=9000000,AUDIO="apart"
silent.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=3000000,CODECS="avc1.640020,mp4a.40.2",AUDIO="within"
high.m3u8
#EXT-X-STREAM-INF:BANDWIDTH=64000,CODECS="mp4a.40.2"
sound.m3u8
`;

afterEach(() => vi.restoreAllMocks());

test("a media playlist gives each segment's place, bytes and breaks", async () => {
  expect(await parse(MEDIA)).toMatchObject({
    sequence: 7,
    duration: 13.5,
    targetDuration: 4,
    ended: true,
    unsupported: undefined,
    segments: [
      { uri: "All.ts?Token=x", start: 0, range: { from: 50, to: 1050 }, gap: false, discontinuous: false },
      { start: 4, duration: 3.5, range: { from: 1050, to: 1550 } },
      { uri: "gone.ts", gap: true, range: undefined },
      { uri: "../电影.ts", start: 11.5, discontinuous: true },
    ],
  });
});

test.each([
  ["a byte order mark", (text) => `\ufeff${text}`],
  ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
  ["bare CR", (text) => text.replaceAll("\n", "\r")],
  ["blank lines and indents", (text) => `\n${text.replaceAll("\n", " \n\n\t")}`],
  ["comments, also before the header", (text) => `# saved by a tool\n${text.replaceAll("\n", "\n## note\n")}`],
  ["tags in lower case", (text) => text.replace(/^#[^"\n]*/gm, (tag) => tag.toLowerCase())],
  ["blanks round a colon", (text) => text.replace(/^(#[\w-]+):/gm, "$1 : ")],
  ["durations with no comma", (text) => text.replaceAll(",\n", "\n")],
  ["segment titles in Chinese", (text) => text.replaceAll(",\n", ",第一集 100%\n")],
  ["gzip", (text) => gzipSync(text)],
  ["no last newline", (text) => text.trimEnd()],
  ["tags that it has no use for", (text) => text.replace("\n", "\n#EXT-X-DATERANGE\n#EXT-X-CUE-IN\n#EXT-NEW:1\n")],
])("a playlist saved with %s reads the same", async (_, save) => {
  for (const text of [MEDIA, MASTER]) {
    expect(isPlaylist(Buffer.from(save(text)))).toBe(true);
    expect(await parse(save(text))).toEqual(await parse(text));
  }
});

test("a transport stream or a web page that mentions the header is no playlist", () => {
  expect(isPlaylist(Buffer.from("G@\0\x10\n#EXTM3U"))).toBe(false);
  expect(isPlaylist(Buffer.from("<html>\n#EXTM3U"))).toBe(false);
  expect(isPlaylist(Buffer.alloc(0))).toBe(false);
});

test.each([
  ["UTF-16", Buffer.from(`\ufeff${MEDIA}`, "utf16le"), /not UTF-8/],
  ["a URI in GBK", Buffer.from("#EXTM3U\n#EXTINF:1,\n\xb5\xe7\xd3\xb0.ts", "latin1"), /not UTF-8/],
  ["no header", "#EXTINF:1,\na.ts", /does not start with #EXTM3U/],
  ["a list of channels", "#EXTM3U\n#EXTINF:-1,News\nnews.ts?key=secret", /news\.ts has no EXTINF/],
  ["a URI with no duration", "#EXTM3U\na.ts", /a\.ts has no EXTINF/],
  ["a range with nothing to follow", "#EXTM3U\n#EXTINF:1,\n#EXT-X-BYTERANGE:9\na.ts", /BYTERANGE of a\.ts/],
  ["variants and segments", `${MASTER}#EXTINF:1,\na.ts`, /both variants and segments/],
  ["a variant with no URI", "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1", /no URI/],
  ["a variant with no rate", '#EXTM3U\n#EXT-X-STREAM-INF:CODECS="a"\na.m3u8', /no BANDWIDTH/],
  ["a sequence number too large to count from", "#EXTM3U\n#EXT-X-MEDIA-SEQUENCE:1e18", /out of range/],
  ["too many bytes", Buffer.alloc(MAX_PLAYLIST_BYTES + 1), /the limit is/],
  ["gzip of too many bytes", gzipSync(Buffer.alloc(MAX_PLAYLIST_BYTES + 1)), /gzip.*limit/],
  ["gzip that is cut short", gzipSync(MEDIA).subarray(0, 60), /gzip data is damaged/],
  ["too long a line", `#EXTM3U\n#${"x".repeat(100_000)}`, /a line of more than/],
  ["too many segments", `#EXTM3U\n${"#EXTINF:1\na\n".repeat(MAX_SEGMENTS + 1)}`, /more than 200000 segments/],
  ["too many variants", `#EXTM3U\n${"#EXT-X-STREAM-INF:BANDWIDTH=1\na\n".repeat(300)}`, /more than 512 lines/],
  ["tags without end", `#EXTM3U\n${"#EXT-X-GAP\n".repeat(10_000)}`, /run of tags/],
])("%s is refused with the cause", async (_, text, detail) => {
  await expect(parse(text)).rejects.toMatchObject({ code: "invalid-playlist", detail: expect.stringMatching(detail) });
});

test.each([
  ['#EXT-X-KEY:METHOD=SAMPLE-AES,URI="k"', /encrypted.*SAMPLE-AES.*Package it in the clear, or with METHOD=AES-128/],
  ['#EXT-X-KEY:METHOD=AES-128,URI="k",KEYFORMAT="com.example.drm"', /DRM.*com.example.drm/],
  ["#EXT-X-I-FRAMES-ONLY", /only keyframes/],
])("%s marks the whole playlist, however late it comes", async (tag, reason) => {
  const clear = repeat(5000, (n) => `#EXTINF:2,\n${n}.ts`);
  expect((await parse(`#EXTM3U\n${clear}\n${tag}\n#EXTINF:2,\nlast.ts`)).unsupported).toMatch(reason);
});

test("a key and an initialization section hold until the next, across the pieces of a long playlist", async () => {
  const { segments, unsupported } = await parse(`#EXTM3U
#EXT-X-MAP:URI="Clear.mp4",BYTERANGE="10@5"
#EXT-X-KEY:METHOD=AES-128,URI="One",IV=0x102
#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://x",KEYFORMAT="com.example.drm"
${repeat(5000, (n) => `#EXTINF:2,\n${n}.m4s`)}
#EXT-X-KEY:METHOD=SAMPLE-AES,URI="skd://x",KEYFORMAT="com.example.drm"
#EXT-X-KEY:METHOD=AES-128,URI="Two",KEYFORMAT="identity"
#EXT-X-MAP:URI="Sealed.mp4",BYTERANGE="16"
#EXT-X-KEY:METHOD=NONE
#EXTINF:2,
last.m4s`);
  expect(unsupported).toBeUndefined();
  expect(segments.slice(-2)).toMatchObject([
    {
      encryption: { uri: "One", iv: Uint8Array.of(...Array(14).fill(0), 1, 2) },
      init: { uri: "Clear.mp4", range: { from: 5, to: 15 }, encryption: undefined },
    },
    { encryption: undefined, init: { range: { from: 0, to: 16 }, encryption: { uri: "Two", iv: undefined } } },
  ]);
});

test("a long playlist lets the event loop turn, and its byte ranges run on unbroken", async () => {
  const segments = repeat(39_999, () => "#EXTINF:2,\n#EXT-X-BYTERANGE:188\nall.ts");
  let turns = 0;
  const turn = () => {
    turns++;
    pending = setImmediate(turn);
  };
  let pending = setImmediate(turn);
  const playlist = await parse(`#EXTM3U\n#EXTINF:2,\n#EXT-X-BYTERANGE:188@0\nall.ts\n${segments}`);
  clearImmediate(pending);
  expect(turns).toBeGreaterThan(40);
  expect(playlist.segments).toHaveLength(40_000);
  expect(playlist.segments.every(({ range, start }, n) => range.from === n * 188 && start === n * 2)).toBe(true);
  expect(playlist).toMatchObject({ targetDuration: 2, ended: false });
});

test("parsing logs nothing, and leaves a host's hls-parser options as they were", async () => {
  const logged = vi.spyOn(console, "error");
  for (const strictMode of [true, false]) {
    setOptions({ strictMode });
    const before = getOptions();
    await parse("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:9.5,\nlonger-than-the-target.ts");
    await expect(parse("#EXTM3U\n#EXT-X-KEY")).rejects.toThrow(SlicecastError);
    expect(getOptions()).toEqual(before);
  }
  expect(logged).not.toHaveBeenCalled();
});

test("variants rank by rate, without those that lack pictures", async () => {
  const master = await parse(MASTER);
  const uris = (limit) => rankVariants(master, limit).map((variant) => variant.uri);
  expect(uris(undefined)).toEqual(["silent.m3u8", "high.m3u8", "low.m3u8"]);
  expect(uris(3_000_000)).toEqual(["high.m3u8", "low.m3u8"]);
  expect(uris(2_999_999)).toEqual(["low.m3u8"]);
  expect(() => uris(500_000)).toThrow(/the lowest needs 1000000/);
});

test("a variant has the sound of its group, with the default first", async () => {
  const { variants } = await parse(MASTER.replace('NAME="fr"', 'NAME="fr",LANGUAGE="fr",DEFAULT=YES'));
  expect(variants[2].audio).toEqual([{ uri: "fr.m3u8", language: "fr" }, {}]);
});

test("a radio station plays its best sound", async () => {
  const master = await parse('#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=64000,CODECS="mp4a.40.2"\nsound.m3u8');
  expect(rankVariants(master)).toMatchObject([{ uri: "sound.m3u8" }]);
});

test("a damaged playlist is either sound or refused as invalid", async () => {
  const pieces = [...`${MEDIA}${MASTER}`.split(/(?<=[\n:,=@])/), "", "-", "1e999", "\n", '"', "\0", "."];
  const edit = fc.tuple(fc.nat(), fc.nat(12), fc.oneof(fc.constantFrom(...pieces), fc.string({ unit: "binary" })));
  const outcomes = { media: 0, master: 0, refused: 0 };
  const property = fc.asyncProperty(
    fc.constantFrom(MEDIA, MASTER),
    fc.array(edit, { maxLength: 4 }),
    async (text, edits) => {
      for (const [at, cut, added] of edits) {
        text = text.slice(0, at % text.length) + added + text.slice((at % text.length) + cut);
      }
      const playlist = await parse(text).catch((error) => expect(error.code).toBe("invalid-playlist") && undefined);
      outcomes[playlist?.kind ?? "refused"]++;
      for (const { uri, bandwidth } of playlist?.variants ?? []) {
        expect(uri.length > 0 && Number.isFinite(bandwidth)).toBe(true);
      }
      if (playlist?.kind !== "media") return;
      expect(Number.isSafeInteger(playlist.sequence) && playlist.targetDuration > 0).toBe(true);
      let position = 0;
      for (const { start, duration, range } of playlist.segments) {
        expect(start === position && duration >= 0).toBe(true);
        if (range) expect(Number.isSafeInteger(range.to) && range.from >= 0 && range.from < range.to).toBe(true);
        position += duration;
      }
      expect(playlist.duration).toBe(position);
      expect(position).toBeLessThan(Number.POSITIVE_INFINITY);
    },
  );
  await fc.assert(property, { seed: 8216, numRuns: 4000 });
  expect(Math.min(...Object.values(outcomes))).toBeGreaterThan(400);
});
