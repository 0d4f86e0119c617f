import { setTimeout as sleep } from 'node:timers/promises';

/** Tries until `attempt` neither throws nor gives `false`, and gives its result. Past the limit, throws its last error. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeout = 60_000, interval = 250 }: { timeout?: number; interval?: number } = {},
): Promise<T> {
  const deadline = Date.now() + timeout;
  for (;;) {
    try {
      const result = await attempt();
      if (result !== false) return result;
      throw new Error(`still false after ${timeout / 1000} s: ${attempt.toString()}`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(interval);
  }
}
