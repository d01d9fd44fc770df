/** Counts what each client holds, against a limit for one and a limit for all. */
export class ClientLimit {
  readonly #held = new Map<string, number>();
  readonly #each: number;
  readonly #all: number;
  #total = 0;

  constructor({ each, all }: { each: number; all: number }) {
    this.#each = each;
    this.#all = all;
  }

  /** Gives the way to hand it back, or undefined if the client or the clients together have enough. */
  take(client: string): (() => void) | undefined {
    if ((this.#held.get(client) ?? 0) >= this.#each || this.#total >= this.#all) return undefined;
    this.#add(client, 1);
    return () => this.#add(client, -1);
  }

  #add(client: string, change: number): void {
    const held = (this.#held.get(client) ?? 0) + change;
    this.#total += change;
    if (held > 0) this.#held.set(client, held);
    else this.#held.delete(client);
  }
}
