// The receiver, with types. receiver.cpp is the other side.

export interface ListenAddress {
  /** A local IP address, or a multicast group to join. */
  readonly host: string;
  /** Zero takes a free one. */
  readonly port: number;
  /** An address of the interface to join on. */
  readonly localaddr?: string;
  /** Makes the join source-specific. */
  readonly sources?: readonly string[];
}

export interface NativeReceiver {
  /** Moves whole arrivals, laid out as in receiver.h, and returns the bytes written. */
  drain(into: Uint8Array): number;
  ports(): Float64Array;
  dropped(): Float64Array;
  /** Queues what the kernel still holds, and receives no more. */
  stop(): void;
  close(): void;
}

export interface ReceiverExports {
  Receiver: new (addresses: Required<ListenAddress>[], queueBytes: number) => NativeReceiver;
}
