import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { loadAllStates } from '../../core/members/states.ts';
import { doubtsAbout } from '../../core/wanted/doubts.ts';
import { timestamp } from '../../model/duration.ts';
import { SERVICE_ACCOUNT } from '../../model/kube.ts';
import { teamOf } from '../../model/teams.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { assumedContext } from './assumed-context.ts';
import { droppedTeams } from './dropped-teams.ts';
import { lostMirrors } from './lost-mirrors.ts';
import { pendingRemovals, type PendingRemoval, type States } from './pending-removals.ts';
import type { ObjectChange } from './result.ts';

export interface RemovalPreview extends Pick<PendingRemoval, 'kind' | 'name' | 'cluster' | 'hold'> {
  /** No sweep removes it before this. */
  after: string;
  objects: ObjectChange[];
}

export interface RemovalsUnder {
  removals: RemovalPreview[];
  /** What looks like a slip, such as a typo in a choice of clusters. */
  warnings: string[];
}

/** What a removal does if the cluster holds what the records say. */
export async function assumedObjects(
  deps: StoreDeps,
  inventory: Inventory,
  removal: PendingRemoval,
): Promise<ObjectChange[]> {
  const { config } = inventory;
  const context = assumedContext(deps, config.settings, removal.cluster, teamOf(config, removal.name));
  const released = (await removal.release?.(context)) ?? [];
  return [
    ...removal.recorded,
    ...(removal.delivery ? [removal.delivery.object] : []),
    ...released.map((title) => {
      const [kind = '', name = ''] = title.split(' ');
      // With `create: true` the account may have been there before, and only the cluster can say.
      return {
        action: 'delete',
        kind,
        name,
        detail: kind === SERVICE_ACCOUNT.kind ? 'if tokenwheel made it' : undefined,
      };
    }),
  ];
}

/** What sweeps will remove under this configuration and these clusters. It reads the table, and calls no cluster. */
export async function previewRemovals(
  deps: StoreDeps,
  inventory: Inventory,
  states?: States,
): Promise<RemovalPreview[]> {
  const removals: RemovalPreview[] = [];
  for (const removal of pendingRemovals(deps, inventory, states ?? (await loadAllStates(deps)))) {
    const { kind, name, cluster, after, hold } = removal;
    const objects = await assumedObjects(deps, inventory, removal);
    if ((kind !== 'support' && kind !== 'excess') || objects.length > 0)
      removals.push({ kind, name, cluster, after: timestamp(after), hold, objects });
  }
  return removals;
}

/** For a configuration that is about to be applied. `known`: the fleet as it is, if the caller has read it. */
export async function removalsUnder(
  deps: StoreDeps,
  inventory: Inventory,
  known?: [Inventory, States],
): Promise<RemovalsUnder> {
  const [current, states] = known ?? (await Promise.all([loadInventory(deps), loadAllStates(deps)]));
  return {
    removals: await previewRemovals(deps, inventory, states),
    warnings: [
      ...droppedTeams(inventory, current),
      ...lostMirrors(deps, current, inventory, states).map(({ reason }) => reason),
      ...doubtsAbout(inventory).map(({ reason }) => reason),
    ],
  };
}
