import * as z from 'zod';
import { formatDuration, HOUR, MINUTE, SECOND, timestamp } from '../../model/duration.ts';
import { Unreachable } from '../../model/errors.ts';
import { jsonOf } from '../../model/schema.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import type { Hosted } from '../../ports/services/host.ts';
import type { CommandContext } from '../commands/context.ts';
import { callJob, type Job } from '../remote/jobs.ts';
import { pingJob } from '../remote/remote.ts';
import { checkSchema, prove, type Proof } from './links.ts';
import { lastScheduledSweep } from './store.ts';

// What sets the workers going: the queue, the two schedules and the API.

/** The scheduler may fire anywhere in its minute, and the index of what is due lags. */
const TWO_TICKS = 150 * SECOND;
const SWEEP_OVERDUE = HOUR + 15 * MINUTE;
const refusalSchema = z.object({ error: z.string().includes('the hook is unknown') });

/** Only the webhook function, having read the configuration, refuses an unknown hook in these words. */
export async function proveApi(deps: EngineDeps, apiUrl: string): Promise<string> {
  const url = `${apiUrl}/v1/hooks/selftest-${deps.newId()}`;
  const { status, body } = await deps.http({ method: 'POST', url, body: '{}' });
  if (status === 401 && refusalSchema.safeParse(jsonOf(body)).success) return `${apiUrl} refused an unsigned request`;
  throw new Error(
    `${apiUrl} answered an unsigned request with ${status}, and not with tokenwheel's refusal. Read the webhook function's log, and the API's access log.`,
  );
}

const greetingSchema = z.object({
  apiUrl: z.string(),
  servingSince: z.number().optional(),
  /** From `serve`, whose address may mean nothing on the caller's machine. */
  api: checkSchema.optional(),
});
export type Greeting = z.infer<typeof greetingSchema>;

export const greetingJob: Job<null, Greeting> = {
  name: 'selftest-greeting',
  args: z.null(),
  result: greetingSchema,
  async run({ deps }: { deps: EngineDeps & Hosted }) {
    const { host } = deps;
    if (!host) throw new Error('the worker does not know the address of its API. Deploy the stack again.');
    return host.servingSince === undefined
      ? host
      : { ...host, api: await prove('api', () => proveApi(deps, host.apiUrl)) };
  },
};

/** A job that is only recorded, and not sent to the queue, reaches a worker by the tick or not at all. */
export async function proveTick({ deps, actor }: CommandContext): Promise<string> {
  await callJob({ deps: { ...deps, queue: undefined }, actor }, pingJob, null, TWO_TICKS).catch((error: unknown) => {
    if (!(error instanceof Unreachable)) throw error;
    throw new Error(
      `the schedule did not fire within ${formatDuration(TWO_TICKS)}, so nothing is renewed. Check that the dispatch schedule is enabled in EventBridge Scheduler, and read the dispatch function's log.`,
    );
  });
  return 'the schedule brought due work to a worker';
}

/** `runningSince`: from when the schedule is known to have been there. */
export async function proveSweep(deps: StoreDeps, runningSince: number | undefined, serving: boolean): Promise<Proof> {
  const [last, now] = [await lastScheduledSweep(deps), deps.clock.now()];
  if (last !== undefined && now - last <= SWEEP_OVERDUE) return `the hourly sweep last ran at ${timestamp(last)}`;
  if ((serving || last === undefined) && now - (runningSince ?? now) <= SWEEP_OVERDUE)
    return { skipped: 'the first hourly sweep is not due yet' };
  const fix = serving
    ? 'Look for "the sweep broke off" in what serve prints.'
    : "Check that its schedule is enabled in EventBridge Scheduler, and read the sweep function's log.";
  throw new Error(
    `the hourly sweep has ${last === undefined ? 'never run' : `not run since ${timestamp(last)}`}. ${fix}`,
  );
}
