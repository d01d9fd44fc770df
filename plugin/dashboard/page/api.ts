/** The token lasts as long as the tab, and each mount prefix has its own. */
const TOKEN_KEY = `slicecast:${location.pathname}`;
/** Longer than the edge lets a button wait for the origin, so that its own answer comes first. */
const TIMEOUT_MS = 20_000;

export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

/** The edge has said no. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, detail: string) {
    super(detail);
    this.status = status;
  }
}

/** Nothing came from the edge, so what was asked may or may not have been done. */
export class NoAnswer extends Error {
  readonly isTimeout: boolean;

  constructor(why = "", isTimeout = false) {
    super(`The edge does not answer${why}.`);
    this.isTimeout = isTimeout;
  }
}

/** Calls the control API, at a path relative to the page. A refusal's message is the problem's `detail`. */
export async function call(method: string, path: string, body?: object): Promise<Response> {
  const control = new AbortController();
  const timer = setTimeout(() => control.abort(), TIMEOUT_MS);
  try {
    const response = await fetch(path, {
      method,
      headers: { authorization: `Bearer ${token.get()}`, ...(body && { "content-type": "application/json" }) },
      body: body && JSON.stringify(body),
      signal: control.signal,
    });
    // The copy is read to its end, so that the time-out covers the body too.
    const text = await response.clone().text();
    if (response.ok) return response;
    const isProblem = response.headers.get("content-type")?.includes("problem+json");
    if (isProblem) throw new Refusal(response.status, JSON.parse(text).detail);
    throw new NoAnswer(`: HTTP ${response.status} came in its place`, response.status === 504);
  } catch (error) {
    throw error instanceof Refusal || error instanceof NoAnswer ? error : new NoAnswer("", control.signal.aborted);
  } finally {
    clearTimeout(timer);
  }
}

export const json = async <T>(method: string, path: string, body?: object): Promise<T> =>
  (await call(method, path, body)).json();

export const isMissing = (error: unknown): boolean => error instanceof Refusal && error.status === 404;

export const sessionPath = (id: string): string => `sessions/${encodeURIComponent(id)}`;
