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

/** `true` opens every title to every viewer. */
export type Authorize = boolean | ((viewing: Viewing) => boolean | Promise<boolean>);

export interface ViewingRule {
  readonly authorize?: Authorize | undefined;
  /** The edge adds credentials, ignores query parameters or calls the host's function, so the origin checks no viewer. */
  readonly guarded: boolean;
}

/** Whether every viewer is let in, so that nobody need be asked. */
export const isOpen = ({ authorize, guarded }: ViewingRule): boolean => (authorize ?? !guarded) === true;

/** Only `true` lets a viewer in. If `authorize` throws, so does this. */
export async function mayView(rule: ViewingRule, viewing: Viewing): Promise<boolean> {
  return typeof rule.authorize === "function" ? (await rule.authorize(viewing)) === true : isOpen(rule);
}

/** What to tell a viewer whom `mayView` turned away. */
export function refusal({ authorize }: ViewingRule): SlicecastError {
  return new SlicecastError(
    "forbidden",
    authorize === undefined
      ? 'The origin cannot check this edge\'s viewers, so none is served. Set "authorize" to a function, or to true to serve everyone.'
      : '"authorize" refused this request.',
  );
}
