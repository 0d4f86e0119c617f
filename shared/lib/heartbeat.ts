import type { Clock } from './clock.ts';

/** Calls `beat` at this interval, until it gives false. What it throws is passed over. Gives the way to stop it. */
export function heartbeat(clock: Clock, every: number, beat: () => Promise<boolean>): () => Promise<void> {
  let last: Promise<unknown> | undefined;
  let stopped = false;
  const next = (goesOn: boolean): void => {
    if (!goesOn || stopped) return;
    clock.timeout(every).addEventListener('abort', () => {
      if (!stopped) last = beat().then(next, () => next(true));
    });
  };
  next(true);
  return async () => {
    stopped = true;
    await last;
  };
}
