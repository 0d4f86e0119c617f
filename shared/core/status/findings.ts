import { DAY } from '../../model/duration.ts';
import type { FindingStatus } from '../../model/status.ts';
import type { Inventory } from '../members/inventory.ts';
import { overdueReason } from '../pass/progress.ts';
import type { ReadonlyState } from '../store/state.ts';
import type { Wanted } from '../wanted/expand.ts';
import { namingCluster } from './advice.ts';
import { failing, staleStanding, time, type ClusterStanding } from './standing.ts';

/** Other people's controllers may take long: a cluster is provisioned, a certificate issued. */
const FINDING_LIMIT = DAY;

export function findingsOf(
  inventory: Inventory,
  cluster: ClusterStanding,
  state: ReadonlyState,
  wanted: Wanted,
  now: number,
): FindingStatus[] {
  const here = { cluster: cluster.name, namespace: '' };
  const blind = wanted.finders.flatMap(({ id, finder }): FindingStatus[] => {
    const reason = namingCluster(state.record?.finders?.[id] ?? '', cluster.name);
    if (!reason || (cluster.last ?? cluster).state !== 'ready') return [];
    const stale = cluster.last && staleStanding(cluster.reason, failing(reason));
    return [{ kind: finder.kind, ...here, name: '', state: 'failing', reason, ...stale }];
  });
  const shadowed = inventory.shadowed
    .filter(({ host }) => host === cluster.name)
    .map(({ cluster: { name } }): FindingStatus => ({
      kind: 'Cluster',
      ...here,
      name,
      state: 'paused',
      reason: 'another cluster has this name already, so the one found here is left out',
    }));
  const away = cluster.state === 'failing' || cluster.state === 'offline';
  const watched = state.found
    .values()
    .flatMap(({ kind, namespace, name, finding, pendingSince = now }): FindingStatus[] => {
      if (!finding) return [];
      const { reason = 'it is pending', expiresAt } = finding;
      const overdue = overdueReason({ reason, since: pendingSince, limit: FINDING_LIMIT }, now);
      // What was seen of it is no newer than what was seen of its cluster.
      const standing = away
        ? { state: cluster.state, reason: cluster.reason, ...(cluster.last && staleStanding(cluster.reason, finding)) }
        : overdue === undefined
          ? {}
          : failing(overdue);
      return [{ kind, cluster: cluster.name, namespace, name, ...finding, ...standing, expiresAt: time(expiresAt) }];
    });
  return [...blind, ...shadowed, ...watched];
}
