// Follows a stream's PAT and PMT, which may move its clock and its tracks to other PIDs at any point.
import { type Format, withProgram } from "../format.ts";
import { PAT_PID, pidOf } from "../packet.ts";
import { type Pat, parsePat, parsePmt, writePmt } from "../psi.ts";
import { SectionReader } from "../sections.ts";
import { planOf, type ScanPlan, tableHashAt } from "./scan.ts";

export class TableFollower {
  format: Format;
  plan: ScanPlan;
  #pat: Pat | undefined;
  /** Of the last PAT and PMT that were parsed. */
  #patHash: number | undefined;
  #pmtHash: number | undefined;

  constructor(format: Format) {
    this.format = format;
    this.plan = planOf(format);
    this.#pat = format.pat;
  }

  /** Takes the table that starts at `at`. One that goes on past `end` is met again later. */
  read(bytes: Uint8Array, at: number, end: number): void {
    const pid = pidOf(bytes, at);
    const hash = tableHashAt(bytes, at, this.plan.program);
    if (hash === (pid === PAT_PID ? this.#patHash : this.#pmtHash)) return;
    const reader = new SectionReader();
    let section: Buffer | undefined;
    for (let next = at; next < end && !section; next += this.format.stride)
      if (pidOf(bytes, next) === pid) [section] = reader.read(bytes, next);
    if (!section) return;
    if (pid === PAT_PID) this.#takePat(section, hash);
    else this.#takePmt(section, hash);
  }

  /** The format stays until the PMT that a new PAT names has come. */
  #takePat(section: Buffer, hash: number | undefined): void {
    const pat = parsePat(section);
    if (!pat) return;
    this.#patHash = hash;
    const listed = pat.programs.filter(({ number }) => number !== 0);
    const { program, pmtPid } = this.plan;
    const entry = listed.find(({ number }) => number === program) ?? (this.format.isMultiplex ? undefined : listed[0]);
    if (!entry || (entry.number === program && entry.pmtPid === pmtPid)) return;
    this.#pat = pat;
    this.#pmtHash = undefined;
    this.plan = planOf(this.format, entry);
  }

  #takePmt(section: Buffer, hash: number | undefined): void {
    const pmt = parsePmt(section);
    const [main] = this.format.programs;
    const { program, pmtPid } = this.plan;
    if (!main || pmt?.number !== program) return;
    this.#pmtHash = hash;
    // Two recordings that were put together often have different PMTs of the same version.
    if (pmtPid === main.pmtPid && writePmt(pmt).equals(writePmt(main.pmt))) return;
    this.format = withProgram(this.format, this.#pat, { pmtPid, pmt });
    this.plan = planOf(this.format);
  }
}
