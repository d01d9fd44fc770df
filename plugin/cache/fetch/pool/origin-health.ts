import type { OriginError, OriginRequest } from "../../../../adapters/origins/exchange.ts";
import type { Seconds } from "../../../../adapters/time.ts";

/** One failure is no verdict: a kept-alive connection may have been closed, and another mirror may yet answer. */
const FAULT_AFTER: Seconds = 1;
/** While the origin is in doubt and nothing else asks it, it is checked this often. */
const CHECK_EVERY: Seconds = 2;
/** A check may be refused only because the signature in its key has expired. So checks alone uphold a refusal no longer. */
const REFUSAL_TIMEOUT: Seconds = 300;

/** These say something of one title, and show that the origin works. */
const isAboutTitle = ({ code }: OriginError): boolean => code !== "origin-failed";

/** Whether the origin is failing now: it has given no sound answer since it began to fail. */
export class OriginHealth {
  /** The last request that had a sound answer. */
  #served: OriginRequest | undefined;
  #doubt: { readonly since: Seconds; request: OriginRequest; error: OriginError; failedAt: Seconds } | undefined;
  #check: OriginRequest | undefined;
  /** When a request that was no check last failed. */
  #harmedAt: Seconds = 0;

  /** The latest failure, once they have gone on for a while. */
  get fault(): OriginError | undefined {
    const doubt = this.#doubt;
    return doubt && doubt.failedAt - doubt.since >= FAULT_AFTER ? doubt.error : undefined;
  }

  answered(request: OriginRequest): void {
    this.#served = request;
    this.#doubt = undefined;
  }

  failed(request: OriginRequest, error: OriginError, now: Seconds): void {
    if (request !== this.#check) this.#harmedAt = now;
    const isStale = error.kind === "refusal" && now - this.#harmedAt > REFUSAL_TIMEOUT;
    this.#doubt =
      isAboutTitle(error) || isStale ? undefined : { since: this.#doubt?.since ?? now, request, error, failedAt: now };
  }

  /**
   * The request to make now, if one is due. It is for a byte that the origin has served, so that a title which it alone
   * refuses, or has broken, does not count against it. Each mirror gets its turn.
   */
  dueCheck(mirrors: number, now: Seconds): OriginRequest | undefined {
    const doubt = this.#doubt;
    if (!doubt || now - doubt.failedAt < CHECK_EVERY) return undefined;
    const { key, growing } = this.#served ?? doubt.request;
    this.#check = { key, growing, mirror: (doubt.request.mirror + 1) % mirrors, range: { from: 0, to: 1 } };
    return this.#check;
  }
}
