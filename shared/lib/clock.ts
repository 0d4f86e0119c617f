export interface Clock {
  now(): number;
  sleep(milliseconds: number): Promise<void>;
  /** A signal that fires after this long. */
  timeout(milliseconds: number): AbortSignal;
}
