import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { changeMembership, registeredBy, withRegistrations } from '../../core/members/membership.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { loadSlot } from '../../core/store/state.ts';
import { versionIdOf } from '../../core/store/version.ts';
import { hostsOf } from '../../core/wanted/slots.ts';
import { digest } from '../../lib/hash.ts';
import type { SecretChange } from '../../model/messages/secret-event.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER, clusterSecretName, nameSchema } from '../../model/names.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { SecretStore } from '../../ports/services/secrets.ts';

export type ChangePorts = StoreDeps & { secrets: Pick<SecretStore, 'describe'> };

/** An ARN ends in six random characters, unless it is a partial one, and there is no telling which it is. */
function namesOf(id: string): string[] {
  const name = /^arn:(?:[^:]*:){4}secret:(.+)$/.exec(id)?.[1];
  return name === undefined ? [id] : [name, name.replace(/-[A-Za-z0-9]{6}$/, '')];
}

async function isOwnRenewal(deps: StoreDeps, cluster: string, versionId: string | undefined): Promise<boolean> {
  const record = await loadSlot(deps, { cluster, credential: ACCESS_CREDENTIAL });
  const ours = [record?.intent, record?.current, ...(record?.replaced ?? [])];
  return ours.some((generation) => generation && versionIdOf(generation) === versionId);
}

/** Takes in a cluster that was registered, relabelled or deregistered. What we did ourselves is known, and wakes nobody. */
async function updateRegistered(ports: ChangePorts, names: ReadonlySet<string>): Promise<string[]> {
  const deployment = ports.deployment.name;
  const prefix = clusterSecretName(deployment, '');
  const woken: string[] = [];
  for (const name of names) {
    const cluster = name.slice(prefix.length);
    if (!name.startsWith(prefix) || !nameSchema.safeParse(cluster).success) continue;
    const changes = new Map([[cluster, registeredBy(await ports.secrets.describe(name), deployment)]]);
    // One secret is not the whole list, which must be read before anything counts as absent.
    const changed = await changeMembership(ports, (membership) =>
      membership.registered ? withRegistrations(membership, changes) : membership,
    );
    woken.push(...changed);
  }
  return woken;
}

async function usersOf(
  deps: StoreDeps,
  inventory: Inventory,
  names: ReadonlySet<string>,
  versionId?: string,
): Promise<string[]> {
  const isIt = (id: string): boolean => namesOf(id).some((name) => names.has(name));
  const users = [...inventory.config.credentials.values()]
    .filter(({ source }) => sourceOf(deps.kinds, source.kind).reads?.(source.spec).some(isIt))
    .flatMap((credential) => hostsOf(inventory, credential.name).map(({ name }) => name));
  for (const { name, access } of inventory.clusters.values()) {
    if (access.secret !== undefined && isIt(access.secret) && !(await isOwnRenewal(deps, name, versionId)))
      users.push(name);
  }
  return users;
}

/** Has the clusters that depend on a secret look at it again, backoff or not. Gives their names. */
export async function noticeChange(ports: ChangePorts, { ids, tagsOnly, versionId }: SecretChange): Promise<string[]> {
  const names = new Set(ids.flatMap(namesOf));
  const registered = await updateRegistered(ports, names);
  const inventory = await loadInventory(ports);
  const users = tagsOnly ? [] : await usersOf(ports, inventory, names, versionId);
  const prefix = clusterSecretName(ports.deployment.name, '');
  if (!inventory.membership.registered && [...names].some((name) => name.startsWith(prefix))) users.push(AWS_CLUSTER);
  const request: Request = {
    // One for each secret, so that a burst of changes does not pile up.
    id: `changed-${digest([...names].sort())}`,
    at: ports.clock.now(),
    actor: 'event',
    reason: 'a secret changed',
    action: 'sync',
  };
  await submitRequests(ports, new Map(users.map((cluster) => [cluster, request])));
  return [...new Set([...registered, ...users])].sort();
}
