import { create, gauge, type Row, setText } from "../dom.ts";
import { bitrate, plural, timecode } from "../format.ts";
import { faultsIn } from "../overview/figures.ts";
import type { Channel } from "../shapes.ts";
import { tiles } from "./tiles.ts";

function tile(label: HTMLElement): Row<Channel> {
  const [rate, held] = [create("span", "hint"), gauge()];
  const [source, earlier, cause] = [create("p", "hint"), create("p", "hint"), create("p", "cause")];
  return {
    element: create("li", "", create("div", "bar", label, rate), held.element, source, earlier, cause),
    show(channel) {
      const { heldSeconds, window, activeSource, trouble } = channel;
      const isBackup = [channel.source].flat()[0] !== activeSource;
      const counts = [
        [faultsIn(channel.sourceFaults), "fault"],
        [channel.lostDatagrams, "lost datagram"],
        [channel.failovers, "failover"],
      ] as const;
      setText(rate, bitrate(channel.bitrate));
      held.show(
        heldSeconds / window,
        `${timecode(Math.min(heldSeconds, window))} of ${timecode(window)}`,
        trouble ? "bad" : "good",
      );
      setText(source, isBackup ? `${activeSource} (backup)` : activeSource);
      setText(earlier, counts.flatMap(([count, noun]) => (count > 0 ? plural(count, noun) : [])).join(" · "));
      setText(cause, trouble?.detail ?? "", "bad");
    },
  };
}

/** Each live channel's source, and how much of its window it holds. */
export const channels = (choose: (name: string) => void) => tiles("#channels", tile, choose);
