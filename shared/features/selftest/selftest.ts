import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { loadState } from '../../core/members/states.ts';
import { loadSchedules } from '../../core/store/schedule.ts';
import { homeNamespace } from '../../model/access.ts';
import { InputError } from '../../model/errors.ts';
import { namespaceSchema } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Monitoring } from '../../ports/services/monitoring.ts';
import type { CommandContext } from '../commands/context.ts';
import { clusterNamed } from '../commands/select.ts';
import { note } from '../history/history.ts';
import { callJob } from '../remote/jobs.ts';
import { proveAlarms, proveNotices } from './alerting.ts';
import { LINKS, prove, skipped, type Check } from './links.ts';
import type { TrialPlace } from './throwaway.ts';
import { trialJob } from './trial.ts';
import { greetingJob, proveApi, proveSweep, proveTick, type Greeting } from './worker.ts';

export interface SelftestOptions {
  cluster?: string | undefined;
  namespace?: string | undefined;
  /** Opened only for a stack. */
  monitoring: () => Promise<Monitoring>;
  onCheck?: ((check: Check) => void) | undefined;
}

export interface SelftestResult {
  state: 'passed' | 'failed';
  cluster?: string | undefined;
  checks: Check[];
}

const NO_CLUSTER: Check = {
  link: 'token',
  state: 'failed',
  detail: 'there is no cluster to test in. Run `tokenwheel clusters add NAME`, and then this again.',
};

async function placeOf(
  deps: StoreDeps,
  inventory: Inventory,
  options: SelftestOptions,
): Promise<TrialPlace | undefined> {
  const fault = namespaceSchema.optional().safeParse(options.namespace).error;
  if (fault) throw new InputError(`--namespace: ${fault.issues[0]?.message ?? ''}`);
  const schedules = await loadSchedules(deps);
  const failures = (name: string): number => schedules.get(name)?.failures ?? 0;
  const cluster =
    options.cluster === undefined
      ? [...inventory.clusters.values()]
          .filter(({ leaving }) => !leaving)
          .sort((a, b) => failures(a.name) - failures(b.name) || a.name.localeCompare(b.name))[0]
      : clusterNamed(inventory, options.cluster);
  const holder = cluster?.managed
    ? 'account'
    : cluster && (await loadState(deps, cluster.name, inventory)).record?.holder;
  const own = holder ? homeNamespace(deps.deployment, holder) : 'default';
  return cluster && { cluster: cluster.name, namespace: options.namespace ?? own };
}

async function runTrial(context: CommandContext, place: TrialPlace | undefined, events: boolean): Promise<Check[]> {
  let checks: Check[] = [];
  const call = await prove('mirror', async () => {
    const first = await callJob(context, trialJob, { place, events });
    const spoilt = first.swept && first.checks.some(({ state }) => state === 'failed');
    ({ checks } = spoilt ? await callJob(context, trialJob, { place, events }) : first);
    return '';
  });
  if (call.state === 'failed')
    return [{ ...call, link: 'cleanup', detail: `the trial did not end, so the next sweep clears up: ${call.detail}` }];
  return place ? checks : [...checks, NO_CLUSTER];
}

async function greet(context: CommandContext): Promise<[Check, Greeting | undefined]> {
  let greeting: Greeting | undefined;
  const check = await prove('queue', async () => {
    const answer = await callJob(context, greetingJob, null);
    const serving = answer.servingSince !== undefined;
    if (serving && context.deps.queue)
      throw new Error("`tokenwheel serve` answered in place of the stack's functions. Stop it, and run this again.");
    greeting = answer;
    return serving ? 'serve took a job from the table' : 'the reconcile function took a job from the queue';
  });
  return [check, greeting];
}

/** Proves each link of a running deployment. `deps.queue` is the stack's, and undefined where `serve` does the work. */
export async function selftest(context: CommandContext, options: SelftestOptions): Promise<SelftestResult> {
  const { deps } = context;
  const stack = deps.queue !== undefined;
  const inventory = await loadInventory(deps);
  const place = await placeOf(deps, inventory, options);
  const found: Check[] = [];
  const add = async (some: Check | Check[] | Promise<Check | Check[]>): Promise<void> => {
    for (const check of [await some].flat()) {
      found.push(check);
      options.onCheck?.(check);
    }
  };

  const [queue, greeting] = await greet(context);
  await add(queue);
  if (greeting) {
    const { apiUrl, api, servingSince = inventory.applied?.at } = greeting;
    await Promise.all([
      add(prove('tick', () => proveTick(context))),
      add(prove('sweep', () => proveSweep(deps, servingSince, !stack))),
      add(runTrial(context, place, stack)),
      add(api ?? prove('api', () => proveApi(deps, apiUrl))),
      add(
        stack
          ? proveAlarms(deps, await options.monitoring(), inventory.config)
          : skipped('serve has no alarms: watch its /metrics and /healthz', 'alarms', 'subscriber'),
      ),
      add(prove('notices', () => proveNotices(deps, inventory.config))),
    ]);
  }
  const rest = greeting ? 'the trial did not end' : 'it needs "queue"';
  const checks = LINKS.flatMap((link) => found.find((check) => check.link === link) ?? skipped(rest, link));
  const broken = checks.filter(({ state }) => state === 'failed').map(({ link }) => link);
  const reason = broken.length > 0 ? `failed: ${broken.join(', ')}` : 'passed';
  await note(context, { action: 'selftest', cluster: place?.cluster, reason });
  return { state: broken.length > 0 ? 'failed' : 'passed', cluster: place?.cluster, checks };
}
