import { SECOND } from '../model/duration.ts';
import { Throttled } from '../model/errors.ts';
import type { Pass } from './pass.ts';

// Giving up on a throttled write would waste a minted value, and the quota that staging it took.

async function retry<T>(pass: Pass, write: () => Promise<T>, longestPause: number, mayGoOn: () => boolean): Promise<T> {
  for (let pause = SECOND / 4; ; pause = Math.min(2 * pause, longestPause)) {
    try {
      return await write();
    } catch (error) {
      if (!(error instanceof Throttled) || !mayGoOn()) throw error;
      await pass.world.clock.sleep(Number.parseInt(pass.world.newId().slice(-4), 16) % pause);
    }
  }
}

/** For a write that starts something. It backs far off, which leaves the quota to writes that finish something. */
export function whenThereIsRoom<T>(pass: Pass, write: () => Promise<T>): Promise<T> {
  return retry(pass, write, 4 * SECOND, () => pass.hasTime());
}

/** For a write that finishes something. It goes on until the pass's very deadline. */
export function insistently<T>(pass: Pass, write: () => Promise<T>): Promise<T> {
  return retry(pass, write, SECOND / 2, () => !pass.signal.aborted);
}
