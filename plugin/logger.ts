type Log = (fields: object, message: string) => void;

/** The part of pino that we use, so that a host can pass its own logger. */
export interface Logger {
  debug: Log;
  info: Log;
  warn: Log;
  error: Log;
}
