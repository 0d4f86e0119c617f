import { anchorsOf } from '../../core/cleanup/end-access.ts';
import { addressOf, isSameAddress } from '../../core/members/address.ts';
import { keepFormer, loadFormers } from '../../core/members/formers.ts';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { describeRegistered } from '../../core/members/membership.ts';
import { accessGenerationOf, connectWith, loginOf } from '../../core/members/reach.ts';
import { CLOSING_TIME } from '../../core/pass/pass.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { markDueAt } from '../../core/store/schedule.ts';
import { loadAllStates, loadState } from '../../core/store/state.ts';
import type { Cluster, Login, StoredLogin } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { InputError, isRefused } from '../../model/errors.ts';
import { NAMESPACE, SELF_REVIEW } from '../../model/kube.ts';
import { MARK } from '../../model/marks.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { withLease } from '../commands/visit.ts';

// What `clusters add` finds out before it changes anything: where the name led until now, and what else leads here.

const PATIENCE = 10 * SECOND;
/** Short, since a command that is killed holds up its own repeat for this long. */
const STORING_TIME = 30 * SECOND;

/** The cluster that a name has led to until now. */
export interface Earlier {
  cluster: Cluster;
  server: string;
  uid: string | undefined;
  /** Its stored login, if the name is registered and that can be read. */
  login: StoredLogin | undefined;
  /** The new login has the same address and certificate authority. */
  sameDoor: boolean;
  /** Nothing shows that the new login leads to this same cluster. */
  moved: boolean;
}

/** What a cluster says of itself. One that does not answer, or will not say, has no UID and no access of ours. */
export interface Glimpse {
  uid: string | undefined;
  access: { cluster: string; generation: string | undefined }[] | undefined;
}

export async function dialBriefly(deps: EngineDeps, login: Login): Promise<Kube> {
  return (await connectWith(deps, login, deps.clock.timeout(PATIENCE))).kube;
}

export async function glimpse(deps: EngineDeps, login: Login): Promise<Glimpse> {
  const kube = await dialBriefly(deps, login);
  const [namespace, anchors] = await Promise.all([
    kube.get(NAMESPACE, { name: 'kube-system' }).catch(() => undefined),
    anchorsOf(kube, deps.deployment).catch(() => undefined),
  ]);
  const access = anchors?.map(({ cluster, metadata }) => ({
    cluster,
    generation: metadata.annotations?.[MARK.generation],
  }));
  return { uid: namespace?.metadata.uid, access };
}

/** A restored secret holds the removed cluster's dead login, unless the `add` that was cut off stored a token of ours. */
async function holdsLiveAccess(deps: EngineDeps, inventory: Inventory, cluster: Cluster): Promise<boolean> {
  const login = await loginOf(deps, inventory, cluster, deps.clock.timeout(PATIENCE)).catch(unlessUnusable);
  if (!login || accessGenerationOf(deps, login) === undefined) return false;
  return (await dialBriefly(deps, login)).ask(SELF_REVIEW, {}).then(
    () => true,
    (error: unknown) => !isRefused(error, 401),
  );
}

/** A secret that holds no usable login is what this command mends. */
function unlessUnusable(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}

