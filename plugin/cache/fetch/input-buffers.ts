const SMALLEST_KEPT = 64 << 10;
const SIZE_STEP = 512 << 10;
const MOST_KEPT_BYTES = 64 << 20;

/** Buffers for recipes' input. To fault in a new one for each would cost more than most recipes do. */
export class InputBuffers {
  #free: ArrayBufferLike[] = [];

  take(length: number): Buffer {
    if (length < SMALLEST_KEPT) return Buffer.allocUnsafe(length);
    const n = this.#free.findLastIndex(
      ({ byteLength }) => byteLength >= length && byteLength <= 2 * length + SIZE_STEP,
    );
    const [free] = n < 0 ? [] : this.#free.splice(n, 1);
    return Buffer.from(free ?? Buffer.allocUnsafeSlow(Math.ceil(length / SIZE_STEP) * SIZE_STEP).buffer, 0, length);
  }

  give({ buffer, length }: Buffer): void {
    if (length < SMALLEST_KEPT) return;
    this.#free.push(buffer);
    while (this.#free.reduce((sum, { byteLength }) => sum + byteLength, 0) > MOST_KEPT_BYTES) this.#free.shift();
  }

  /** Lets go of the one that has been idle longest. */
  sweep(): void {
    this.#free.shift();
  }

  clear(): void {
    this.#free = [];
  }
}
