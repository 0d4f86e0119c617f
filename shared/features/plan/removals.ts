import pMap from 'p-map';
import type { Inventory } from '../../core/members/inventory.ts';
import { formatDuration } from '../../model/duration.ts';
import { Pending, reasonOf, Throttled } from '../../model/errors.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { PendingRemoval } from './pending-removals.ts';
import { assumedObjects } from './removal-preview.ts';
import type { PlanStep } from './result.ts';
import { CLUSTERS_AT_ONCE } from './rounds.ts';
import type { Outcome, Trial } from './trial.ts';

async function outcomeOf(
  deps: StoreDeps,
  inventory: Inventory,
  removal: PendingRemoval,
  trial: Trial | undefined,
): Promise<Outcome> {
  if (!trial || !(await trial.isReady())) return { objects: await assumedObjects(deps, inventory, removal) };
  let { recorded } = removal;
  const { objects, stopped } = await trial.attempt(async (context) => {
    if (removal.exactly) return void (recorded = await removal.exactly(trial.pass, context));
    await removal.delivery?.remove(context);
    await removal.release?.(context);
  });
  if (!stopped) return { objects: [...recorded, ...objects] };
  // A removal that goes in stages stops at the first, and the records tell the rest.
  const waits = stopped.error instanceof Pending || stopped.error instanceof Throttled;
  return { objects: await assumedObjects(deps, inventory, removal), stopped: waits ? undefined : stopped };
}

function reasonFor(kind: PendingRemoval['kind'], wait: string): string {
  if (kind === 'adopted') return 'it is adopted and done with; the next sweep removes it';
  if (kind === 'excess') return "its team's limits no longer allow these; they go without waiting for the sweep";
  if (kind === 'support') return `its previous configuration made these; the sweep removes them after ${wait}`;
  return `it is no longer wanted; the sweep removes it after ${wait}`;
}

async function stepsOf(
  deps: StoreDeps,
  inventory: Inventory,
  removal: PendingRemoval,
  trial: Trial | undefined,
): Promise<PlanStep[]> {
  const { kind, name, cluster, hold } = removal;
  const { objects, stopped } = await outcomeOf(deps, inventory, removal, trial);
  if ((kind === 'support' || kind === 'excess') && objects.length === 0) return [];
  const about = {
    cluster,
    ...(kind !== 'adopted' && { [kind === 'delivery' || kind === 'link' ? 'delivery' : 'credential']: name }),
  };
  return [
    {
      ...about,
      action: 'remove',
      reason: reasonFor(kind, formatDuration(inventory.config.settings.removeAfter)),
      objects,
      hold,
    },
    ...(stopped ? [{ ...about, action: 'fail', reason: `it could not be removed: ${reasonOf(stopped.error)}` }] : []),
  ];
}

/** Each is tried where its cluster can be reached. Within a cluster, slots go in turn, since two may share an account. */
export async function planRemovals(
  deps: StoreDeps,
  inventory: Inventory,
  removals: readonly PendingRemoval[],
  trials: readonly Trial[],
): Promise<PlanStep[]> {
  const trialOf = new Map(trials.map((trial) => [trial.pass.name, trial]));
  const inCluster = async (name: string): Promise<PlanStep[][]> => {
    const here = removals.filter(({ cluster }) => cluster === name);
    const tryAll = (some: PendingRemoval[], concurrency: number): Promise<PlanStep[][]> =>
      pMap(some, (removal) => stepsOf(deps, inventory, removal, trialOf.get(name)), { concurrency });
    return [
      ...(await tryAll(
        here.filter(({ kind }) => kind !== 'delivery'),
        1,
      )),
      ...(await tryAll(
        here.filter(({ kind }) => kind === 'delivery'),
        16,
      )),
    ];
  };
  return (
    await pMap(new Set(removals.map(({ cluster }) => cluster)), inCluster, { concurrency: CLUSTERS_AT_ONCE })
  ).flat(2);
}
