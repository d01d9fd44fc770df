/** The token lasts as long as the tab, and each mount prefix has its own. */
const TOKEN_KEY = `slicecast:${location.pathname}`;
const TIMEOUT_MS = 15_000;

export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, detail: string) {
    super(detail);
    this.status = status;
  }
}

/** Calls the control API, at a path relative to the page. A refusal's message is the problem's `detail`. */
export async function call(method: string, path: string, body?: object): Promise<Response> {
  const response = await fetch(path, {
    method,
    headers: { authorization: `Bearer ${token.get()}`, ...(body && { "content-type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (response.ok) return response;
  const problem: { detail?: string } = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `The answer was HTTP ${response.status}.`);
}

export const json = async <T>(method: string, path: string, body?: object): Promise<T> =>
  (await call(method, path, body)).json();

export const sessionPath = (id: string): string => `sessions/${encodeURIComponent(id)}`;
