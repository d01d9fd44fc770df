import { SlicecastError } from "../errors.ts";

const ENTRY = /^(?:(https?:)\/\/)?(\*\.)?([^\s/:@?#*[\]]+|\[[\da-f:.]+\])(?::(\d+))?\/?$/i;

const portOf = ({ port, protocol }: URL): number => Number(port || (protocol === "https:" ? 443 : 80));

function matcherOf(entry: string, index: number): (url: URL) => boolean {
  const [, scheme, wildcard, name = "", port] = ENTRY.exec(entry.trim()) ?? [];
  const host = URL.parse(`${scheme ?? "http:"}//${name}:${port ?? ""}`);
  if (!host) {
    // The text is not quoted, as it may hold a password.
    const forms = "cdn.example.com, *.example.com or https://cdn.example.com:8443, with no path";
    throw new SlicecastError("invalid-option", `redirectHosts: entry ${index + 1} must be a host such as ${forms}.`);
  }
  return (url) =>
    (wildcard ? url.hostname.endsWith(`.${host.hostname}`) : url.hostname === host.hostname) &&
    (!scheme || url.protocol === host.protocol) &&
    (!(scheme || port) || portOf(url) === portOf(host));
}

/** A bare name stands for any scheme and port. With a scheme or a port, an entry stands for that alone. */
export function redirectHostMatcher(entries: readonly string[]): (url: URL) => boolean {
  const matchers = entries.map(matcherOf);
  return (url) => matchers.some((matches) => matches(url));
}
