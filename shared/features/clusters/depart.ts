// A command only records that clusters are leaving. Their passes do the rest, and this follows them.
import { dependentOf } from '../../core/cleanup/depart.ts';
import { type Inventory, loadInventory } from '../../core/members/inventory.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { Progress, Request, SlotRecord } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { whyStranded } from '../../core/store/slot-record.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { groupBy } from '../../lib/group.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import { type CommandContext, work } from '../commands/context.ts';
import { deliveriesWith, slotsIn, type States } from './leave-preview.ts';

interface Remark {
  cluster: string;
  reason: string;
}

export interface Remains {
  /** Clusters that are still leaving, and what holds them up. */
  unfinished: Remark[];
  /** What stays in a cluster though it has left. */
  leftBehind: Remark[];
}

/** One name's removal: its time, and the name's revision when it was recorded. */
interface Order {
  at: number;
  rev: number;
}

/** What holds something up. `lasting`: waiting here will not help. */
interface Obstacle extends Remark {
  lasting: boolean;
}

function obstacleIn(
  cluster: string,
  state: ReadonlyState | undefined,
  record: (Progress & Partial<Pick<SlotRecord, 'condemned'>>) | undefined,
): Obstacle {
  const lasting =
    state?.record?.failure?.reason ??
    whyStranded(record?.condemned) ??
    record?.removal?.stranded ??
    record?.failure?.reason;
  return {
    cluster,
    reason: lasting ?? record?.waiting?.reason ?? 'its removal is still under way',
    lasting: lasting !== undefined,
  };
}

/** For each of these clusters, and each that they deliver to: the first thing that is left there. */
function obstaclesOf(inventory: Inventory, states: States, leaving: ReadonlySet<string>, order?: Order): Obstacle[] {
  const own = [...leaving].flatMap((cluster): Obstacle[] => {
    const [state, member] = [states.get(cluster), inventory.seats.get(cluster)?.member];
    const isOpen = member ? member.state !== 'gone' : inventory.clusters.has(cluster);
    // An add takes the order off its member, which may have been retired and cleaned up since.
    const isBack =
      order && member?.retiredAt !== undefined && (member.tenure ?? 0) > order.rev && member.removal?.at !== order.at;
    if ((isOpen && member?.state !== 'closing' && !inventory.removalOf(cluster)) || isBack)
      return [{ cluster, reason: 'it was added or joined while this ran, and keeps its access', lasting: true }];
    const records = [...slotsIn(states, cluster), ...(state?.deliveries.entries() ?? [])].map(([, record]) =>
      obstacleIn(cluster, state, record),
    );
    const dependent = isOpen && inventory.membership.uninstall && dependentOf(inventory, cluster);
    if (records.length > 0) return [records.find(({ lasting }) => !lasting) ?? records[0] ?? []].flat();
    if (dependent) return [{ cluster, reason: `${dependent} can only be reached through it`, lasting: true }];
    return isOpen ? [obstacleIn(cluster, state, state?.record?.ending)] : [];
  });
  const elsewhere = groupBy(
    deliveriesWith(states, leaving).filter(({ cluster }) => !leaving.has(cluster)),
    ({ cluster }) => cluster,
  );
  return [...own, ...[...elsewhere].map(([cluster, [{ record }]]) => obstacleIn(cluster, states.get(cluster), record))];
}

/** Sees the removal of these clusters through, as far as it can go now. */
export async function awaitDeparture(
  context: CommandContext,
  leavingIn: (inventory: Inventory, states: States) => Set<string>,
  reason: string,
  order?: Order,
): Promise<Remains> {
  const { deps, actor } = context;
  const look = async (): Promise<{ inventory: Inventory; leaving: Set<string>; obstacles: Obstacle[] }> => {
    // In this order, since a member's records go only after it has.
    const inventory = await loadInventory(deps);
    const states = await loadAllStates(deps, inventory);
    const leaving = leavingIn(inventory, states);
    return { inventory, leaving, obstacles: obstaclesOf(inventory, states, leaving, order) };
  };
  const first = await look();
  const clusters = [
    ...new Set([
      ...first.obstacles.map(({ cluster }) => cluster),
      ...(first.leaving.has(AWS_CLUSTER) ? [AWS_CLUSTER] : []),
    ]),
  ];
  // A resync, so that what failed before is tried now.
  const request: Request = { id: 'leave', at: deps.clock.now(), actor, reason, action: 'sync' };
  await submitRequests(deps, new Map(clusters.map((cluster) => [cluster, request])));
  const isDone = async (): Promise<boolean> => (await look()).obstacles.every(({ lasting }) => lasting);
  await work(context, { clusters, isDone });
  const { inventory, leaving, obstacles } = await look();
  const remarks = [...leaving].flatMap((cluster) =>
    (inventory.seats.get(cluster)?.member.leftBehind ?? []).map((text) => ({ cluster, reason: text })),
  );
  const elsewhere = obstacles.filter(({ cluster }) => !leaving.has(cluster));
  return {
    unfinished: obstacles
      .filter(({ cluster }) => leaving.has(cluster))
      .map(({ cluster, reason: cause }) => ({ cluster, reason: cause }))
      .sort((a, b) => (a.cluster < b.cluster ? -1 : 1)),
    leftBehind: [
      ...elsewhere.map(({ cluster, reason: cause }) => ({
        cluster,
        reason: `a delivery here will be removed when it can be: ${cause}`,
      })),
      ...remarks,
    ],
  };
}
