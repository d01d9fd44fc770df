// Analyses a stream that comes as datagrams, and what the network did to it.
import { PACKET_BYTES } from "../../adapters/mpegts/packet.ts";
import { parseRtp, protocolOf } from "../../adapters/rtp.ts";
import type { Seconds } from "../../adapters/time.ts";
import { Analyser, type AnalyserOptions, type Carrier } from "./analyser.ts";
import { Jitter } from "./network/jitter.ts";
import { Sequence } from "./network/sequence.ts";
import type { DeliveryReport, Report } from "./report.ts";
import { Series, sum } from "./series.ts";

interface Arrival {
  readonly time: Seconds;
  /** Of its first byte, among the bytes that were analysed. */
  readonly offset: number;
  /** What to add to that for its place among the bytes that were sent. */
  readonly shift: number;
  readonly bytes: number;
}

const MOST_UNTIMED = 1 << 16;

export class DeliveryAnalyser implements Carrier {
  readonly #analyser: Analyser;
  readonly #sequence = new Sequence();
  readonly #jitter = new Jitter();
  readonly #lossPlot = new Series(1, sum);
  #protocol: "udp" | "rtp" | undefined;
  #datagrams = 0;
  #dropped = 0;
  #start: Seconds | undefined;
  #now: Seconds = 0;
  #longestSilence: Seconds = 0;
  #packetsPerDatagram = 0;
  /** The datagram with the clock's last reading, and all since. */
  #arrivals: Arrival[] = [];
  #shift = 0;
  #reading = { place: 0, time: 0 };
  /** Seconds a byte in the last two intervals. */
  #paces = [0, 0];
  /** Bytes are missing since the last reading, and it is not known where or how many. */
  #hasBlindHole = false;
  readonly #lost = { counter: 0, rate: 0 };
  #loss = { second: 0, packets: 0, worst: 0 };

  constructor(options?: AnalyserOptions) {
    this.#analyser = new Analyser(options, this);
  }

  /** The time from the first datagram to the latest. */
  get elapsed(): Seconds {
    return this.#now;
  }

  /** `dropped` datagrams before this one reached the machine but not the analyser. */
  push(datagram: Buffer, time: Seconds, dropped = 0): void {
    this.#protocol ??= protocolOf(datagram);
    const rtp = this.#protocol === "rtp" ? parseRtp(datagram) : undefined;
    if (this.#protocol === "rtp" && !rtp) return;
    const payload = rtp?.payload ?? datagram;
    const { faults, bytes: offset } = this.#analyser;
    this.#start ??= time;
    const now = Math.max(this.#now, time - this.#start);
    if (dropped === 0) this.#longestSilence = Math.max(this.#longestSilence, now - this.#now);
    this.#now = now;
    this.#datagrams++;
    this.#dropped += dropped;
    this.#packetsPerDatagram = Math.max(this.#packetsPerDatagram, Math.floor(payload.length / PACKET_BYTES));

    const skipped = rtp ? this.#sequence.follow(rtp, dropped) : dropped;
    if (skipped === undefined) return;
    if (skipped > 0) faults.addHole(offset - 1, offset, skipped > dropped ? "delivery" : "analyser");
    if (skipped > dropped) this.#countLoss((skipped - dropped) * this.#packetsPerDatagram);
    const shift = this.#shift + skipped * this.#packetsPerDatagram * PACKET_BYTES;
    if (this.#arrivals.length === MOST_UNTIMED) this.#arrivals = [];
    this.#arrivals.push({ time: now, offset, shift, bytes: payload.length });
    // A late datagram counts for jitter, but its place in the stream has passed.
    if (skipped < 0) return;
    this.#shift = shift;
    this.#analyser.push(payload);
  }

  /** Bare UDP has no numbers, but a network loses only whole datagrams. */
  onMissing(by: "counter" | "rate", packets: number, from: number, to: number): void {
    const { faults } = this.#analyser;
    const known = faults.holeBetween(from, to);
    if (this.#protocol === "rtp" || known === "analyser") return;
    const fitsDatagrams =
      by === "rate"
        ? packets % this.#packetsPerDatagram === 0
        : known !== "source" && (this.#arrivals.findLast(({ offset }) => offset <= to)?.offset ?? 0) > from;
    if (!fitsDatagrams) return;
    if (!known) faults.addHole(from, to, "delivery");
    this.#lost[by] += packets;
    if (by === "rate") return;
    this.#hasBlindHole = true;
    this.#countLoss(packets);
  }

  /** Times the datagrams up to the clock's latest reading. */
  onAdvance(measured: boolean): void {
    const { offset, now } = this.#analyser.time;
    const last = this.#arrivals.findLastIndex((arrival) => arrival.offset <= offset);
    const reading = { place: offset + (this.#arrivals[last]?.shift ?? 0), time: now };
    const pace = (now - this.#reading.time) / Math.max(1, reading.place - this.#reading.place);
    // On bare UDP, lost null packets show only as a constant rate that falters.
    const [older = 0, old = 0] = this.#paces;
    const falters = this.#protocol !== "rtp" && Math.abs(old - older) < old * 1e-4 && pace > old * 1.01;
    if (!measured) this.#jitter.restart();
    else if (!this.#hasBlindHole && !falters) {
      for (const { time, offset, shift, bytes } of this.#arrivals.slice(1, last + 1)) {
        const due = now - (reading.place - offset - shift) * pace;
        this.#jitter.add({ arrival: time, transit: time - due, lasts: bytes * pace });
      }
    }
    this.#arrivals.splice(0, last);
    this.#reading = reading;
    if (!this.#hasBlindHole) this.#paces = [old, pace];
    this.#hasBlindHole = false;
  }

  /** `dropped` is the total, which may include some after the last datagram. */
  finish(dropped = 0): Report & { delivery: DeliveryReport } {
    const report = this.#analyser.finish();
    const jitter = this.#jitter.finish();
    const rtp = this.#protocol === "rtp" ? this.#sequence.counts : null;
    this.#lossPlot.add(this.#now, 0);
    const loss = this.#lossPlot.plot();
    const delivery: DeliveryReport = {
      protocol: this.#protocol ?? "udp",
      datagrams: this.#datagrams,
      duration: this.#now,
      jitterMs: jitter?.worstMs ?? null,
      jitter999Ms: jitter?.usualMs ?? null,
      longestSilenceMs: this.#longestSilence * 1e3,
      mdi: { delayFactorMs: jitter?.delayFactorMs ?? null, mediaLossRate: this.#loss.worst },
      lostPackets: rtp ? rtp.lost * this.#packetsPerDatagram : Math.max(this.#lost.counter, this.#lost.rate),
      rtp,
      analyserDrops: Math.max(dropped, this.#dropped),
      plots: {
        jitterMs: this.#jitter.delaysMs.plot(),
        delayFactorMs: this.#jitter.delayFactorsMs.plot(),
        lostPackets: { step: loss.step, values: this.#datagrams > 0 ? loss.values.map((n) => n ?? 0) : [] },
      },
    };
    return { ...report, delivery };
  }

  #countLoss(packets: number): void {
    const second = Math.floor(this.#now);
    const inSecond = packets + (second === this.#loss.second ? this.#loss.packets : 0);
    this.#loss = { second, packets: inSecond, worst: Math.max(this.#loss.worst, inSecond) };
    this.#lossPlot.add(second, packets);
  }
}
