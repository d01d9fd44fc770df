// The receivers in a hub's namespace: a meter on every title, and one captured stream.
import { Meter } from "../../../plugin/cli/bench/meter.ts";
import { type Receiver, startReceiver } from "../../support/clients/receiver.ts";

let meter: Meter;
let receiver: Receiver;

/** Gives a port for each title, and last the port that is captured. */
export async function listen(host: string, titles: number) {
  meter = new Meter(Array.from({ length: titles }, () => ({ host, port: 0 })));
  receiver = await startReceiver({ host });
  meter.start();
  return [...meter.ports, receiver.port];
}

export async function captured(bytes: number, timeout: number) {
  const capture = await receiver.received(bytes, timeout);
  receiver.socket.removeAllListeners("message");
  return capture;
}

export const finish = () => meter.finish();
