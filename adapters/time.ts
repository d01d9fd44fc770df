export type Seconds = number;

/** A clock that never goes back. Policy takes one as an argument, so that tests can run it on a fake one. */
export type Clock = () => Seconds;

export const monotonic: Clock = () => performance.now() / 1000;
