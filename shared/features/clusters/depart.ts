import pMap from 'p-map';
import { appendHistory, eventAt } from '../../core/history/history.ts';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { recordRegistered } from '../../core/members/registrations.ts';
import { CLOSING_TIME } from '../../core/pass/pass.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import type { Progress, Request, SlotRecord } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { loadSchedules } from '../../core/store/schedule.ts';
import { whyStranded } from '../../core/store/slot-record.ts';
import { loadAllStates } from '../../core/store/state.ts';
import { together } from '../../lib/together.ts';
import { loggedReason } from '../../model/bugs.ts';
import type { Cluster } from '../../model/cluster.ts';
import { Pending, reasonOf } from '../../model/errors.ts';
import { AWS_CLUSTER, clusterSecretName } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { work, type CommandContext } from '../commands/context.ts';
import { CLUSTERS_AT_ONCE, withLease } from '../commands/visit.ts';
import { describeRegistration, endAccess, enter, giveUpUnrecordedAccess, isUnregistered } from './leave-access.ts';
import { deliveriesWith, slotsIn, withFormers, type States } from './leave-preview.ts';

// How clusters leave. Each step can be repeated, and the way into a cluster goes last.

/** A pass that began before the cluster was marked as leaving takes the order, and finds nothing to remove. */
const ROUNDS = 3;

export interface DepartOptions {
  /** Mirrors and delivered objects stay, and their tokens work until they expire. */
  keep?: boolean | undefined;
  /** Forget a cluster even if it could not be cleaned up. */
  abandon?: boolean | undefined;
}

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

function recordsLeft(
  states: States,
  names: ReadonlySet<string>,
  inventory: Inventory,
): { cluster: string; record: Progress & Partial<Pick<SlotRecord, 'condemned'>> }[] {
  const leaving = withFormers(states, names);
  // A member's own access is ended from here, after all else.
  const slotsOf = (cluster: string): [string, SlotRecord][] =>
    inventory.clusters.get(cluster)?.managed ? slotsIn(states, cluster) : (states.get(cluster)?.slots.entries() ?? []);
  const slots = [...leaving].flatMap((cluster) => slotsOf(cluster).map(([, record]) => ({ cluster, record })));
  // A former cluster that is known by its secret alone has yet to be given its records.
  const unread = [...leaving].flatMap((cluster) => {
    const { former, server } = states.get(cluster)?.record ?? {};
    return former?.recovering && server === undefined ? [{ cluster, record: {} }] : [];
  });
  return [...slots, ...unread, ...deliveriesWith(states, leaving)];
}

/** Has the passes remove every slot and delivery that goes with these clusters, as far as they can now. */
async function empty(
  context: CommandContext,
  names: ReadonlySet<string>,
  keep: boolean,
  reason: string,
): Promise<States> {
  const { deps, actor } = context;
  const inventory = await loadInventory(deps);
  const isOrdered = ({ record }: { record: Progress }): boolean =>
    record.removal !== undefined && (record.removal.keep ?? false) === keep;
  let states = await loadAllStates(deps);
  for (let round = 0; round < ROUNDS; round++) {
    const leaving = withFormers(states, names);
    const order: Request = { id: 'leave', at: deps.clock.now(), actor, reason, action: 'remove', keep };
    const orders = new Map([...leaving].map((cluster) => [cluster, order]));
    for (const { cluster, key } of deliveriesWith(states, leaving).filter((entry) => !leaving.has(entry.cluster))) {
      // Named one by one: whatever else is unwanted there still waits for the sweep.
      const deliveries = [...(orders.get(cluster)?.deliveries ?? []), key];
      orders.set(cluster, { ...order, id: `leave-${deps.newId()}`, credentials: [], deliveries });
    }
    await submitRequests(deps, orders);
    const isDone = async (): Promise<boolean> =>
      recordsLeft(await loadAllStates(deps), names, inventory).every(
        ({ record }) => record.failure ?? record.removal?.stranded,
      );
    await work(context, { clusters: orders.keys(), isDone });
    states = await loadAllStates(deps);
    if (recordsLeft(states, names, inventory).every(isOrdered)) break;
  }
  return states;
}

/** By cluster: what holds up the first thing that is left there. */
function obstaclesIn(states: States, names: ReadonlySet<string>, inventory: Inventory): Map<string, string> {
  const entries = recordsLeft(states, names, inventory).map(({ cluster, record }) => {
    const reason =
      states.get(cluster)?.record?.failure?.reason ??
      whyStranded(record.condemned) ??
      record.removal?.stranded ??
      record.failure?.reason ??
      record.waiting?.reason;
    return [cluster, reason ?? 'its removal is still under way'] as const;
  });
  return new Map(entries.reverse());
}

async function releaseAdopted(deps: EngineDeps, inventory: Inventory, cluster: Cluster): Promise<void> {
  const claiming = inventory.config.finders.filter(({ finder, picks }) => finder.release && picks(cluster));
  if (claiming.length === 0 || (await isUnregistered(deps, cluster))) return;
  const { pass, open } = await enter(deps, cluster);
  if (open) for (const { finder, spec } of claiming) await finder.release?.(pass.context, spec);
}

async function removeRegistration(deps: EngineDeps, { name }: Cluster): Promise<void> {
  const secret = clusterSecretName(deps.deployment.name, name);
  const head = await describeRegistration(deps, name);
  if (head && !head.deleted) await deps.secrets.remove(head.arn);
  // A stale read shows nothing of a secret that is new. If it is really gone, this fails and that is as well.
  if (!head) await deps.secrets.remove(secret).catch(() => undefined);
}

