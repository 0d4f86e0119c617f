// An emergency's part in promise 14: what else was minted with tokenwheel's own login, and what that cannot reach.
import type { Inventory } from '../../core/members/inventory.ts';
import { loadStates } from '../../core/members/states.ts';
import { holdUpOf } from '../../core/pass/progress.ts';
import type { Request } from '../../core/store/records.ts';
import { loadRequests, submitRequests } from '../../core/store/requests.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { keepsLogin } from '../../model/cluster.ts';
import { work, type CommandContext } from '../commands/context.ts';

const MOST_NAMES = 5;

/** Has the passes of these confined clusters revoke every token that no record names. Gives where that is not done, and why. */
export async function purge(
  context: CommandContext,
  clusters: string[],
  reason: string,
): Promise<{ cluster: string; reason: string | undefined }[]> {
  const { deps, actor } = context;
  if (clusters.length === 0) return [];
  const request: Request = {
    id: `purge-${deps.newId()}`,
    at: deps.clock.now(),
    actor,
    reason,
    action: 'sync',
    purge: true,
  };
  await submitRequests(deps, new Map(clusters.map((cluster) => [cluster, request])));
  const unfinished = async (): Promise<{ cluster: string; reason: string | undefined; stuck: boolean }[]> => {
    // The requests first, since a pass records the order before it closes the request.
    const open = await Promise.all(clusters.map((cluster) => loadRequests(deps, cluster)));
    const states = await loadStates(deps, clusters);
    return clusters.flatMap((cluster, index) => {
      const { purge: order, failure } = states.get(cluster)?.record ?? {};
      if (!order && !open[index]?.some((stored) => stored.request.id === request.id && !stored.request.tried))
        return [];
      const stuck = (failure ?? order?.progress?.failure) !== undefined;
      return { cluster, reason: failure?.reason ?? holdUpOf(order?.progress), stuck };
    });
  };
  await work(context, { clusters, isDone: async () => (await unfinished()).every(({ stuck }) => stuck) });
  return unfinished();
}

function namesText(names: readonly string[]): string {
  const more = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : '';
  return names.slice(0, MOST_NAMES).join(', ') + more;
}

/** What an emergency in these clusters leaves to people, if tokenwheel's own login was among what leaked. */
export function notCoveredIn(
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  picked: readonly string[],
): string[] {
  const clusters = picked.flatMap((name) => inventory.clusters.get(name) ?? []);
  const full = clusters.filter(({ name }) => states.get(name)?.record?.rights !== 'minimal').map(({ name }) => name);
  const byIam = clusters.filter(({ access }) => !keepsLogin(access)).map(({ name }) => name);
  return [
    full.length > 0 &&
      `Whatever was made with that login by hand in ${namesText(full)}, where its rights are not minimal.`,
    byIam.length > 0 && `The AWS identity that logs in to ${namesText(byIam)}. Revoke its sessions in IAM.`,
    clusters.length > 0 && 'Secrets that were read with it, and whatever was done with the tokens that it minted.',
    clusters.length > 0 && 'A thief who is still at work. See "An operator\'s laptop is lost" in docs/incidents.md.',
  ].flatMap((line) => line || []);
}
