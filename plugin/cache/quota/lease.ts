import type { Seconds } from "../../../adapters/time.ts";
import { closedError } from "../fetch/pool/origin-pool.ts";
import type { CachedBlock } from "../store/block.ts";
import type { Version } from "../store/version.ts";
import { Account } from "./account.ts";
import type { Claim, Quota } from "./quota.ts";
import type { Lease, Pin, Reserve } from "./reserve.ts";

interface LeaseWait {
  readonly signal?: AbortSignal | undefined;
  readonly patient?: boolean | undefined;
}

export class WorkLease extends Account implements Lease {
  /** The booking that has absorbed it. */
  successor: (Reserve & Account) | undefined;

  static take(quota: Quota, wanted: number, { signal, patient }: LeaseWait): Promise<WorkLease> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      if (quota.closed) throw closedError();
      const abort = (): void => {
        quota.dequeue(claim);
        reject(signal?.reason);
      };
      const claim: Claim = {
        admit() {
          const blocks = Math.max(1, Math.min(Math.ceil(wanted), quota.largestLease));
          if (!quota.canLend(blocks)) return false;
          signal?.removeEventListener("abort", abort);
          resolve(new WorkLease(quota, blocks));
          return true;
        },
        fail(error) {
          signal?.removeEventListener("abort", abort);
          reject(error);
        },
      };
      if (quota.queued === 0 && claim.admit()) return;
      signal?.addEventListener("abort", abort);
      quota.enqueue(claim, patient ? "urgent" : "ordinary");
    });
  }

  private constructor(quota: Quota, blocks: number) {
    super(quota);
    quota.grant(this.allotment, blocks);
  }

  /** A lease that sat out an outage would keep memory from those whose titles are cached. */
  get patient(): boolean {
    return this.successor !== undefined;
  }

  get blocks(): number {
    return this.allotment.granted;
  }

  get hasRoom(): boolean {
    return this.successor?.hasRoom ?? this.fits();
  }

  override get isShort(): boolean {
    return this.successor?.isShort ?? !this.hasRoom;
  }

  pin(version: Version, offset: number, deadline: Seconds, ahead = false): Pin {
    return this.successor?.pin(version, offset, deadline, ahead) ?? this.request(version, offset, deadline, ahead);
  }

  override unpin(block: CachedBlock): void {
    if (this.successor) this.successor.unpin(block);
    else super.unpin(block);
  }

  release(): void {
    this.quota.grant(this.allotment, 0);
  }

  protected fits(): boolean {
    return this.pins.size < this.blocks;
  }
}
