import type { Inventory } from '../../core/members/inventory.ts';
import { loadState, loadStates } from '../../core/members/states.ts';
import { loadEach, WORTH_READING_ALL } from '../../core/store/rows.ts';
import { type ClusterState, readStateWith } from '../../core/store/state.ts';
import { expand } from '../../core/wanted/expand.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

/** The records of more deliveries than this are over a megabyte, which is a call of its own. */
const MANY_DELIVERIES = 1000;

/** The records of the clusters that a request is for, and of those that they deliver to. Of a hub, only their part. */
export async function statesOf(
  deps: StoreDeps,
  inventory: Inventory,
  asked: ReadonlyMap<string, unknown>,
  clusters: readonly string[],
): Promise<Map<string, ClusterState>> {
  if (clusters.length > WORTH_READING_ALL) return loadStates(deps, clusters, inventory);
  const load = (cluster: string): Promise<ClusterState> => {
    const all = asked.has(cluster) ? [] : [...expand(deps, inventory, cluster).deliveries.values()];
    const filled = all.filter(({ from }) => from && asked.has(from.cluster));
    // A fan-out's namespaces are known only from the rest of the records.
    if (all.length <= MANY_DELIVERIES || filled.some(({ head }) => head)) return loadState(deps, cluster, inventory);
    return readStateWith(
      deps,
      inventory.homeOf(cluster),
      filled.map(({ key }) => key),
    );
  };
  return loadEach(clusters, load);
}
