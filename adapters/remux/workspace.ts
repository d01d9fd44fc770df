/** Fresh memory costs more than the work that is done in it, so one array serves every call until the collector takes it. */
export class Reused<T extends Uint8Array | Int32Array> {
  readonly #make: (length: number) => T;
  #kept: WeakRef<T> | undefined;

  constructor(make: (length: number) => T) {
    this.#make = make;
  }

  atLeast(length: number): T {
    const kept = this.#kept?.deref();
    if (kept && kept.length >= length) return kept;
    const larger = this.#make(2 * length);
    this.#kept = new WeakRef(larger);
    return larger;
  }

  /** With the contents of `smaller`. */
  grown(smaller: T, length: number): T {
    const larger = this.atLeast(length);
    larger.set(smaller);
    return larger;
  }
}

const reused = new Reused<Buffer>(Buffer.allocUnsafeSlow);

/** Bytes that are written one after another. They last until the next workspace is made. */
export class Workspace {
  bytes = reused.atLeast(0);
  end = 0;

  /** Makes room for this many bytes after `end`. `bytes` may then be another buffer. */
  reserve(count: number): void {
    if (this.end + count > this.bytes.length) this.bytes = reused.grown(this.bytes, this.end + count);
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.end);
    this.end += bytes.length;
  }
}
