import { SECOND } from '../model/duration.ts';
import { Throttled } from '../model/errors.ts';
import type { Pass } from './pass.ts';

// Giving up on a throttled call would cost a minute, until the next tick, and often a minted value too.

async function retry<T>(pass: Pass, call: () => Promise<T>, longestPause: number, mayGoOn: () => boolean): Promise<T> {
  for (let pause = SECOND / 4; ; pause = Math.min(2 * pause, longestPause)) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof Throttled) || !mayGoOn()) throw error;
      await pass.world.clock.sleep(Number.parseInt(pass.world.newId().slice(-4), 16) % pause);
    }
  }
}

/** For a call that starts something. It backs far off, which leaves the quota to writes that finish something. */
export function whenThereIsRoom<T>(pass: Pass, call: () => Promise<T>): Promise<T> {
  return retry(pass, call, 4 * SECOND, () => pass.hasTime());
}

/** For a write that finishes something. It goes on until the pass's very deadline. */
export function insistently<T>(pass: Pass, call: () => Promise<T>): Promise<T> {
  return retry(pass, call, SECOND / 2, () => !pass.signal.aborted);
}
