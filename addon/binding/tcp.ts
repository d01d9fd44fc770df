// What Node does not offer of a TCP socket, with types. tcp.cpp is the other side.

export interface TcpExports {
  /** False if the kernel has no such algorithm, or does not allow it. */
  setCongestionControl(socket: number, name: string): boolean;
}
