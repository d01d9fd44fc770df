// Which checks had nothing to work on. A check that could not have failed must not be said to have passed.
import type { Check, Report } from "../report.ts";

export function uncheckedIn(report: Omit<Report, "unchecked">, pidTimeout: number): Report["unchecked"] {
  const { errors, duration, programs, pids, pcr, buffers } = report;
  const media = pids.filter(({ kind }) => kind === "video" || kind === "audio");
  const isAbsent = media.some(({ packets }) => packets === 0);
  const reasons: [boolean, string, Check[]][] = [
    [report.packets === 0, "no packet was read", Object.keys(errors) as Check[]],
    [!buffers, "not asked for: add --third-priority", ["3.1", "3.3", "3.5", "3.8"]],
    [duration === null, "the stream has no usable clock", ["1.3", "1.5", "1.6", "2.3a", "2.5", "3.1", "3.5", "3.8"]],
    [!pids.some(({ kind }) => kind === "table"), "the stream has no tables", ["2.2"]],
    [programs.length === 0, "no PAT names a programme", ["1.5"]],
    [media.length === 0, "no PMT names audio or video", ["1.6", "2.5", "3.3"]],
    [isAbsent && (duration ?? 0) <= pidTimeout, `a PID is absent, but the stream is under ${pidTimeout} s`, ["1.6"]],
    [media.every(({ packets, scrambledPackets }) => packets === scrambledPackets), "no PES is in the clear", ["2.5"]],
    [!pcr.some(({ count }) => count > 1), "there are fewer than two PCRs", ["2.3a", "2.3b", "2.4", "3.3"]],
    [!pcr.some(({ constantBitrate }) => constantBitrate), "the bit rate is not constant", ["2.4"]],
    [!buffers?.length, "no programme has a clock", ["3.3"]],
    [!pids.some(({ name }) => name === "NIT"), "the stream has no NIT", ["3.1"]],
    [!pids.some(({ name }) => name === "SDT"), "the stream has no SDT", ["3.5"]],
    [!pids.some(({ name }) => name === "TDT"), "the stream has no TDT", ["3.8"]],
  ];
  const unchecked: Report["unchecked"] = {};
  for (const [applies, reason, checks] of reasons) {
    for (const check of applies ? checks : []) if (errors[check] === 0) unchecked[check] ??= reason;
  }
  return unchecked;
}
