import type { Clock } from './clock.ts';

// The one retry loop, and the one poll loop.

/** Repeats a call that throws, for as long as `pauseAfter` gives the milliseconds to wait. `failures` starts at 1. */
export async function withRetries<T>(
  clock: Pick<Clock, 'sleep'>,
  call: () => Promise<T>,
  pauseAfter: (error: unknown, failures: number) => number | undefined,
): Promise<T> {
  for (let failures = 1; ; failures++) {
    try {
      return await call();
    } catch (error) {
      const pause = pauseAfter(error, failures);
      if (pause === undefined) throw error;
      if (pause > 0) await clock.sleep(pause);
    }
  }
}

/** A pause below `limit`, drawn from a random id, so that a seeded run pauses alike every time. */
export function jitter(id: string, limit: number): number {
  return Number.parseInt(id.slice(-4), 16) % limit;
}

export interface Polling {
  /** Milliseconds between looks. */
  every: number;
  /** Milliseconds after which no more looks start. */
  within: number;
}

type Sleeper = Pick<Clock, 'now' | 'sleep'>;
type Look<T> = () => Promise<T | undefined>;

/** Looks until `look` gives a value. Undefined if time ran out first. With no `within`, `look` must end it. */
export function poll<T>(clock: Sleeper, polling: Polling, look: Look<T>): Promise<T | undefined>;
export function poll<T>(clock: Sleeper, polling: Pick<Polling, 'every'>, look: Look<T>): Promise<T>;
export async function poll<T>(
  clock: Sleeper,
  { every, within = Infinity }: Pick<Polling, 'every'> & Partial<Polling>,
  look: Look<T>,
): Promise<T | undefined> {
  const giveUpAt = clock.now() + within;
  for (;;) {
    const found = await look();
    if (found !== undefined || clock.now() >= giveUpAt) return found;
    await clock.sleep(every);
  }
}
