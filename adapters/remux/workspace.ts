import { RUN_FIELDS } from "./packet-runs.ts";

/** Fresh memory costs more than the muxing does, so one buffer serves every stretch until the collector takes it. */
let kept: WeakRef<Buffer> | undefined;
let keptRuns: WeakRef<Int32Array> | undefined;

/** The bytes of one stretch while it is made: first its PES packets, and then its transport packets. */
export class Workspace {
  bytes: Buffer = kept?.deref() ?? Buffer.alloc(0);
  end = 0;
  #runs: Int32Array = keptRuns?.deref() ?? new Int32Array(0);
  #runFields = 0;

  get runs(): Int32Array {
    return this.#runs.subarray(0, this.#runFields);
  }

  /** Of packets from `end` on. */
  addRun(from: number, size: number, header: number, flags: number): void {
    const at = this.#runFields;
    if (at === this.#runs.length) {
      const larger = new Int32Array(2 * at + 1024 * RUN_FIELDS);
      larger.set(this.#runs);
      this.#runs = larger;
      keptRuns = new WeakRef(larger);
    }
    const runs = this.#runs;
    runs[at] = this.end;
    runs[at + 1] = from;
    runs[at + 2] = size;
    runs[at + 3] = header;
    runs[at + 4] = flags;
    this.#runFields += RUN_FIELDS;
  }

  /** Makes room for this many bytes after `end`. `bytes` may then be another buffer. */
  reserve(count: number): void {
    if (this.end + count <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(2 * (this.end + count));
    this.bytes.copy(larger, 0, 0, this.end);
    this.bytes = larger;
    kept = new WeakRef(larger);
  }

  append(bytes: Uint8Array, from = 0, to = bytes.length): void {
    this.reserve(to - from);
    // A Buffer's own subarray() costs more than a small copy does.
    const part = to - from === bytes.length ? bytes : new Uint8Array(bytes.buffer, bytes.byteOffset + from, to - from);
    this.bytes.set(part, this.end);
    this.end += to - from;
  }
}
