import type { Place } from '../../../model/delivery.ts';
import { isRefused } from '../../../model/errors.ts';
import { permission, SECRET, SERVICE_ACCOUNT, type KubeObject, type Resource } from '../../../model/kube.ts';
import { isOurs, ownerSelector } from '../../../model/marks.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Parcel } from '../../../ports/delivery.ts';
import type { ListOptions } from '../../../ports/services/kube.ts';
import { ownSecrets } from '../objects/own-objects.ts';
import { concernsAccounts } from './pull-accounts.ts';
import type { SecretSpec } from './schema.ts';
import { hasItsType, memoFor } from './state.ts';
import { spareName, type SeenSecret } from './write.ts';

// Reading a delivered Secret, its spare and its namespace's accounts: one at a time, or a whole fan-out at once.

export interface Seen extends SeenSecret {
  accounts: readonly KubeObject[];
}

/** Up to this many, asking each namespace is cheaper than having the API server go through all its Secrets. */
const FEW = 2;

async function inListing(
  context: ClusterContext,
  { place: { namespace, name } }: Pick<Parcel, 'place'>,
): Promise<SeenSecret> {
  const listed = await ownSecrets(context, namespace);
  return {
    live:
      listed.get(name) ??
      (await context.once(`secret ${namespace}/${name}`, () => context.kube.get(SECRET, { namespace, name }))),
    spare: listed.get(spareName(name)),
  };
}

/** A spare is there only while a Secret is replaced, which one that is still as we left it never needs. */
async function byName(context: ClusterContext, parcel: Parcel<SecretSpec>): Promise<SeenSecret> {
  const { namespace, name } = parcel.place;
  const live = await context.kube.get(SECRET, { namespace, name });
  if (!context.thorough && live && memoFor(parcel, live) && hasItsType(parcel.spec, live) && !live.immutable)
    return { live, spare: undefined };
  const spare = await context.kube.get(SECRET, { namespace, name: spareName(name) });
  return { live, spare: spare && isOurs(spare, context.deployment) ? spare : undefined };
}

export async function lookAhead(context: ClusterContext, place: Place): Promise<void> {
  if (await context.may(permission(SECRET, ['list'], { namespace: place.namespace })))
    await inListing(context, { place });
}

export async function lookAt(context: ClusterContext, parcel: Parcel<SecretSpec>): Promise<Seen> {
  const { namespace } = parcel.place;
  const mayList = await context.may(permission(SECRET, ['list'], { namespace }));
  return {
    ...(await (mayList ? inListing : byName)(context, parcel)),
    accounts: concernsAccounts(parcel) ? await context.kube.list(SERVICE_ACCOUNT, { namespace }) : [],
  };
}

/** One list of the whole cluster, read when it is first asked for a namespace. */
function byNamespace(
  context: ClusterContext,
  resource: Resource,
  options: ListOptions,
): (namespace: string) => Promise<KubeObject[]> {
  const read = async (): Promise<Map<string | undefined, KubeObject[]>> => {
    const groups = new Map<string | undefined, KubeObject[]>();
    for (const object of await context.kube.list(resource, options)) {
      const group = groups.get(object.metadata.namespace) ?? [];
      groups.set(object.metadata.namespace, group);
      group.push(object);
    }
    return groups;
  };
  let groups: ReturnType<typeof read> | undefined;
  return async (namespace) => (await (groups ??= read())).get(namespace) ?? [];
}

export function lookAtAll(
  context: ClusterContext,
  parcels: readonly Parcel<SecretSpec>[],
): (parcel: Parcel<SecretSpec>) => Promise<Seen> {
  if (parcels.length <= FEW) return (parcel) => lookAt(context, parcel);
  const [shared = '', another] = new Set(parcels.map(({ place }) => place.name));
  const labelSelector = ownerSelector(context.deployment);
  const accountsIn = byNamespace(context, SERVICE_ACCOUNT, { bulk: true });
  const oneName = another === undefined;
  // A list by name also shows other people's, so that no namespace need be asked whether the name is free.
  const secretsIn = byNamespace(context, SECRET, {
    ...(oneName ? { fieldSelector: `metadata.name=${shared}` } : { labelSelector }),
    bulk: true,
  });
  const sparesIn = oneName
    ? byNamespace(context, SECRET, { labelSelector, fieldSelector: `metadata.name=${spareName(shared)}` })
    : secretsIn;
  const listing = permission(SECRET, ['list'], { resourceNames: oneName ? [shared] : undefined });
  return async (parcel) => {
    const { namespace, name } = parcel.place;
    const needed = concernsAccounts(parcel) ? [listing, permission(SERVICE_ACCOUNT, ['list'])] : [listing];
    for (const right of needed)
      if (!(await context.once(`may ${right.resource} ${shared}`, () => context.may(right))))
        return lookAt(context, parcel);
    const live = (await secretsIn(namespace)).find(({ metadata }) => metadata.name === name);
    // Not seen is not gone: one that we have written is asked for by name.
    const isFree = oneName && !parcel.memo;
    return {
      live: live ?? (isFree ? undefined : await context.kube.get(SECRET, { namespace, name })),
      spare: (await sparesIn(namespace)).find(({ metadata }) => metadata.name === spareName(name)),
      accounts: concernsAccounts(parcel) ? await accountsIn(namespace) : [],
    };
  };
}

/** What a removal finds. `accounts`: whether any may pull with it. */
export async function lookToRemove(
  context: ClusterContext,
  { namespace, name }: Place,
  { accounts, many }: { accounts: boolean; many: boolean },
): Promise<Seen> {
  const listed = async (resource: Resource, only?: string): Promise<KubeObject[] | undefined> => {
    if (!many) return undefined;
    const all = await context.once(`removing ${resource.plural} ${only}`, async () => {
      const right = permission(resource, ['list'], { resourceNames: only === undefined ? undefined : [only] });
      const options = { fieldSelector: only && `metadata.name=${only}`, bulk: true };
      return (await context.may(right)) ? byNamespace(context, resource, options) : undefined;
    });
    // A role that was written by hand may allow only the calls below.
    return all?.(namespace).catch((error: unknown) => {
      if (!isRefused(error, 403)) throw error;
      return undefined;
    });
  };
  const get = (one: string): Promise<KubeObject | undefined> => context.kube.get(SECRET, { namespace, name: one });
  const [lives, spares] = await Promise.all([listed(SECRET, name), listed(SECRET, spareName(name))]);
  // Not seen is not gone. But a spare is there only while its Secret is missing, or is being replaced.
  const [live, spare] = await Promise.all([
    lives?.[0] ?? get(name),
    lives?.[0] && spares ? spares[0] : get(spareName(name)),
  ]);
  const pulling = accounts && ((await listed(SERVICE_ACCOUNT)) ?? []);
  return {
    live,
    spare: spare && isOurs(spare, context.deployment) ? spare : undefined,
    accounts: !pulling ? [] : pulling.length > 0 ? pulling : await context.kube.list(SERVICE_ACCOUNT, { namespace }),
  };
}
