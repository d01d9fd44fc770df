// How much of an RTP stream's loss its FEC would repair.
import { FecDecoder, parseFec } from "../../../adapters/fec.ts";
import { parseRtp, protocolOf } from "../../../adapters/rtp.ts";
import type { FecReport } from "../report.ts";
import type { Sequence } from "./sequence.ts";

export class Repair {
  readonly #decoder: FecDecoder;
  readonly #sequence: Sequence;
  readonly #found = {
    columns: null as number | null,
    rows: null as number | null,
    columnDatagrams: 0,
    rowDatagrams: 0,
  };

  constructor(sequence: Sequence) {
    this.#sequence = sequence;
    this.#decoder = new FecDecoder((datagram) => {
      // Parity that was worked out wrongly gives no packets back.
      const rtp = protocolOf(datagram) && parseRtp(datagram);
      if (rtp) sequence.repair(rtp.sequence);
    });
  }

  addMedia(datagram: Buffer): void {
    this.#decoder.addMedia(datagram);
  }

  addParity(datagram: Buffer): void {
    const packet = parseFec(datagram);
    if (!packet) return;
    const isRow = packet.direction === "row";
    this.#found[isRow ? "rowDatagrams" : "columnDatagrams"]++;
    this.#found.columns = isRow ? packet.count : packet.step;
    if (!isRow) this.#found.rows = packet.count;
    this.#decoder.addParity(packet);
  }

  report(): FecReport {
    const { repaired, counts } = this.#sequence;
    return { ...this.#found, repaired, unrepaired: counts.lost - repaired };
  }
}
