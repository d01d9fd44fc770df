import { SlicecastError } from "../../../adapters/errors.ts";

/** What `authorize` is told about a viewer. */
export interface Viewing {
  readonly kind: "http" | "rtsp";
  /** Plain text, with no leading slash and no query. */
  readonly title: string;
  /** Empty where the host does not tell. */
  readonly clientAddress: string;
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
  /** As the viewer sent it, ignored parameters too, without the `?`. */
  readonly query?: string;
}

/** `true` opens every title to every viewer who came through the host, and under `serve` to everyone. */
export type Authorize = boolean | ((viewing: Viewing) => boolean | Promise<boolean>);

export interface ViewingRule {
  readonly authorize?: Authorize | undefined;
  /** The edge adds credentials, ignores query parameters or calls the host's function, so the origin checks no viewer. */
  readonly guarded: boolean;
  readonly isApartFromHost?: boolean;
}

/** The rule for a listener of the edge's own inside a host, whose login its viewers have not passed. */
export const apartFromHost = (rule: ViewingRule): ViewingRule =>
  rule.authorize === true ? { authorize: undefined, guarded: true, isApartFromHost: true } : rule;

/** Whether every viewer is let in, so that nobody need be asked. */
export const isOpen = ({ authorize, guarded }: ViewingRule): boolean => (authorize ?? !guarded) === true;

/** Only `true` lets a viewer in. If `authorize` throws, so does this. */
export async function mayView(rule: ViewingRule, viewing: Viewing): Promise<boolean> {
  return typeof rule.authorize === "function" ? (await rule.authorize(viewing)) === true : isOpen(rule);
}

/** What to tell a viewer whom `mayView` turned away. */
export function refusal({ authorize, isApartFromHost }: ViewingRule): SlicecastError {
  if (authorize !== undefined) return new SlicecastError("forbidden", '"authorize" refused this request.');
  return new SlicecastError(
    "forbidden",
    isApartFromHost
      ? '"authorize: true" covers only requests that came through the host. To serve RTSP viewers, set it to a function.'
      : 'The origin cannot check this edge\'s viewers, so none is served. Set "authorize" to a function, or to true to serve everyone.',
  );
}
