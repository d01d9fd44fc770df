// How the origin's headers meet those of the host, and what a shared cache in front of the edge may keep.
import type { OutgoingHttpHeaders } from "node:http";
import type { Fields } from "./representation.ts";

/** These tell of the bytes that follow, which only the edge knows. */
const OF_THE_BODY = /^(?:content-(?:length|range|encoding)|cache-status)$/;
/** Each group is one decision: half of the host's and half of the origin's would say what neither meant. */
const GROUPS = [/^(?:cache-control|expires|pragma)$/, /^access-control-/];
const DIRECTIVE = /(?:[^,"]|"[^"]*")+/g;
const FOR_SHARED_CACHES = /^(?:public|private=.*|s-maxage=.*)$/i;

const itemsOf = (value: unknown): string[] =>
  (String(value ?? "").match(DIRECTIVE) ?? []).map((item) => item.trim()).filter(Boolean);

/** Takes out of `headers` whatever the host has decided already. `Vary` then names what either of them does. */
export function yieldToHost(headers: Fields, host: OutgoingHttpHeaders): void {
  const names = Object.keys(host);
  const decided = GROUPS.filter((group) => names.some((name) => group.test(name)));
  const varies = [...itemsOf(host.vary), ...itemsOf(headers.vary)];
  for (const name of Object.keys(headers)) {
    if (OF_THE_BODY.test(name)) continue;
    if (name in host || decided.some((group) => group.test(name))) delete headers[name];
  }
  const isFirst = (name: string, at: number) => varies.findIndex((n) => n.toLowerCase() === name.toLowerCase()) === at;
  if (varies.length > 0) headers.vary = varies.includes("*") ? "*" : varies.filter(isFirst).join(", ");
}

/** A `Cache-Control` that says the same to the viewer's own cache, and lets no shared one keep the answer. */
export function privately(cacheControl: unknown): string {
  const kept = itemsOf(cacheControl).filter((directive) => !FOR_SHARED_CACHES.test(directive));
  return (kept.some((directive) => /^private$/i.test(directive)) ? kept : ["private", ...kept]).join(", ");
}
