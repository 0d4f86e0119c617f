import * as z from 'zod';
import { sqsQueue, type Redeliver } from '../adapters/aws/queue.ts';
import { deploymentOf } from '../model/names.ts';
import { parseAs } from '../model/schema.ts';
import type { Log, StoreDeps } from '../ports/services/deps.ts';
import type { Hosted } from '../ports/services/host.ts';
import { openStoreDeps } from './store-deps.ts';

const environmentSchema = z.object({
  TOKENWHEEL_NAME: z.string(),
  TOKENWHEEL_ACCOUNT: z.string(),
  TOKENWHEEL_QUEUE_URL: z.string(),
  TOKENWHEEL_API_URL: z.string().optional(),
  AWS_REGION: z.string(),
});

/** What every function starts from, by the environment that the construct gives it. */
export function functionDeps(log: Log): StoreDeps & Hosted & { redeliver: Redeliver } {
  const environment = parseAs(environmentSchema, process.env, "the function's environment");
  const deployment = deploymentOf(environment.TOKENWHEEL_NAME, environment.TOKENWHEEL_ACCOUNT, environment.AWS_REGION);
  const [queue, apiUrl] = [sqsQueue(environment.TOKENWHEEL_QUEUE_URL), environment.TOKENWHEEL_API_URL];
  const host = apiUrl === undefined ? undefined : { apiUrl };
  return { ...openStoreDeps(deployment, { log, queue }), host, redeliver: queue.redeliver };
}
