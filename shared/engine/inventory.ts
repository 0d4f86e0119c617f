import pMap from 'p-map';
import type { Cluster } from '../model/cluster.ts';
import { digest } from '../model/hash.ts';
import { LABEL_TAG_PREFIX, MARK } from '../model/marks.ts';
import { clusterSecretName, nameSchema } from '../model/names.ts';
import type { Inventory } from '../model/records.ts';
import type { SecretHead } from '../model/secrets.ts';
import type { Books, World } from '../model/world.ts';
import { EMPTY_INVENTORY, INVENTORY, loadFleet, type Fleet } from './fleet.ts';
import { modifyDocument } from './store/documents.ts';
import { wake } from './store/schedule.ts';

function affectedBy(before: Fleet, after: Fleet): string[] {
  const names = new Set([...before.clusters.keys(), ...after.clusters.keys()]);
  const changed = [...names].filter(
    (name) => digest(before.clusters.get(name) ?? null) !== digest(after.clusters.get(name) ?? null),
  );
  if (changed.length === 0) return [];
  // A cluster's slots come and go with it, and so do the deliveries that they fill elsewhere.
  const targets = after.config.deliveries.flatMap(({ spec, picks }) => {
    const sources = spec.from === undefined ? undefined : after.config.credentials.get(spec.from)?.picks;
    const concerned = changed.some((name) =>
      [before, after].some((fleet) => {
        const cluster = fleet.clusters.get(name);
        return cluster && sources?.(cluster);
      }),
    );
    return picks && concerned ? after.picked(picks).map(({ name }) => name) : [];
  });
  return [...changed, ...targets];
}

/** Changes the list of clusters and wakes those concerned. Gives their names. */
export async function changeInventory(books: Books, change: (inventory: Inventory) => Inventory): Promise<string[]> {
  const before = await loadFleet(books);
  if (digest(change(before.inventory)) === digest(before.inventory)) return [];
  await modifyDocument(books, INVENTORY, (inventory) => change(inventory ?? EMPTY_INVENTORY));
  const affected = affectedBy(before, await loadFleet(books));
  await wake(books, affected);
  return affected;
}

/** The cluster that a secret under `<deployment>/clusters/` registers, if it does. */
export function registeredBy(head: SecretHead | undefined, deployment: string): Cluster | undefined {
  const prefix = clusterSecretName(deployment, '');
  const name = head?.name.slice(prefix.length) ?? '';
  if (!head?.name.startsWith(prefix) || head.deleted || !nameSchema.safeParse(name).success) return undefined;
  const labels = Object.entries(head.tags)
    .filter(([key]) => key.startsWith(LABEL_TAG_PREFIX))
    .map(([key, value]): [string, string] => [key.slice(LABEL_TAG_PREFIX.length), value]);
  const managed = head.tags[MARK.access] === 'managed' || undefined;
  return { name, labels: Object.fromEntries(labels), origin: 'registered', access: { secret: head.name }, managed };
}

/** By name: the cluster as it is now registered, or undefined if it is not. */
export type Registrations = ReadonlyMap<string, Cluster | undefined>;

export function withRegistrations(inventory: Inventory, changes: Registrations): Inventory {
  const clusters = new Map(inventory.registered?.map((cluster) => [cluster.name, cluster]));
  for (const [name, cluster] of changes) {
    if (cluster) clusters.set(name, { leaving: clusters.get(name)?.leaving, ...cluster });
    else clusters.delete(name);
  }
  return { ...inventory, registered: [...clusters.values()].sort((a, b) => (a.name < b.name ? -1 : 1)) };
}

/** Reads these clusters' secrets one by one, which is fresher than a listing. */
export async function describeRegistered(world: World, names: readonly string[]): Promise<Registrations> {
  const deployment = world.deployment.name;
  const describe = async (name: string): Promise<[string, Cluster | undefined]> => [
    name,
    registeredBy(await world.secrets.describe(clusterSecretName(deployment, name)), deployment),
  ];
  return new Map(await pMap(names, describe, { concurrency: 16 }));
}

/** How Secrets Manager's registered clusters differ from the inventory. Reads only. */
export async function surveyRegistered(world: World, inventory: Inventory): Promise<Registrations> {
  const heads = await world.secrets.list({ prefix: clusterSecretName(world.deployment.name, '') });
  const listed = heads.flatMap((head) => registeredBy(head, world.deployment.name) ?? []);
  const seen = new Map(listed.map((cluster) => [cluster.name, digest(cluster)]));
  const known = new Set(inventory.registered?.map(({ name }) => name));
  const differing = (inventory.registered ?? []).filter(
    (cluster) => seen.get(cluster.name) !== digest({ ...cluster, leaving: undefined }),
  );
  // A listing lags by minutes, so it only says where to look.
  const suspects = [...differing, ...listed.filter(({ name }) => !known.has(name))];
  return describeRegistered(
    world,
    suspects.map(({ name }) => name),
  );
}

/** Brings the inventory up to date with clusters that any tool has registered. Gives the clusters that it woke. */
export async function refreshRegistered(world: World): Promise<string[]> {
  const changes = await surveyRegistered(world, (await loadFleet(world)).inventory);
  return changeInventory(world, (inventory) => withRegistrations(inventory, changes));
}

/** Records registrations that are known first hand, after making sure that the rest have been listed once. */
export async function recordRegistered(world: World, changes: Registrations): Promise<string[]> {
  const { inventory } = await loadFleet(world);
  const others = inventory.registered ? [] : await surveyRegistered(world, inventory);
  return changeInventory(world, (stored) => withRegistrations(stored, new Map([...others, ...changes])));
}
