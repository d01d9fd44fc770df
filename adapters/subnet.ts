import { BlockList, isIPv6 } from "node:net";

const familyOf = (address: string) => (isIPv6(address) ? "ipv6" : "ipv4");

/** The addresses of a CIDR, or one address. */
export class Subnet {
  readonly prefix: number;
  readonly #addresses = new BlockList();

  constructor(network: string) {
    const [address = "", length] = network.split("/");
    this.prefix = Number(length ?? (isIPv6(address) ? 128 : 32));
    this.#addresses.addSubnet(address, this.prefix, familyOf(address));
  }

  has(address: string): boolean {
    return this.#addresses.check(address, familyOf(address));
  }
}