/** The inventory is one document, so clusters that leave at the same time share a write of it. */
function unregistering({ deps, actor }: CommandContext, reason: string): (name: string) => Promise<void> {
  return together(async (names: string[]) => {
    await recordRegistered(deps, new Map(names.map((name) => [name, undefined])));
    const now = deps.clock.now();
    await appendHistory(
      deps,
      names.map((cluster) => eventAt(now, { actor, action: 'unregistered', cluster, reason })),
    );
  });
}

/** The cluster and every hub on the way to it. */
export function wayTo(inventory: Inventory, states: States, name: string, seen: string[] = []): string[] {
  const access = (inventory.clusters.get(name) ?? states.get(name)?.record?.cluster)?.access;
  if (seen.includes(name)) return seen;
  return access?.hub ? wayTo(inventory, states, access.hub.cluster, [...seen, name]) : [...seen, name];
}

export async function depart(
  context: CommandContext,
  leaving: ReadonlySet<string>,
  { keep = false, abandon }: DepartOptions,
  reason: string,
): Promise<Remains> {
  const { deps } = context;
  const states = await empty(context, leaving, keep, reason);
  const inventory = await loadInventory(deps);
  const present = [...leaving].flatMap((name) => inventory.clusters.get(name) ?? []);
  const members = present.filter(({ name }) => inventory.isLeaving(name));
  const obstacles = new Map<string, string>();
  const leftBehind: Remark[] = [];
  const all = withFormers(states, leaving);
  for (const [name, obstacle] of obstaclesIn(states, leaving, inventory)) {
    if (all.has(name)) obstacles.set(name, obstacle);
    else leftBehind.push({ cluster: name, reason: `a delivery here will be removed when it can be: ${obstacle}` });
  }
  for (const { name } of present.filter((cluster) => !members.includes(cluster)))
    obstacles.set(name, 'it was added or joined while this ran, and keeps its access');
  const eachMember = (clusters: Cluster[], step: (cluster: Cluster) => Promise<void>): Promise<unknown> =>
    pMap(
      clusters,
      (cluster) =>
        step(cluster).catch((error: unknown) => void obstacles.set(cluster.name, loggedReason(deps.log, error))),
      { concurrency: CLUSTERS_AT_ONCE },
    );

  await eachMember(
    members.filter(({ name }) => !obstacles.has(name)),
    (cluster) => releaseAdopted(deps, inventory, cluster),
  );
  const needed = new Set(abandon ? [] : [...obstacles.keys()].flatMap((name) => wayTo(inventory, states, name)));
  const going = members.filter(({ name, origin }) => origin === 'registered' && !needed.has(name));
  const staying = [...inventory.clusters.keys()].filter((name) => !going.some((cluster) => cluster.name === name));
  const unregister = unregistering(context, reason);
  // Under the lease, or a pass could renew the access that is being ended.
  await eachMember(going, (cluster) =>
    withLease(deps, cluster.name, PASS_BUDGET + CLOSING_TIME, async () => {
      const stays = await endAccess(context, cluster, staying, reason).catch(async (error: unknown) => {
        if (!abandon || error instanceof Pending) throw error;
        obstacles.set(cluster.name, reasonOf(error));
        await giveUpUnrecordedAccess(context, cluster, reason);
      });
      if (stays !== undefined) leftBehind.push({ cluster: cluster.name, reason: stays });
      await removeRegistration(deps, cluster);
      await unregister(cluster.name);
    }),
  );

  const remaining = (await loadInventory(deps)).clusters;
  const remarks = [...obstacles].sort().map(([cluster, cause]) => ({ cluster, reason: cause }));
  const isAbandoned = ({ cluster }: Remark): boolean =>
    abandon === true && remaining.get(cluster)?.origin !== 'registered';
  for (const { cluster, reason: cause } of remarks.filter(isAbandoned))
    leftBehind.push({
      cluster,
      reason: `abandoned, so what tokenwheel made there stays until it expires or is deleted: ${cause}`,
    });
  return { unfinished: remarks.filter((remark) => !isAbandoned(remark)), leftBehind };
}

/** The passes of clusters that have left drop their records. With `abandon`, history says which values that gives up. */
export async function forget(
  context: CommandContext,
  leaving: ReadonlySet<string>,
  reason: string,
  { keep = false, abandon }: DepartOptions,
): Promise<void> {
  const { deps, actor } = context;
  const [inventory, states] = await Promise.all([loadInventory(deps), loadAllStates(deps)]);
  // `@aws` never leaves, but what it minted may be given up.
  const isGone = (name: string): boolean => (name === AWS_CLUSTER ? abandon === true : !inventory.names.includes(name));
  const gone = [...withFormers(states, leaving)].filter(isGone);
  const order: Request = { id: 'leave', at: deps.clock.now(), actor, reason, action: 'remove', keep, abandon };
  await submitRequests(deps, new Map(gone.map((name) => [name, order])));
  // Another worker may have taken up the order, and must be seen to finish.
  const isDone = async (): Promise<boolean> =>
    [...(await loadSchedules(deps))].every(([name, { lease, woken }]) => !gone.includes(name) || !(lease ?? woken));
  await work(context, { clusters: gone, isDone });
}
