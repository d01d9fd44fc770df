// Analyses a stream that comes as datagrams, and what the network did to it.
import { PACKET_BYTES } from "../../adapters/mpegts/packet.ts";
import { parseRtp, protocolOf } from "../../adapters/rtp.ts";
import type { Seconds } from "../../adapters/time.ts";
import { Analyser, type AnalyserOptions, type Carrier } from "./analyser.ts";
import { Jitter } from "./network/jitter.ts";
import { Repair } from "./network/repair.ts";
import { type Datagram, Senders } from "./network/senders.ts";
import { Sequence } from "./network/sequence.ts";
import type { DeliveryReport, PortQueueReport, Report } from "./report.ts";
import { Series, sum } from "./series.ts";
import { LONGEST_SILENCE } from "./time/stream-time.ts";

interface Arrival {
  readonly time: Seconds;
  /** Of its first byte, among the bytes that were analysed. */
  readonly offset: number;
  /** What to add to that for its place among the bytes that were sent. */
  readonly shift: number;
  readonly bytes: number;
}

export interface DeliveryOptions extends AnalyserOptions {
  /** Work out what FEC would repair. */
  readonly fec?: boolean;
  /** Of the switch port that burstiness is judged for, in bits a second. */
  readonly portSpeed?: number;
}

interface Ending {
  /** All the datagrams that the analyser had no room for, which may include some after the last. */
  readonly dropped?: number;
  /** When the listening ended, on the datagrams' clock. */
  readonly end?: Seconds;
  /** Silence before that counts only if it is longer than this. */
  readonly excused?: Seconds;
  readonly portQueue?: PortQueueReport | null;
}

const MOST_UNTIMED = 1 << 16;
/** The longest run of lost datagrams that is told from where the next packet starts. */
const LONGEST_RUN = 4;

export class DeliveryAnalyser implements Carrier {
  readonly #analyser: Analyser;
  readonly #sequence = new Sequence();
  readonly #senders = new Senders((datagram) => this.#take(datagram));
  readonly #repair: Repair | undefined;
  readonly #jitter = new Jitter();
  readonly #lossPlot = new Series(1, sum);
  #protocol: "udp" | "rtp" | undefined;
  #datagrams = 0;
  #dropped = 0;
  #start: Seconds | undefined;
  #now: Seconds = 0;
  #longestSilence: Seconds = 0;
  #packetsPerDatagram = 0;
  #datagramBytes = 0;
  /** The datagram with the clock's last reading, and all since. */
  #arrivals: Arrival[] = [];
  #shift = 0;
  #reading = { place: 0, time: 0 };
  /** Seconds a byte in the last two intervals. */
  #paces = [0, 0];
  /** Bytes are missing since the last reading, and it is not known where or how many. */
  #hasBlindHole = false;
  readonly #lost = { counter: 0, rate: 0, sync: 0 };
  #loss = { second: 0, packets: 0, worst: 0 };

  constructor(options?: DeliveryOptions) {
    this.#repair = options?.fec ? new Repair(this.#sequence) : undefined;
    this.#analyser = new Analyser(options, this);
  }

  /** The time from the first datagram to the latest. */
  get elapsed(): Seconds {
    return this.#now;
  }

  /** `dropped` datagrams before this one reached the machine but not the analyser. */
  push(bytes: Buffer, time: Seconds, dropped = 0, sender = ""): void {
    this.#protocol ??= protocolOf(bytes);
    const identity = this.#protocol === "rtp" ? parseRtp(bytes)?.ssrc : sender;
    if (identity !== undefined) this.#senders.push({ bytes, time, dropped }, identity);
  }

  /** Takes a datagram from one of the stream's FEC ports. */
  pushFec(bytes: Buffer): void {
    this.#repair?.addParity(bytes);
  }

