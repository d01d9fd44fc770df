// Receivers in the QAM's namespace.
import { type Receiver, startReceiver } from "../../support/clients/receiver.ts";

const receivers = new Map<number, Receiver>();

/** With `joinOn`, `host` is a group, joined on that interface. */
export async function listen(protocol: string, host: string, joinOn?: string) {
  const receiver = await startReceiver({ protocol, host });
  if (joinOn) receiver.socket.addMembership(host, joinOn);
  receivers.set(receiver.port, receiver);
  return { port: receiver.port, destination: receiver.destination };
}

export const received = (port: number, bytes: number) => receivers.get(port)?.received(bytes);
