import pMap, { pMapSkip } from 'p-map';
import { digest } from '../../lib/hash.ts';
import type { Cluster } from '../../model/cluster.ts';
import { labelsIn, MARK } from '../../model/marks.ts';
import { clusterSecretName, nameSchema } from '../../model/names.ts';
import type { Settings } from '../../model/settings.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { modifyDocument } from '../store/documents.ts';
import type { Membership } from '../store/records.ts';
import { loadRequests } from '../store/requests.ts';
import { wake } from '../store/schedule.ts';
import { loadState } from '../store/state.ts';
import { recoverFormers, REGISTERED } from './formers.ts';
import { EMPTY_MEMBERSHIP, loadInventory, MEMBERSHIP, type Inventory } from './inventory.ts';

function affectedBy(before: Inventory, after: Inventory): string[] {
  const names = new Set([...before.clusters.keys(), ...after.clusters.keys()]);
  const changed = [...names].filter(
    (name) => digest(before.clusters.get(name) ?? null) !== digest(after.clusters.get(name) ?? null),
  );
  if (changed.length === 0) return [];
  // A cluster's slots come and go with it, and so do the deliveries that they fill elsewhere.
  const targets = after.config.deliveries.flatMap(({ spec, picks }) => {
    const sources = spec.from === undefined ? undefined : after.config.credentials.get(spec.from)?.picks;
    const concerned = changed.some((name) =>
      [before, after].some((inventory) => {
        const cluster = inventory.clusters.get(name);
        return cluster && sources?.(cluster);
      }),
    );
    return picks && concerned ? after.picked(picks).map(({ name }) => name) : [];
  });
  return [...changed, ...targets];
}

/** Changes the list of clusters and wakes those concerned. Gives their names. */
export async function changeMembership(
  deps: StoreDeps,
  change: (membership: Membership) => Membership,
): Promise<string[]> {
  const before = await loadInventory(deps);
  if (digest(change(before.membership)) === digest(before.membership)) return [];
  await modifyDocument(deps, MEMBERSHIP, (membership) => change(membership ?? EMPTY_MEMBERSHIP));
  const affected = affectedBy(before, await loadInventory(deps));
  await wake(deps, affected);
  return affected;
}

/** The cluster that a secret under `<deployment>/clusters/` registers, if it does. */
export function registeredBy(head: SecretHead | undefined, deployment: string): Cluster | undefined {
  const prefix = clusterSecretName(deployment, '');
  const name = head?.name.slice(prefix.length) ?? '';
  if (!head?.name.startsWith(prefix) || head.deleted || !nameSchema.safeParse(name).success) return undefined;
  const managed = head.tags[MARK.access] === 'managed' || undefined;
  const chosen = head.tags[MARK.chosen]?.split(' ');
  return { name, labels: labelsIn(head.tags), origin: 'registered', access: { secret: head.name }, managed, chosen };
}

/** By name: the cluster as it is now registered, or undefined if it is not. */
export type Registrations = ReadonlyMap<string, Cluster | undefined>;

export function withRegistrations(membership: Membership, changes: Registrations): Membership {
  const clusters = new Map(membership.registered?.map((cluster) => [cluster.name, cluster]));
  for (const [name, cluster] of changes) {
    if (cluster && membership.restoring?.includes(name)) continue;
    if (cluster) clusters.set(name, { leaving: clusters.get(name)?.leaving, ...cluster });
    else clusters.delete(name);
  }
  const registered = [...clusters.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  return { ...membership, registered };
}

/** Reads these clusters' secrets one by one, which is fresher than a listing. */
export async function describeRegistered(deps: EngineDeps, names: readonly string[]): Promise<Registrations> {
  const deployment = deps.deployment.name;
  const describe = async (name: string): Promise<[string, Cluster | undefined]> => [
    name,
    registeredBy(await deps.secrets.describe(clusterSecretName(deployment, name)), deployment),
  ];
  return new Map(await pMap(names, describe, { concurrency: 16 }));
}

export function listRegistrations(deps: EngineDeps): Promise<SecretHead[]> {
  return deps.secrets.list({ prefix: clusterSecretName(deps.deployment.name, '') });
}

export function differences(
  deps: EngineDeps,
  membership: Membership,
  heads: readonly SecretHead[],
): Promise<Registrations> {
  const listed = heads.flatMap((head) => registeredBy(head, deps.deployment.name) ?? []);
  const seen = new Map(listed.map((cluster) => [cluster.name, digest(cluster)]));
  const known = new Set(membership.registered?.map(({ name }) => name));
  const differing = (membership.registered ?? []).filter(
    (cluster) => seen.get(cluster.name) !== digest({ ...cluster, leaving: undefined }),
  );
  // A listing lags by minutes, so it only says where to look.
  const suspects = [...differing, ...listed.filter(({ name }) => !known.has(name))];
  return describeRegistered(
    deps,
    suspects.map(({ name }) => name),
  );
}

/** The registrations that a stale read may still show as deleted. */
export function justRestored(
  { restored = [] }: Membership,
  { settle }: Settings,
  now: number,
): NonNullable<Membership['restored']> {
  return restored.filter(({ at }) => now < at + settle);
}

/** What the table knows of the login that was last stored for a cluster. */
export async function lastStored(
  deps: StoreDeps,
  name: string,
): Promise<{ at: number | undefined; versionId: string | undefined }> {
  const [requests, { record }] = await Promise.all([loadRequests(deps, name), loadState(deps, name)]);
  const registered = requests.find(({ request }) => request.id === REGISTERED)?.request;
  return { at: registered?.at ?? record?.login?.since, versionId: registered?.login ?? record?.login?.versionId };
}

/** Whether a cluster's login was stored so lately that a stale read may show no secret at all. */
export async function wasJustStored(deps: StoreDeps, name: string, { settle }: Settings): Promise<boolean> {
  const { at } = await lastStored(deps, name);
  return at !== undefined && deps.clock.now() < at + settle;
}

/** Brings the inventory up to date with clusters that any tool has registered. Gives the clusters that it woke. */
export async function refreshRegistered(deps: EngineDeps): Promise<string[]> {
  const [{ membership: seen, config }, heads] = [await loadInventory(deps), await listRegistrations(deps)];
  await recoverFormers(deps, heads);
  const restored = justRestored(seen, config.settings, deps.clock.now());
  const isGone = async (name: string): Promise<boolean> => {
    if (restored.some((entry) => entry.name === name)) return false;
    if (!(await wasJustStored(deps, name, config.settings))) return true;
    return (await deps.secrets.describe(clusterSecretName(deps.deployment.name, name)))?.deleted === true;
  };
  const changes = await pMap(
    await differences(deps, seen, heads),
    async (change) => (change[1] !== undefined || (await isGone(change[0])) ? change : pMapSkip),
    { concurrency: 16 },
  );
  const entry = ({ registered, restoring }: Membership, name: string): string =>
    digest([registered?.find((cluster) => cluster.name === name), restoring?.includes(name) ?? false]);
  // What a command has recorded meanwhile is newer than what we read.
  const unchanged = (stored: Membership): Registrations =>
    new Map(changes.filter(([name]) => !seen.registered || entry(stored, name) === entry(seen, name)));
  return changeMembership(deps, (stored) => withRegistrations(stored, unchanged(stored)));
}

/** One of the inventory's lists of names, with this name in it or not. */
export function listing(names: readonly string[] = [], name: string, included: boolean): string[] | undefined {
  const next = [...names.filter((other) => other !== name), ...(included ? [name] : [])];
  return next.length > 0 ? next : undefined;
}
