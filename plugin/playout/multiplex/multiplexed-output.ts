import type { Destination } from "../../../adapters/destination.ts";
import type { Ticks } from "../../../adapters/mpegts/clock.ts";
import { Output } from "../output/output.ts";
import type { ProgramSlot } from "../program/pid-map.ts";
import type { Rates } from "./capacity.ts";
import type { CarrierParts } from "./carrier.ts";

/** What a programme's output needs of its multiplex. */
export interface Membership extends ProgramSlot {
  readonly destination: Destination;
  ownPids(): number[];
  /** Books other rates, or throws and changes nothing. */
  rebook(rates: Rates): void;
  onStart(): void;
  /** `tables` are the programme's last, in base64. */
  leave(tables: string | undefined): void;
}

/** A session's output in a multiplex. It has no socket, and its clock is the carrier's. */
export class MultiplexedOutput extends Output {
  readonly membership: Membership;
  readonly #carrier: Output;
  /** The carrier's time at this stream's time zero. */
  #origin: Ticks | undefined;

  constructor(carrier: Output, { pacers, clock }: CarrierParts, padSlack: Ticks, membership: Membership) {
    const destination = { ...membership.destination, protocol: "udp" } as const;
    super(pacers.engine, clock, { destination, bookedRate: 1, padSlack, silent: false, isMultiplexed: true });
    this.#carrier = carrier;
    this.membership = membership;
  }

  override get hasStarted(): boolean {
    return this.#origin !== undefined;
  }

  override get isPulled(): boolean {
    return this.#carrier.isPulled;
  }

  override get trouble() {
    return super.trouble ?? this.#carrier.trouble;
  }

  protected override elapsed(): Ticks {
    if (this.#origin === undefined || !this.#carrier.hasStarted) return super.elapsed();
    return Math.max(0, this.#carrier.now() - this.#origin);
  }

  override start(): void {
    const pids = Uint16Array.from(this.membership.ownPids());
    this.#origin = this.stream.startIn(this.#carrier.stream, this.restored?.origin ?? this.#carrier.now(), pids);
    this.membership.onStart();
  }

  override pull(): void {
    this.#carrier.pull();
  }

  /** Its packets leave in the carrier's datagrams, or are dropped with them. */
  override poll() {
    const { sentDatagrams, droppedDatagrams } = this.#carrier.poll();
    return Object.assign(super.poll(), { sentDatagrams, droppedDatagrams });
  }
}
