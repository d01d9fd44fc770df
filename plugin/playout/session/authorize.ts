import { z } from "zod";
import { SlicecastError } from "../../../adapters/errors.ts";
import type { Seconds } from "../../../adapters/time.ts";
import { metadataSchema, userSchema } from "./request.ts";

export const AUTHORIZE_TIMEOUT: Seconds = 10;

/** Strict, so that a row or a verdict that happens to have a `user` lets nobody in. */
const grantSchema = z.strictObject({
  user: userSchema,
  maxSessions: z.union([z.int().min(0), z.literal(Number.POSITIVE_INFINITY)]).optional(),
  metadata: metadataSchema.optional(),
});

/** Lets a viewer in, and says who it is. */
export type Grant = z.output<typeof grantSchema>;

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
export type Authorize = boolean | ((viewing: Viewing) => boolean | Grant | Promise<boolean | Grant>);

export interface ViewingRule {
  readonly authorize?: Authorize | undefined;
  /** The edge adds credentials, ignores query parameters or calls the host's function, so the origin checks no viewer. */
  readonly guarded: boolean;
  readonly isApartFromHost?: boolean | undefined;
}

/** The rule for a listener of the edge's own inside a host, whose login its viewers have not passed. */
export const apartFromHost = (rule: ViewingRule): ViewingRule =>
  rule.authorize === true ? { authorize: undefined, guarded: true, isApartFromHost: true } : rule;

/** Whether every viewer is let in, so that nobody need be asked. */
export const isOpen = ({ authorize, guarded }: ViewingRule): boolean => (authorize ?? !guarded) === true;

/** Only `true` or a grant lets a viewer in. If `authorize` throws, hangs or gives a faulty grant, this throws. */
export async function mayView(rule: ViewingRule, viewing: Viewing): Promise<boolean | Grant> {
  if (typeof rule.authorize !== "function") return isOpen(rule);
  const answer: unknown = await inTime(rule.authorize(viewing));
  if (!(answer instanceof Object && "user" in answer)) return answer === true;
  const { data, error } = grantSchema.safeParse(answer);
  if (data) return data;
  throw new TypeError(
    `"authorize" must give true, false or { user, maxSessions?, metadata? }: ${z.prettifyError(error)}`,
  );
}

function inTime<T>(answer: T | Promise<T>): T | Promise<T> {
  if (typeof Object(answer).then !== "function") return answer;
  return new Promise((resolve, reject) => {
    const late = () => reject(new Error(`"authorize" gave no answer within ${AUTHORIZE_TIMEOUT} s.`));
    const timer = setTimeout(late, AUTHORIZE_TIMEOUT * 1000).unref();
    Promise.resolve(answer)
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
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
