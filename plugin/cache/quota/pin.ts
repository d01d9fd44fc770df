import type { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import type { BlockSource, Waiter } from "../fetch/block-source.ts";
import type { Block, CachedBlock, CachedVersion } from "../store/block.ts";
import type { Claim } from "./quota.ts";
import type { Pin } from "./reserve.ts";

export interface PinOwner {
  readonly patient: boolean;
  admit(pin: BlockPin): boolean;
  /** The pin no longer waits for memory, or for its block. */
  withdraw(pin: BlockPin, block: CachedBlock | undefined): void;
}

/** It waits first for memory, as a `Claim`, and then for its bytes, as a `Waiter`. Mostly it does neither. */
export class BlockPin implements Pin, Claim, Waiter {
  block: Block | undefined = undefined;
  error: SlicecastError | undefined = undefined;
  /** Set from when it has memory until it is released or fails. */
  held: CachedBlock | undefined = undefined;
  /** Set if its block was missing. */
  source: BlockSource | undefined = undefined;
  readonly version: CachedVersion;
  readonly index: number;
  readonly deadline: Seconds;
  readonly ahead: boolean;
  readonly #owner: PinOwner;
  #callback: (() => void) | undefined = undefined;

  constructor(owner: PinOwner, version: CachedVersion, index: number, deadline: Seconds, ahead: boolean) {
    this.#owner = owner;
    this.version = version;
    this.index = index;
    this.deadline = deadline;
    this.ahead = ahead;
  }

  get patient(): boolean {
    return this.#owner.patient;
  }

  admit(): boolean {
    return this.#owner.admit(this);
  }

  onSettled(callback: () => void): void {
    const earlier = this.#callback;
    this.#callback = earlier
      ? () => {
          earlier();
          callback();
        }
      : callback;
  }

  hurry(deadline: Seconds): void {
    if (this.held && !this.block) this.source?.hurry(this.held, deadline);
  }

  release(): void {
    this.#callback = undefined;
    this.#unpin();
  }

  settle(block: Block): void {
    this.block = block;
    this.#notify();
  }

  fail(error: SlicecastError): void {
    this.error = error;
    this.#unpin();
    this.#notify();
  }

  #unpin(): void {
    const { held } = this;
    this.held = undefined;
    this.#owner.withdraw(this, held);
  }

  /** Later, so that the callback never finds the cache in the middle of a change. */
  #notify(): void {
    if (this.#callback) queueMicrotask(() => this.#callback?.());
  }
}
