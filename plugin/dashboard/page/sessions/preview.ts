/** The part of mux.js that the page uses. It has no types of its own. */
declare const muxjs: {
  Transmuxer: new () => {
    on(event: "data", listener: (movie: Movie) => void): void;
    push(bytes: Uint8Array): void;
    flush(): void;
  };
  probe: { tracks(init: Uint8Array): { codec: string }[] };
};

interface Movie {
  type: "audio" | "video" | "combined";
  initSegment: Uint8Array<ArrayBuffer>;
  data: Uint8Array<ArrayBuffer>;
}

const once = (target: EventTarget, event: string): Promise<Event> =>
  new Promise((resolve) => target.addEventListener(event, resolve, { once: true }));

function transmux(clip: Uint8Array): Movie | undefined {
  const movies: Movie[] = [];
  const transmuxer = new muxjs.Transmuxer();
  transmuxer.on("data", (movie) => movies.push(movie));
  transmuxer.push(clip);
  transmuxer.flush();
  return movies.find((movie) => movie.type !== "audio");
}

export function closePreview(video: HTMLVideoElement): void {
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
  video.hidden = true;
}

const CODEC_NAMES: Record<string, string> = { mpeg1: "MPEG-1", mpeg2: "MPEG-2", mpeg4: "MPEG-4 part 2", vc1: "VC-1" };
const OPEN_GOP = "The title has open GOPs here. A browser can start only at an IDR picture; a set-top box needs none.";
const UNDECODABLE = "The browser's H.264 decoder refuses this clip, which may be damaged.";

/** Why a clip with this kind of video is not worth trying. */
function obstacleOf(video: string): string | undefined {
  if (video === "h264" || video === "unknown") return undefined;
  if (video === "none") return "The title has no video.";
  if (video === "scrambled") return "The title is scrambled.";
  return `The title's video is ${CODEC_NAMES[video] ?? video.toUpperCase()}, and the preview shows H.264 only.`;
}

/** Plays a few seconds of transport stream. `onError` is told if that fails once it has begun. */
export async function showPreview(
  video: HTMLVideoElement,
  clip: Response,
  onError: (message: string) => void,
): Promise<void> {
  closePreview(video);
  const obstacle = obstacleOf(clip.headers.get("slicecast-video") ?? "unknown");
  if (obstacle) throw new Error(obstacle);
  const failure = (clip.headers.get("slicecast-keyframe") ?? "closed") === "closed" ? UNDECODABLE : OPEN_GOP;
  video.onerror = () => {
    closePreview(video);
    onError(failure);
  };
  const movie = transmux(new Uint8Array(await clip.arrayBuffer()));
  if (!movie) throw new Error(failure === OPEN_GOP ? failure : "The clip has no H.264 picture.");
  const codecs = muxjs.probe.tracks(movie.initSegment).map((track) => track.codec);
  const type = `video/mp4; codecs="${codecs}"`;
  if (!window.MediaSource?.isTypeSupported(type))
    throw new Error(`The title is coded as ${codecs.join(" with ")}, for which this browser has no decoder.`);

  const source = new MediaSource();
  video.src = URL.createObjectURL(source);
  await once(source, "sourceopen");
  const buffer = source.addSourceBuffer(type);
  for (const part of [movie.initSegment, movie.data]) {
    buffer.appendBuffer(part);
    await once(buffer, "updateend");
    if (source.readyState !== "open") throw new Error(failure);
  }
  source.endOfStream();
  if (video.buffered.length === 0) throw new Error(failure);
  video.currentTime = video.buffered.start(0);
  video.hidden = false;
}
