import * as z from 'zod';
import {
  deleteJob,
  loadJob,
  loadPayload,
  saveJob,
  savePayload,
  type StoredJob,
} from '../../core/requests/job-store.ts';
import { heartbeat } from '../../lib/heartbeat.ts';
import { poll } from '../../lib/retry.ts';
import { loggedReason } from '../../model/bugs.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { InputError, Unreachable } from '../../model/errors.ts';
import { jobKey, jobNameOf, type JobType } from '../../model/messages/job.ts';
import { parseAs } from '../../model/schema.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';

export interface Job<Args = unknown, Result = unknown> extends JobType<Args, Result> {
  run(context: CommandContext, args: Args): Promise<Result>;
}

const POLL = 200;
/** The caller's clock and the worker's may differ. */
const CLOCK_SLACK = 60 * SECOND;

/** A worker writes its job anew this often. One that has not for four times as long has stopped. */
const BEAT = 5 * SECOND;

const argsSchema = z.object({ args: z.unknown().optional() });
const outcomeSchema = z.object({
  result: z.unknown().optional(),
  error: z.object({ message: z.string(), badInput: z.boolean() }).optional(),
});
type Outcome = z.infer<typeof outcomeSchema>;

/** How long a worker may take to start. The functions may be busy until after the next tick; `serve` looks twice a second. */
export function patienceOf({ queue }: StoreDeps): number {
  return (queue ? 90 : 15) * SECOND;
}

function awaitEnd(deps: StoreDeps, key: string, patience: number): Promise<StoredJob> {
  const started = deps.clock.now();
  let last = { revision: '', at: started };
  return poll(deps.clock, { every: POLL }, async () => {
    const job = await loadJob(deps, key);
    const now = deps.clock.now();
    if (job?.state === 'ended') return job;
    if (job && job.row.revision !== last.revision) last = { revision: job.row.revision, at: now };
    if (job?.state === 'running' && (now > last.at + 4 * BEAT || now > job.until + CLOCK_SLACK)) {
      throw new Error("the worker broke off before it answered. See the reconcile function's log, and try again.");
    }
    if (!job || (job.state === 'waiting' && now > started + patience && (await deleteJob(deps, job)))) {
      const fix = deps.queue
        ? "Check the reconcile function's log, and that its queue trigger is on."
        : `There is no queue ${deps.deployment.name}.fifo: deploy the stack, or start \`tokenwheel serve\`.`;
      throw new Unreachable(`no worker answered within ${formatDuration(patience)}, and nothing was changed. ${fix}`);
    }
    return undefined;
  });
}

/** Asks a worker to do a job, at most once, and gives its key. The table drops an answer that nobody collects. */
export async function submitJob<Args, Result>(
  { deps, actor }: { deps: StoreDeps; actor: string },
  type: JobType<Args, Result>,
  args: Args,
  patience: number = patienceOf(deps),
): Promise<string> {
  const key = jobKey(type.name, deps.newId());
  const parts = await savePayload(deps, key, 'args', { args });
  const until = deps.clock.now() + patience + CLOCK_SLACK;
  await saveJob(deps, key, { actor, state: 'waiting', until, args: parts, outcome: 0 });
  await deps.queue?.send([key], key);
  return key;
}

/** Has a worker do a job, and gives its result or throws its error. */
export async function callJob<Args, Result>(
  context: { deps: StoreDeps; actor: string },
  type: JobType<Args, Result>,
  args: Args,
  patience: number = patienceOf(context.deps),
): Promise<Result> {
  const { deps } = context;
  const job = await awaitEnd(deps, await submitJob(context, type, args, patience), patience);
  const { result, error } = parseAs(outcomeSchema, await loadPayload(deps, job, 'outcome'), "the worker's answer");
  await deleteJob(deps, job);
  if (error) throw error.badInput ? new InputError(error.message) : new Error(error.message);
  return parseAs(type.result, result, "the worker's answer");
}

/** Does a job here or, under `--remote`, has a worker do it. */
export function perform<Args, Result>(context: CommandContext, job: Job<Args, Result>, args: Args): Promise<Result> {
  return context.awaitPasses ? callJob(context, job, args) : job.run(context, args);
}

async function attempt(deps: EngineDeps, job: Job | undefined, stored: StoredJob): Promise<unknown> {
  if (!job) throw new Error('the deployed tokenwheel is too old for this command. Upgrade it, or leave out --remote.');
  const { args } = parseAs(argsSchema, await loadPayload(deps, stored, 'args'), 'the job');
  const timeout = deps.clock.timeout(Math.max(stored.until - deps.clock.now(), 0));
  const outOfTime = new Promise<never>((_resolve, reject) => {
    const message = 'the worker ran out of time. Ask for less, or run the command where the clusters can be reached.';
    timeout.addEventListener('abort', () => reject(new Error(message)));
  });
  return Promise.race([job.run({ deps, actor: stored.actor }, parseAs(job.args, args, 'the job')), outOfTime]);
}

/** The worker's side. A job's own trouble goes to its caller: only the table's is thrown. */
export async function workOnJob(deps: EngineDeps, jobs: readonly Job[], key: string, deadline: number): Promise<void> {
  const waiting = await loadJob(deps, key);
  if (waiting?.state !== 'waiting') return;
  if (deps.clock.now() > waiting.until) return void (await deleteJob(deps, waiting));
  const running = await saveJob(deps, key, { ...waiting, state: 'running', until: deadline }, waiting);
  if (!running) return;
  const stopBeating = heartbeat(
    deps.clock,
    BEAT,
    async () => deps.clock.now() < deadline && (await saveJob(deps, key, running, 'anyway')) !== undefined,
  );
  const job = jobs.find(({ name }) => name === jobNameOf(key));
  const outcome = await attempt(deps, job, running).then(
    (result): Outcome => ({ result }),
    (error: unknown): Outcome => ({
      error: { message: loggedReason(deps.log, error), badInput: error instanceof InputError },
    }),
  );
  const parts = await savePayload(deps, key, 'outcome', outcome).finally(stopBeating);
  await saveJob(deps, key, { ...running, state: 'ended', outcome: parts }, 'anyway');
}