  #take({ bytes, time, dropped }: Datagram): void {
    const rtp = this.#protocol === "rtp" ? parseRtp(bytes) : undefined;
    const payload = rtp?.payload ?? bytes;
    const { faults, bytes: offset } = this.#analyser;
    this.#start ??= time;
    const now = this.#waitUntil(time - this.#start, dropped);
    this.#datagrams++;
    this.#dropped += dropped;
    this.#datagramBytes = Math.max(this.#datagramBytes, payload.length);
    this.#packetsPerDatagram = Math.floor(this.#datagramBytes / PACKET_BYTES);

    const skipped = rtp ? this.#sequence.follow(rtp, dropped) : dropped;
    if (rtp) this.#repair?.addMedia(bytes);
    if (skipped === undefined) return;
    if (skipped > 0) faults.addHole(offset - 1, offset, skipped > dropped ? "delivery" : "analyser");
    if (skipped > dropped) this.#countLoss((skipped - dropped) * this.#packetsPerDatagram);
    const shift = this.#shift + skipped * this.#datagramBytes;
    if (this.#arrivals.length === MOST_UNTIMED) this.#arrivals = [];
    this.#arrivals.push({ time: now, offset, shift, bytes: payload.length });
    // A late datagram counts for jitter, but its place in the stream has passed.
    if (skipped < 0) return;
    this.#shift = shift;
    this.#analyser.push(payload);
  }

  #waitUntil(time: Seconds, dropped: number): Seconds {
    const { faults, bytes: offset, time: streamTime } = this.#analyser;
    const silence = Math.max(0, time - this.#now);
    if (dropped === 0) this.#longestSilence = Math.max(this.#longestSilence, silence);
    if (silence > LONGEST_SILENCE) faults.addHole(offset - 1, offset, dropped === 0 ? "delivery" : "analyser");
    this.#now += silence;
    streamTime.arrival = this.#now;
    return this.#now;
  }

  /** Where datagrams are not whole packets, losing one cuts the packet that it began or ended in. */
  onSyncLoss(from: number, to: number, stride: number): void {
    const { faults } = this.#analyser;
    const after = this.#arrivals.findLast(({ offset }) => offset <= from);
    const followsCut = after && from - after.offset < 2 * stride && to - from < stride;
    if (this.#protocol === "rtp" || !followsCut || this.#datagramBytes % stride === 0) return;
    const known = faults.holeBetween(after.offset - 1, to);
    if (known === "analyser") return;
    if (!known) faults.addHole(after.offset - 1, to, "delivery");
    const runs = Array.from({ length: LONGEST_RUN }, (_, n) => (n + 1) * this.#datagramBytes + to - from);
    this.#lost.sync += Math.ceil((runs.find((bytes) => bytes % stride === 0) ?? this.#datagramBytes) / stride);
    this.#hasBlindHole = true;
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
    const { offset, clock: now } = this.#analyser.time;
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

  finish({
    dropped = 0,
    end = -Infinity,
    excused = 0,
    portQueue = null,
  }: Ending = {}): Report & { delivery: DeliveryReport } {
    this.#senders.finish();
    const duration = this.#now;
    if (this.#start !== undefined && end - this.#start > duration + excused)
      this.#waitUntil(end - this.#start, Math.max(0, dropped - this.#dropped));
    const report = this.#analyser.finish();
    const jitter = this.#jitter.finish();
    const rtp = this.#protocol === "rtp" ? this.#sequence.counts : null;
    this.#lossPlot.add(this.#now, 0);
    const loss = this.#lossPlot.plot();
    const delivery: DeliveryReport = {
      protocol: this.#protocol ?? "udp",
      datagrams: this.#datagrams,
      duration,
      jitterMs: jitter?.worstMs ?? null,
      jitter999Ms: jitter?.usualMs ?? null,
      longestSilenceMs: this.#longestSilence * 1e3,
      mdi: { delayFactorMs: jitter?.delayFactorMs ?? null, mediaLossRate: this.#loss.worst },
      lostPackets: rtp ? rtp.lost * this.#packetsPerDatagram : Math.max(...Object.values(this.#lost)),
      rtp,
      fec: this.#repair?.report() ?? null,
      portQueue,
      otherSenders: { names: [...this.#senders.others], datagrams: this.#senders.otherDatagrams },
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
