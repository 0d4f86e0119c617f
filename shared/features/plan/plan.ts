import pMap from 'p-map';
import { wavesOf } from '../../core/deliveries/examine.ts';
import { Inventory, withDocument } from '../../core/members/inventory.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { OutageMargin } from '../../model/status.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { estimateCost, type Cost } from './cost.ts';
import { judgeDoubts } from './doubts.ts';
import { droppedTeams } from './dropped-teams.ts';
import { mistypedExceptions } from './exceptions.ts';
import { Guard } from './guard.ts';
import { lostMirrors } from './lost-mirrors.ts';
import { plannedMargin } from './margin.ts';
import { mergeAlike } from './merge.ts';
import { pendingRemovals } from './pending-removals.ts';
import { planRemovals } from './removals.ts';
import type { PlanStep, PlanWarning } from './result.ts';
import { planRights } from './rights.ts';
import { CLUSTERS_AT_ONCE, tryWhatIsWanted } from './rounds.ts';
import { Trial } from './trial.ts';

export interface Plan {
  steps: PlanStep[];
  /** What could not be checked, or looks odd. None of it fails the plan.  */
  warnings?: PlanWarning[] | undefined;
  /** The size of the fleet under the planned configuration. */
  totals: { clusters: number; slots: number; deliveries: number };
  cost: Cost;
  /** Omitted if nothing would be renewed. */
  outageMargin?: OutageMargin | undefined;
}

function openTrials(deps: EngineDeps, inventory: Inventory, guard?: Guard): Promise<Trial[]> {
  return pMap(inventory.names.sort(), (name) => Trial.open(deps, inventory, name, guard), {
    concurrency: CLUSTERS_AT_ONCE,
  });
}

/** Connects to every cluster, with those that this configuration would discover. */
async function enterFleet(
  deps: EngineDeps,
  known: Inventory,
  guard?: Guard,
): Promise<{ inventory: Inventory; trials: Trial[] }> {
  const trials = await openTrials(deps, known, guard);
  const discovered = Object.fromEntries(
    [known.membership, ...trials].flatMap((each) => Object.entries(each.discovered)),
  );
  if (JSON.stringify(discovered) === JSON.stringify(known.membership.discovered)) return { inventory: known, trials };
  const inventory = new Inventory(known.config, known.applied, { ...known.membership, discovered });
  return { inventory, trials: await openTrials(deps, inventory, guard) };
}

export interface PlanOptions {
  /** URL patterns to which a file may have secrets sent, though the current configuration does not. Never from a job. */
  allowServers?: readonly string[] | undefined;
  /** From `inventoryUnder`, if the caller has just read it. */
  current?: Inventory | undefined;
}

/** What a run would do under this configuration, or the one in force, and what would fail. It changes nothing. */
export async function plan(
  world: EngineDeps,
  document?: unknown,
  { allowServers = [], current: given }: PlanOptions = {},
): Promise<Plan> {
  const current = given ?? (await inventoryUnder(world));
  const guard = document === undefined ? undefined : new Guard(world, current, allowServers);
  // It plans for whoever does the passes.
  const deps = { ...(guard?.guardedDeps ?? world), inStack: current.applied?.by === 'stack' };
  const { inventory, trials } = await enterFleet(deps, withDocument(deps, current, document), guard);
  const [stored] = await Promise.all([loadAllStates(deps, current), tryWhatIsWanted(trials)]);

  // A trial's state also has what its finders have just seen.
  const states = new Map([...stored, ...trials.map(({ pass }) => [pass.name, pass.state] as const)]);
  await pMap(trials, (trial) => planRights(trial, states), { concurrency: CLUSTERS_AT_ONCE });
  const removals = pendingRemovals(deps, inventory, states);
  const removing = await planRemovals(deps, inventory, removals, trials);
  const doubts = judgeDoubts(inventory, removals);

  const inClusters = [
    ...trials.flatMap(({ pass, steps }) => steps.map((step) => ({ cluster: pass.name, ...step }))),
    ...mergeAlike(removing),
  ];
  const sum = (size: (trial: Trial) => number): number => trials.reduce((total, trial) => total + size(trial), 0);
  return {
    steps: [
      ...doubts.steps,
      ...mistypedExceptions(deps, inventory, trials),
      ...inClusters.sort((a, b) => (a.cluster < b.cluster ? -1 : Number(a.cluster > b.cluster))),
    ],
    warnings: [
      ...droppedTeams(inventory, current).map((reason) => ({ reason })),
      ...lostMirrors(deps, current, inventory, states),
      ...doubts.warnings,
      ...trials.flatMap(({ pass, warnings }) => warnings.map((warning) => ({ cluster: pass.name, ...warning }))),
    ],
    cost: estimateCost(deps, inventory),
    outageMargin: plannedMargin(trials, current),
    totals: {
      clusters: inventory.clusters.size,
      slots: sum(({ pass }) => pass.wanted.slots.size),
      deliveries: sum(({ pass }) => wavesOf(pass).flat().length),
    },
  };
}
