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

async function inListing(context: ClusterContext, { place: { namespace, name } }: Parcel): Promise<SeenSecret> {
  const listed = await ownSecrets(context, namespace);
  return {
    live: listed.get(name) ?? (await context.kube.get(SECRET, { namespace, name })),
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
