// A bad long haul between two namespaces: vde-wirefilter delays each direction, and nftables drops from each.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createNamespace } from "../../support/network.ts";

export const HEADEND = "10.78.0.1";
export const HUB = "10.78.0.2";

export function createLink(options: { roundTripMs: number; swingMs: number; lossPercent: number; congestion: string }) {
  const headend = createNamespace("headend");
  const hub = createNamespace("hub");
  const folder = mkdtempSync(join(tmpdir(), "slicecast-link-"));
  const delay = `${options.roundTripMs / 2}+${options.swingMs / 2}`;
  headend.sh(`
    ip tuntap add near mode tap
    vde_switch --daemon --hub --tap near --sock ${folder}/switch </dev/null >/dev/null
    setsid -f sh -c 'sleep infinity | wirefilter -v ${folder}/switch:tap://far -d ${delay}' </dev/null >/dev/null 2>&1
    timeout 5 sh -c 'until ip link show far >/dev/null 2>&1; do sleep 0.05; done'
    ip link set far netns ${hub.name}`);
  for (const [end, device, address] of [
    [headend, "near", HEADEND],
    [hub, "far", HUB],
  ] as const) {
    end.sh(`
      ip address add ${address}/24 dev ${device}
      ip link set ${device} up txqueuelen 10000
      nft 'table netdev haul { chain outage {}; chain in { type filter hook ingress device ${device} priority 0;
        meta protocol ip jump outage;
        meta protocol ip numgen random mod 10000 < ${Math.round(options.lossPercent * 100)} drop; }; }'`);
  }
  headend.sh(`ip route add ${HUB} dev near congctl ${options.congestion}`);
  const onBothEnds = (script: string) => [headend, hub].map((end) => end.sh(script));
  return {
    headend,
    hub,
    cut: () => onBothEnds("nft add rule netdev haul outage drop"),
    mend: () => onBothEnds("nft flush chain netdev haul outage"),
    /** Of the open TCP connections, in milliseconds: a busy machine delays more than was asked. */
    roundTrips: () =>
      [...headend.sh("ss -Htin state established").matchAll(/ rtt:([\d.]+)/g)].map(([, ms]) => Number(ms)),
    async close() {
      await Promise.all([headend.close(), hub.close()]);
      rmSync(folder, { recursive: true, force: true });
    },
  };
}
