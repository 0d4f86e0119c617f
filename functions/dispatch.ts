import * as z from 'zod';
import { dispatch } from '../shared/core/reconcile/dispatch.ts';
import type { StoreDeps } from '../shared/ports/services/deps.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { lambda, type FunctionDefinition } from './stack.ts';

/** Every minute: sends each cluster that is due to the queue. */
export const definition: FunctionDefinition<StoreDeps, object, { due: number }> = {
  event: z.object({}),
  async work(_event, { ports, count }) {
    const { length: due } = await dispatch(ports);
    count('Ticks', 1);
    count('ClustersDue', due);
    return { due };
  },
};

export const handler = lambda(definition, functionDeps);
