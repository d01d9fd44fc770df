/** Fresh memory costs more than the muxing does, so one buffer serves every stretch until the collector takes it. */
let kept: WeakRef<Buffer> | undefined;

/** The bytes of one stretch while it is made: first its PES packets, and then its transport packets. */
export class Workspace {
  bytes: Buffer = kept?.deref() ?? Buffer.alloc(0);
  end = 0;

  /** Makes room for this many bytes after `end`. `bytes` may then be another buffer. */
  reserve(count: number): void {
    if (this.end + count <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.end + count));
    this.bytes.copy(larger, 0, 0, this.end);
    this.bytes = larger;
    kept = new WeakRef(larger);
  }

  append(bytes: Uint8Array): void {
    this.reserve(bytes.length);
    this.bytes.set(bytes, this.end);
    this.end += bytes.length;
  }
}
