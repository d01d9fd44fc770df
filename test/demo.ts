// `npm start`: relays a fixture from a local origin to a local receiver, and says what arrived.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import express from "express";
import { DeliveryAnalyser } from "../plugin/analysis/delivery.ts";
import { Listener } from "../plugin/analysis/listener.ts";
import { createEdge } from "../plugin/index.ts";
import { FIXTURES, fixture } from "./support/synthetic.ts";

const TITLE = "mpeg2-cbr";

const server = express().use(express.static(FIXTURES)).listen(0, "127.0.0.1");
await once(server, "listening");
const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;

const datagrams: Buffer[] = [];
const analyser = new DeliveryAnalyser();
const receiver = new Listener([{ host: "127.0.0.1", port: 0 }], (_, payload, time, dropped) => {
  datagrams.push(Buffer.from(payload));
  analyser.push(payload, time, dropped);
});
const destination = `udp://127.0.0.1:${receiver.ports[0]}`;

const edge = await createEdge({ origin, memory: "64MiB" });
const session = await edge.play({ title: `${TITLE}.m2t`, destination });
console.log(`Relaying ${origin}${TITLE}.m2t to ${destination}, which takes ${session.duration.toFixed(0)} s...`);
await session.finished;
await edge.close();
await receiver.close();
server.close();

const arrived = Buffer.concat(datagrams);
const identical = arrived.equals(fixture(TITLE));
const { delivery } = analyser.finish();
console.log(`
Arrived  ${arrived.length} bytes in ${delivery.datagrams} datagrams, over ${delivery.duration.toFixed(2)} s
Bytes    ${identical ? "identical to" : "NOT the same as"} the origin's
Jitter   ${delivery.jitter999Ms?.toFixed(1)} ms

To watch it, start a player:
  ffplay udp://127.0.0.1:5000
  vlc udp://@127.0.0.1:5000
and then, in another terminal:
  npx slicecast replay fixtures/${TITLE}.m2t udp://127.0.0.1:5000 --loop`);
process.exitCode = identical ? 0 : 1;
