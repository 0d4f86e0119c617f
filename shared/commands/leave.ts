import pMap from 'p-map';
import { PASS_BUDGET } from '../engine/drain.ts';
import { CONFIGURATION, loadFleet, type Fleet } from '../engine/fleet.ts';
import { changeInventory, recordRegistered, refreshRegistered } from '../engine/inventory.ts';
import { CLOSING_TIME } from '../engine/reconcile.ts';
import { deleteDocument } from '../engine/store/documents.ts';
import { appendHistory, eventAt } from '../engine/store/history.ts';
import { submitRequests } from '../engine/store/requests.ts';
import { loadAllStates } from '../engine/store/state.ts';
import { accessRoleName } from '../model/access-objects.ts';
import type { Cluster } from '../model/cluster.ts';
import { InputError, isRefused, reasonOf } from '../model/errors.ts';
import { NAMESPACE } from '../model/kube.ts';
import { AWS_CLUSTER, clusterSecretName } from '../model/names.ts';
import type { Progress, Request } from '../model/records.ts';
import type { Site } from '../model/site.ts';
import type { World } from '../model/world.ts';
import { admitOffers } from './admit.ts';
import { fleetUnder } from './apply.ts';
import { work, type CommandContext } from './context.ts';
import { tearDownAccess } from './enrol.ts';
import { deleteJoinToken, loadJoinTokens } from './join-store.ts';
import { deliveriesWith, requireRecords, slotsIn, stepsOf, type LeaveStep, type States } from './leave-preview.ts';
import { registeredCluster } from './register.ts';
import { CLUSTERS_AT_ONCE, visit, withLease } from './visit.ts';

// `clusters remove` and `uninstall`. Each step can be repeated, and the way into a cluster goes last.

/** A pass that began before the cluster was marked as leaving takes the order, and finds nothing to remove. */
const ROUNDS = 3;

export interface LeaveOptions {
  /** Mirrors and delivered objects stay, and their tokens work until they expire. */
  keep?: boolean | undefined;
  /** Forget a cluster even if it could not be cleaned up. */
  abandon?: boolean | undefined;
  /** Shown what would be done. Nothing has changed if it gives false. */
  confirm: (steps: LeaveStep[]) => Promise<boolean>;
}

interface Remark {
  cluster: string;
  reason: string;
}

export interface Departure {
  state: 'unconfirmed' | 'done' | 'unfinished';
  steps: LeaveStep[];
  /** Clusters that are still leaving, and what holds them up. */
  unfinished: Remark[];
  /** What stays in a cluster though it has left. */
  leftBehind: Remark[];
}

function recordsLeft(states: States, leaving: ReadonlySet<string>): { cluster: string; record: Progress }[] {
  const slots = [...leaving].flatMap((cluster) => slotsIn(states, cluster).map(([, record]) => ({ cluster, record })));
  return [...slots, ...deliveriesWith(states, leaving)];
}

/** Has the passes remove every slot and delivery that goes with these clusters, as far as they can now. */
async function empty(
  context: CommandContext,
  leaving: ReadonlySet<string>,
  keep: boolean,
  reason: string,
): Promise<States> {
  const { world, actor } = context;
  const isOrdered = ({ record }: { record: Progress }): boolean =>
    record.removal !== undefined && (record.removal.keep ?? false) === keep;
  let states = await loadAllStates(world);
  for (let round = 0; round < ROUNDS; round++) {
    const order: Request = { id: 'leave', at: world.clock.now(), actor, reason, action: 'remove', keep };
    const orders = new Map([...leaving].map((cluster) => [cluster, order]));
    for (const { cluster, key } of deliveriesWith(states, leaving).filter((entry) => !leaving.has(entry.cluster))) {
      // Named one by one: whatever else is unwanted there still waits for the sweep.
      const deliveries = [...(orders.get(cluster)?.deliveries ?? []), key];
      orders.set(cluster, { ...order, id: `leave-${world.newId()}`, credentials: [], deliveries });
    }
    await submitRequests(world, orders);
    const isDone = async (): Promise<boolean> =>
      recordsLeft(await loadAllStates(world), leaving).every(({ record }) => record.failure);
    await work(context, { clusters: orders.keys(), isDone });
    states = await loadAllStates(world);
    if (recordsLeft(states, leaving).every(isOrdered)) break;
  }
  return states;
}

function obstacleIn(states: States, cluster: string, leaving: ReadonlySet<string>): string | undefined {
  const left = recordsLeft(states, leaving).find((entry) => entry.cluster === cluster)?.record;
  const reason = states.get(cluster)?.record?.failure?.reason ?? left?.failure?.reason ?? left?.waiting?.reason;
  return left && (reason ?? 'its removal is still under way');
}

