import type { Version } from "../cache/cache.ts";

/** What a probe found stays with the version that it read, for every session. So no caller's signal cancels it. */
export class Findings<T> {
  readonly #byVersion = new WeakMap<Version, Map<string, Promise<T>>>();
  readonly #most: number;

  /** It keeps the `most` latest answers about each version. */
  constructor(most = 4) {
    this.#most = most;
  }

  forget(version: Version, question: readonly unknown[]): void {
    this.#byVersion.get(version)?.delete(question.join());
  }

  of(version: Version, question: readonly unknown[], find: () => Promise<T>): Promise<T> {
    const answers = this.#byVersion.get(version) ?? new Map<string, Promise<T>>();
    this.#byVersion.set(version, answers);
    const key = question.join();
    let answer = answers.get(key);
    if (!answer) {
      if (answers.size >= this.#most) answers.delete(answers.keys().next().value as string);
      answer = find();
      answers.set(key, answer);
      answer.catch(() => answers.delete(key));
    }
    return answer;
  }
}
