import { jitter, withRetries } from '../../lib/retry.ts';
import { SECOND } from '../../model/duration.ts';
import { Throttled } from '../../model/errors.ts';
import type { PassScope } from './roles.ts';

// Giving up on a throttled call would cost a minute, until the next tick, and often a minted value too.

/**
 * Calls of one kind in one pass. They go in turn once one has been throttled, or if other passes are using the quota too:
 * more at once would only be more refused.
 */
interface Line {
  last?: Promise<unknown>;
}

async function whileThrottled<T>(
  pass: PassScope,
  call: () => Promise<T>,
  longestPause: number,
  mayGoOn: () => boolean,
): Promise<T> {
  const line = await pass.context.once<Line>(`line ${longestPause}`, async () => ({}));
  const persist = (): Promise<T> =>
    withRetries(pass.deps.clock, call, (error, failures) =>
      error instanceof Throttled && mayGoOn()
        ? jitter(pass.deps.newId(), Math.min((SECOND / 8) * 2 ** failures, longestPause))
        : undefined,
    );
  const inTurn = (): Promise<T> => (line.last = (line.last ?? Promise.resolve()).then(persist, persist));
  if (line.last ?? pass.inBatch) return inTurn();
  return call().catch((error: unknown) => {
    if (error instanceof Throttled && mayGoOn()) return inTurn();
    throw error;
  });
}

/** For a call that starts something. It backs far off, which leaves the quota to writes that finish something. */
export function whenThereIsRoom<T>(pass: PassScope, call: () => Promise<T>): Promise<T> {
  return whileThrottled(pass, call, 4 * SECOND, () => pass.hasTime());
}

/** For a write that finishes something. It goes on until the pass's very deadline. */
export function untilDeadline<T>(pass: PassScope, call: () => Promise<T>): Promise<T> {
  return whileThrottled(pass, call, SECOND / 2, () => !pass.signal.aborted);
}