export async function earlierCluster(
  deps: EngineDeps,
  name: string,
  next: Login,
  seen: Glimpse,
): Promise<Earlier | undefined> {
  const [inventory, { record }, registered] = await Promise.all([
    loadInventory(deps),
    loadState(deps, name),
    describeRegistered(deps, [name]),
  ]);
  const stored = registered.get(name);
  const stale =
    stored && inventory.membership.restoring?.includes(name) && !(await holdsLiveAccess(deps, inventory, stored));
  const live = stale ? undefined : stored;
  const cluster = live ?? inventory.clusters.get(name) ?? record?.cluster;
  const login = live && (await loginOf(deps, inventory, live, deps.clock.timeout(PATIENCE)).catch(unlessUnusable));
  const door = login ? addressOf(login.endpoint) : record;
  if (!cluster || door?.server === undefined) return undefined;
  const sameDoor = isSameAddress(door, addressOf(next.endpoint));
  const recorded = record && isSameAddress(record, door) ? record.uid : undefined;
  const uid = recorded ?? (login && !sameDoor ? (await glimpse(deps, login)).uid : undefined);
  // A UID is only what a server claims. The cluster that issued our access also has that token's anchor.
  const generation = login && accessGenerationOf(deps, login);
  const lacksAnchor =
    generation !== undefined && seen.access?.every((other) => other.generation !== generation) === true;
  const moved = !sameDoor && (uid === undefined || uid !== seen.uid || lacksAnchor);
  return { cluster, server: door.server, uid, login, sameDoor, moved };
}

/** Whether the earlier login leads to a cluster that lacks the token just minted: a copy, whatever its UID says. */
export async function isCopy(deps: EngineDeps, { login, sameDoor }: Earlier, generation: string): Promise<boolean> {
  const access = login && !sameDoor ? (await glimpse(deps, login)).access : undefined;
  return access !== undefined && access.length > 0 && access.every((other) => other.generation !== generation);
}

/** Keeps the earlier login before it is overwritten. If it leads to the same cluster after all, the next pass lets it go. */
export async function keepEarlier(
  deps: EngineDeps,
  { cluster, login, uid }: Earlier,
  distinct?: boolean,
): Promise<string | undefined> {
  if (!login) return undefined;
  const [name, state] = await keepFormer(deps, {
    cluster,
    login,
    uid,
    distinct: distinct || undefined,
    lastChance: true,
    ...addressOf(login.endpoint),
  });
  await state.commit();
  // Its name's pass comes first, and wakes it.
  await markDueAt(deps, name, deps.clock.now() + (await loadInventory(deps)).config.settings.resync);
  return name;
}

/**
 * Keeps passes away while a name gets its new login: the name's own would take the secret over again, and if the name is
 * moving back, its former cluster's would take down the access that is being set up. `work` is given the earlier
 * cluster with the login that it has by then.
 */
export async function whileUndisturbed<T>(
  deps: EngineDeps,
  name: string,
  next: Login,
  { seen, earlier }: { seen: Glimpse; earlier: Earlier | undefined },
  work: (earlier: Earlier | undefined, stillHeld: () => Promise<void>) => Promise<T>,
): Promise<T> {
  const holding = (cluster: string, step: (stillHeld: () => Promise<void>) => Promise<T>): Promise<T> =>
    withLease(deps, cluster, PASS_BUDGET + CLOSING_TIME, step, STORING_TIME);
  const replace = (formerHeld: () => Promise<void>): Promise<T> => {
    if (!earlier) return work(undefined, formerHeld);
    return holding(name, async (nameHeld) => {
      const latest = await earlierCluster(deps, name, next, seen);
      return work(latest?.server === earlier.server ? { ...latest, moved: earlier.moved } : earlier, () =>
        formerHeld().then(nameHeld),
      );
    });
  };
  const door = addressOf(next.endpoint);
  const [former] =
    [...(await loadFormers(deps, name))].find(([, { record }]) => record && isSameAddress(record, door)) ?? [];
  return former === undefined ? replace(() => Promise.resolve()) : holding(former, replace);
}

/** The fleet's other names for the cluster that was glimpsed. */
export async function otherNames(deps: EngineDeps, name: string, { uid, access = [] }: Glimpse): Promise<string[]> {
  const [inventory, states] = await Promise.all([loadInventory(deps), loadAllStates(deps)]);
  const byUid = [...states].flatMap(([other, { record }]) => (uid !== undefined && record?.uid === uid ? other : []));
  const names = new Set([...byUid, ...access.map(({ cluster }) => cluster)]);
  return [...names].filter((other) => other !== name && inventory.clusters.has(other)).sort();
}
