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

/** Plays a few seconds of transport stream. */
export async function showPreview(video: HTMLVideoElement, clip: Uint8Array): Promise<void> {
  closePreview(video);
  const movie = transmux(clip);
  if (!movie) throw new Error("There is no H.264 keyframe at this position. The preview shows H.264 only.");
  const codecs = muxjs.probe.tracks(movie.initSegment).map((track) => track.codec);
  const type = `video/mp4; codecs="${codecs}"`;
  if (!window.MediaSource?.isTypeSupported(type)) throw new Error(`This browser cannot play ${codecs.join(" with ")}.`);

  const source = new MediaSource();
  video.src = URL.createObjectURL(source);
  await once(source, "sourceopen");
  const buffer = source.addSourceBuffer(type);
  for (const part of [movie.initSegment, movie.data]) {
    buffer.appendBuffer(part);
    await once(buffer, "updateend");
    if (source.readyState !== "open") throw new Error("This browser cannot decode the title at this position.");
  }
  source.endOfStream();
  if (video.buffered.length === 0)
    throw new Error("A browser can start only at an IDR picture, and there is none here.");
  video.currentTime = video.buffered.start(0);
  video.hidden = false;
}
