import * as z from 'zod';
import { secretsManager } from '../shared/adapters/aws/secrets.ts';
import { send } from '../shared/adapters/http/send.ts';
import type { NoticePorts } from '../shared/features/notices/hook.ts';
import { notify } from '../shared/features/notices/notify.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { lambda, type FunctionDefinition } from './stack.ts';

/** Every minute, on a schedule of its own: posts what has begun to fail, and what has recovered. */
export const definition: FunctionDefinition<NoticePorts, object, { unsent: number }> = {
  event: z.object({}),
  async work(_event, { ports, remaining, count }) {
    const unsent = await notify(ports, ports.clock.now() + remaining()).catch((error: unknown) => {
      count('UnsentNotices', 1);
      throw error;
    });
    count('UnsentNotices', unsent);
    return { unsent };
  },
};

export const handler = lambda(definition, (log) => {
  const deps = functionDeps(log);
  return { ...deps, secrets: secretsManager(deps.deployment.region), http: send };
});