/** Undefined if our own access is at an end: an earlier attempt may have stopped just after ending it. */
async function enter(world: World, { name, managed }: Cluster): Promise<Site | undefined> {
  try {
    const { site } = await visit(world, name);
    // Our role goes first, and the account that it was bound to a moment later.
    if (managed) await site.kube.get(NAMESPACE, { name: 'kube-system' });
    return site;
  } catch (error) {
    if (managed && [error, (error as Error).cause].some((fault) => isRefused(fault, 401, 403))) return undefined;
    throw error;
  }
}

async function releaseAdopted(world: World, fleet: Fleet, cluster: Cluster): Promise<void> {
  const claiming = fleet.config.finders.filter(({ finder, picks }) => finder.release && picks(cluster));
  const site = claiming.length > 0 ? await enter(world, cluster) : undefined;
  if (site) for (const { finder, spec } of claiming) await finder.release?.(site, spec);
}

/** Gives what stays in the cluster, if anything does. */
async function endAccess(world: World, cluster: Cluster, others: readonly string[]): Promise<string | undefined> {
  if (!cluster.managed) return undefined;
  const site = await enter(world, cluster);
  if (!site)
    return `it no longer lets tokenwheel in. If the ClusterRole ${accessRoleName(world.deployment)} is still there, delete it.`;
  const outcome = await tearDownAccess(site.kube, world.deployment, cluster.name, others);
  if (outcome === 'external') return 'its roles were applied by someone else. Delete what `tokenwheel rbac` printed.';
  return outcome === 'shared' ? 'the access account stays, since another name in the fleet leads here too' : undefined;
}

async function unregister({ world, actor }: CommandContext, { name }: Cluster, reason: string): Promise<void> {
  const head = await world.secrets.describe(clusterSecretName(world.deployment.name, name));
  if (head && !head.deleted) await world.secrets.remove(head.arn);
  await recordRegistered(world, new Map([[name, undefined]]));
  await appendHistory(world, [eventAt(world.clock.now(), { actor, action: 'unregistered', cluster: name, reason })]);
}

/** The cluster and every hub on the way to it. */
function wayTo(fleet: Fleet, states: States, name: string, seen: string[] = []): string[] {
  const access = (fleet.clusters.get(name) ?? states.get(name)?.record?.cluster)?.access;
  if (seen.includes(name)) return seen;
  return access && 'hub' in access ? wayTo(fleet, states, access.hub.cluster, [...seen, name]) : [...seen, name];
}

