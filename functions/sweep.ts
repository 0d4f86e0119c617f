import * as z from 'zod';
import { startSweep } from '../shared/core/cleanup/sweep.ts';
import { sweepJoins } from '../shared/features/join/tokens.ts';
import { submitJob } from '../shared/features/remote/jobs.ts';
import { CLEAR_TRIALS, loadTrials, recordScheduledSweep } from '../shared/features/selftest/store.ts';
import { SCHEDULE_ACTOR } from '../shared/model/history.ts';
import type { StoreDeps } from '../shared/ports/services/deps.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { lambda, type FunctionDefinition } from './stack.ts';

/** Every hour: decides what may be removed, and has each cluster try its values and clear what has expired. */
export const definition: FunctionDefinition<StoreDeps, object, { removing: number; held: number }> = {
  event: z.object({}),
  async work(_event, { ports, count }) {
    // First, so that it does not wait in the queue behind the whole fleet.
    if ((await loadTrials(ports)).length > 0)
      await submitJob({ deps: ports, actor: SCHEDULE_ACTOR }, CLEAR_TRIALS, null);
    const { remove, held } = await startSweep(ports, { actor: SCHEDULE_ACTOR, confirm: false });
    if (held.length > 0) ports.log.warn('removals wait for `tokenwheel sweep --confirm`', { held: held.length });
    count('HeldRemovals', held.length);
    await sweepJoins(ports);
    await recordScheduledSweep(ports);
    return { removing: remove.length, held: held.length };
  },
};

export const handler = lambda(definition, functionDeps);
