// Burstiness, as the buffer that a switch port would need. Datagrams leave the sender's link one after another, and
// each destination host's then wait for a slower port, in a queue with no limit.
import { createHistogram } from "node:perf_hooks";
import type { Seconds } from "../../../adapters/time.ts";
import type { PortQueueReport } from "../report.ts";

/** In bits a second: a QAM's port, and an edge's link. */
export const DEFAULT_PORT_SPEED = 1e9;
const LINK_SPEED = 10e9;
/** Ethernet, IPv4 and UDP. */
export const FRAME_HEADER_BYTES = 42;
/** Sockets are read in turn, so datagrams are held for this long to put them in order. */
const REORDER_TIME: Seconds = 0.25;
const MOST_HELD = 1 << 18;

type Host = string | number;

export class PortQueue {
  readonly #portSpeed: number;
  readonly #linkSpeed: number;
  readonly #held: { time: Seconds; bytes: number; host: Host }[] = [];
  #sortAt: Seconds = -Infinity;
  #linkFreeAt: Seconds = -Infinity;
  readonly #ports = new Map<Host, { freeAt: Seconds; backlogs: ReturnType<typeof createHistogram> }>();

  constructor(portSpeed = DEFAULT_PORT_SPEED) {
    this.#portSpeed = portSpeed;
    this.#linkSpeed = Math.max(LINK_SPEED, portSpeed);
  }

  /** Takes a datagram's arrival and the size of its UDP payload, roughly in order of time. */
  add(time: Seconds, payloadBytes: number, host: Host = 0): void {
    const count = this.#held.push({ time, bytes: payloadBytes + FRAME_HEADER_BYTES, host });
    if (time < this.#sortAt && count < MOST_HELD) return;
    this.#release(count < MOST_HELD ? time - REORDER_TIME : Infinity);
    this.#sortAt = time + REORDER_TIME;
  }

  /** The figures of the worst host; null if nothing came. */
  finish(): PortQueueReport | null {
    this.#release(Infinity);
    const all = [...this.#ports.values()].map(({ backlogs }) => backlogs);
    if (all.length === 0) return null;
    return {
      portSpeed: this.#portSpeed,
      queueBytes: Math.max(...all.map((backlogs) => Math.min(backlogs.max, backlogs.percentile(95)))) - 1,
      worstQueueBytes: Math.max(...all.map(({ max }) => max)) - 1,
    };
  }

  #release(before: Seconds): void {
    const later = this.#held.sort((a, b) => a.time - b.time).findIndex(({ time }) => time >= before);
    for (const { time, bytes, host } of this.#held.splice(0, later < 0 ? Infinity : later)) {
      const arrival = Math.max(time, this.#linkFreeAt);
      this.#linkFreeAt = arrival + (bytes * 8) / this.#linkSpeed;
      let port = this.#ports.get(host);
      if (!port) {
        port = { freeAt: arrival, backlogs: createHistogram() };
        this.#ports.set(host, port);
      }
      const wait = Math.max(0, port.freeAt - arrival);
      // A histogram takes no zero.
      port.backlogs.record(1 + Math.round((wait * this.#portSpeed) / 8));
      port.freeAt = arrival + wait + (bytes * 8) / this.#portSpeed;
    }
  }
}
