import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { hostsOf } from '../../core/wanted/slots.ts';
import { digest } from '../../lib/hash.ts';
import type { SecretChange } from '../../model/messages/secret-event.ts';
import { AWS_CLUSTER, clusterSecretName } from '../../model/names.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

/** An ARN ends in six random characters, unless it is a partial one, and there is no telling which it is. */
function namesOf(id: string): string[] {
  const name = /^arn:(?:[^:]*:){4}secret:(.+)$/.exec(id)?.[1];
  return name === undefined ? [id] : [name, name.replace(/-[A-Za-z0-9]{6}$/, '')];
}

function usersOf({ kinds }: StoreDeps, inventory: Inventory, names: ReadonlySet<string>): string[] {
  const isIt = (id: string): boolean => namesOf(id).some((name) => names.has(name));
  const readers = [...inventory.config.credentials.values()]
    .filter(({ source }) => sourceOf(kinds, source.kind).reads?.(source.spec).some(isIt))
    .flatMap((credential) => hostsOf(inventory, credential.name));
  // Only its own passes write a login of ours.
  const reached = [...inventory.clusters.values()].filter(
    ({ access, managed }) => !managed && access.secret !== undefined && isIt(access.secret),
  );
  return [...readers, ...reached].map(({ name }) => name);
}

/** Has the clusters that depend on a secret look at it again, backoff or not. It reads no secret. Gives their names. */
export async function noticeChange(deps: StoreDeps, { ids, tagsOnly }: SecretChange): Promise<string[]> {
  const names = new Set(ids.flatMap(namesOf));
  const prefix = clusterSecretName(deps.deployment.name, '');
  const registrations = [...names].filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  const request: Request = {
    // One for each secret, so that a burst of changes does not pile up.
    id: `changed-${digest([...names].sort())}`,
    at: deps.clock.now(),
    actor: 'event',
    reason: 'a secret changed',
    action: 'sync',
  };
  const shares = new Map(
    (tagsOnly ? [] : usersOf(deps, await loadInventory(deps), names)).map((cluster) => [cluster, request]),
  );
  if (registrations.length > 0) shares.set(AWS_CLUSTER, { ...request, registrations });
  await submitRequests(deps, shares);
  return [...shares.keys()].sort();
}