async function depart(
  context: CommandContext,
  leaving: ReadonlySet<string>,
  { keep = false, abandon }: LeaveOptions,
  reason: string,
): Promise<Pick<Departure, 'unfinished' | 'leftBehind'>> {
  const { world } = context;
  const states = await empty(context, leaving, keep, reason);
  const fleet = await loadFleet(world);
  const members = [...leaving].flatMap((name) => fleet.clusters.get(name) ?? []);
  const obstacles = new Map<string, string>();
  const leftBehind: Remark[] = [];
  for (const name of states.keys()) {
    const obstacle = obstacleIn(states, name, leaving);
    if (obstacle !== undefined && leaving.has(name)) obstacles.set(name, obstacle);
    else if (obstacle !== undefined)
      leftBehind.push({ cluster: name, reason: `a delivery here will be removed when it can be: ${obstacle}` });
  }
  const eachMember = (clusters: Cluster[], step: (cluster: Cluster) => Promise<void>): Promise<unknown> =>
    pMap(
      clusters,
      (cluster) => step(cluster).catch((error: unknown) => void obstacles.set(cluster.name, reasonOf(error))),
      { concurrency: CLUSTERS_AT_ONCE },
    );

  await eachMember(
    members.filter(({ name }) => !obstacles.has(name)),
    (cluster) => releaseAdopted(world, fleet, cluster),
  );
  const needed = new Set(abandon ? [] : [...obstacles.keys()].flatMap((name) => wayTo(fleet, states, name)));
  const going = members.filter(({ name, origin }) => origin === 'registered' && !needed.has(name));
  const staying = [...fleet.clusters.keys()].filter((name) => !going.some((cluster) => cluster.name === name));
  // Under the lease, or a pass could renew the access that is being ended.
  await eachMember(going, (cluster) =>
    withLease(world, cluster.name, PASS_BUDGET + CLOSING_TIME, async () => {
      const stays = await endAccess(world, cluster, staying).catch((error: unknown) => {
        if (!abandon) throw error;
        obstacles.set(cluster.name, reasonOf(error));
      });
      if (stays !== undefined) leftBehind.push({ cluster: cluster.name, reason: stays });
      await unregister(context, cluster, reason);
    }),
  );

  const remaining = (await loadFleet(world)).clusters;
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

/** The passes of clusters that have left drop their records. */
async function forget(
  context: CommandContext,
  leaving: ReadonlySet<string>,
  reason: string,
  keep?: boolean,
): Promise<void> {
  const { world, actor } = context;
  const fleet = await loadFleet(world);
  const gone = [...leaving].filter((name) => !fleet.names.includes(name));
  const at = world.clock.now();
  await submitRequests(
    world,
    new Map(gone.map((name) => [name, { id: 'leave', at, actor, reason, action: 'remove', keep }])),
  );
  await work(context, { clusters: gone, isDone: () => Promise.resolve(true) });
}

async function preview(
  world: World,
  fleet: Fleet,
  states: States,
  leaving: ReadonlySet<string>,
  keep = false,
): Promise<LeaveStep[]> {
  await requireRecords(world, fleet, states, leaving);
  return stepsOf(world, fleet, states, leaving, keep);
}

function requireNoDependents(fleet: Fleet, states: States, name: string): void {
  const found = Object.entries(fleet.inventory.discovered).filter(([key]) => key.startsWith(`${name}#`));
  const discovered = new Set(found.flatMap(([, clusters]) => clusters.map((cluster) => cluster.name)));
  const dependents = [...new Set([...fleet.clusters.keys(), ...states.keys()])].filter(
    (other) =>
      other !== name &&
      (wayTo(fleet, states, other).includes(name) ||
        (discovered.has(other) && fleet.clusters.get(other)?.origin === 'discovered')),
  );
  if (dependents.length === 0) return;
  throw new InputError(
    `${dependents.slice(0, 5).join(', ')} can only be reached through ${name}. Take them out of the configuration, and let \`tokenwheel sweep\` clean up in them first.`,
  );
}

const UNCONFIRMED = { state: 'unconfirmed', unfinished: [], leftBehind: [] } satisfies Partial<Departure>;

/** Takes a registered cluster out of the fleet, with its slots, and the deliveries that it holds or fills. */
export async function removeCluster(context: CommandContext, name: string, options: LeaveOptions): Promise<Departure> {
  const { world } = context;
  const cluster = await registeredCluster(world, name);
  const [fleet, states] = await Promise.all([fleetUnder(world), loadAllStates(world)]);
  requireNoDependents(fleet, states, name);
  const leaving = new Set([name]);
  const steps = await preview(world, fleet, states, leaving, options.keep);
  if (!(await options.confirm(steps))) return { ...UNCONFIRMED, steps };

  const reason = `${name} was removed`;
  await recordRegistered(world, new Map([[name, { ...cluster, leaving: true }]]));
  const outcome = await depart(context, leaving, options, reason);
  await forget(context, leaving, reason, options.keep);
  return { state: outcome.unfinished.length > 0 ? 'unfinished' : 'done', steps, ...outcome };
}

/** Takes every cluster out, and then the configuration. The table, with its history, stays. */
export async function uninstall(context: CommandContext, options: LeaveOptions): Promise<Departure> {
  const { world, actor } = context;
  const [fleet, states] = await Promise.all([fleetUnder(world), loadAllStates(world)]);
  const steps = await preview(world, fleet, states, new Set([...fleet.names, ...states.keys()]), options.keep);
  if (!(await options.confirm(steps))) return { ...UNCONFIRMED, steps };

  const reason = 'tokenwheel was uninstalled';
  await changeInventory(world, (inventory) => ({ ...inventory, closing: true }));
  for (const { id } of await loadJoinTokens(world)) await deleteJoinToken(world, id);
  await admitOffers(world);
  await refreshRegistered(world);
  const leaving = new Set([AWS_CLUSTER, ...(await loadFleet(world)).clusters.keys(), ...states.keys()]);
  const outcome = await depart(context, leaving, options, reason);
  const done = outcome.unfinished.length === 0;
  if (done) {
    await deleteDocument(world, CONFIGURATION);
    await changeInventory(world, ({ registered }) => ({ registered, discovered: {} }));
    await appendHistory(world, [eventAt(world.clock.now(), { actor, action: 'uninstalled', reason: 'asked to' })]);
  }
  await forget(context, leaving, reason, options.keep);
  return { state: done ? 'done' : 'unfinished', steps, ...outcome };
}
