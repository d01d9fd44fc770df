import { expect, test } from "vitest";
import { formatDestination, parseDestination } from "../../adapters/destination.ts";

test.each([
  ["udp://10.0.0.7:49156", { protocol: "udp", host: "10.0.0.7", port: 49156, multicast: false }],
  [" RTP://localhost:5004/ ", { protocol: "rtp", host: "127.0.0.1", port: 5004 }],
  ["udp://@239.1.2.3:1234", { host: "239.1.2.3", multicast: true }],
  ["udp://@:1234", { host: "0.0.0.0" }],
  ["udp://[FF05:0::1]:1234", { host: "ff05::1", family: 6, multicast: true }],
  ["udp://[::ffff:10.0.0.7]:1", { host: "10.0.0.7", family: 4 }],
  [
    "udp://232.1.1.1:1?ttl=4&localaddr=10.0.0.1&dscp=34&pkt_size=1316&sources=10.0.0.2,10.0.0.3",
    { ttl: 4, localaddr: "10.0.0.1", dscp: 34, packetsPerDatagram: 7, sources: ["10.0.0.2", "10.0.0.3"] },
  ],
])("%s is understood", (text, destination) => {
  expect(parseDestination(text)).toMatchObject(destination);
  expect(parseDestination(formatDestination(parseDestination(text))).host).toBe(destination.host ?? "232.1.1.1");
});

test.each([
  ["http://10.0.0.7:80", /is not udp:/],
  ["udp://10.0.0.7", /is not udp:/],
  ["udp://qam.example:1", /needs an IP address/],
  ["udp://0x7f.1:1", /needs an IP address/],
  ["udp://10.0.0.7:65536", /port from 1 to 65535/],
  ["udp://10.0.0.7:1?ttl=0", /ttl from 1 to 255/],
  ["udp://10.0.0.7:1?tll=4", /unknown parameter "tll"/],
])("%s is refused with its cause", (text, cause) => {
  expect(() => parseDestination(text)).toThrow(cause);
});
