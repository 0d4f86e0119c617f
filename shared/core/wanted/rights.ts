import pMap from 'p-map';
import { z } from 'zod';
import type { Cluster } from '../../model/cluster.ts';
import { isRefused } from '../../model/errors.ts';
import { ACCESS_REVIEW, CLUSTER_ROLE, permission, SECRET, type Permission } from '../../model/kube.ts';
import { accessRoleName, howToGrant, IDENTIFY_CLUSTER, rightsOf, type Right } from '../../model/rights.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Inventory } from '../members/inventory.ts';
import type { ReadonlyState } from '../store/state.ts';
import { expand } from './expand.ts';

// What tokenwheel needs to be allowed in a cluster, whether it is, and the words for what it is not.

type Asker = Pick<ClusterContext, 'kube' | 'once'>;

const REVIEWS_AT_ONCE = 8;
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** What the configuration needs in one cluster. A finder's permissions cover whatever it may find. */
export function neededPermissions(
  deps: StoreDeps,
  inventory: Inventory,
  name: string,
  state: ReadonlyState,
): Permission[] {
  const { deployment, kinds } = deps;
  const { slots, deliveries, finders } = expand(deps, inventory, name);
  // What a slot minted under an earlier declaration is still to be revoked.
  const origins = [
    ...[...slots.values()].map(({ declaration }) => declaration.source),
    ...state.slots.values().flatMap((record) => record.origins),
  ];
  // A wanted delivery's own rights cover its removal. A key with a "?" never had a place of its own.
  const unwanted = state.deliveries.entries().filter(([key]) => !deliveries.has(key) && !key.includes('?'));
  const held = inventory.config.clusters.flatMap(({ access }) =>
    access.hub && access.hub.cluster === name ? [access.hub] : [],
  );
  const managed = inventory.clusters.get(name)?.managed;
  return [
    IDENTIFY_CLUSTER,
    // Leaving looks at the role, to see in whose charge it is.
    ...(managed ? [permission(CLUSTER_ROLE, ['get'], { resourceNames: [accessRoleName(deployment)] })] : []),
    ...origins.flatMap(({ kind, spec }) => {
      const source = sourceOf(kinds, kind);
      return source.permissions(source.schema.parse(spec), deployment);
    }),
    ...[...deliveries.values()].flatMap((delivery) => (delivery.problem ? [] : delivery.kind.permissions(delivery))),
    ...unwanted.flatMap(([, { section, place }]) => deliveryKindOf(kinds, section).removalPermissions(place)),
    ...finders.flatMap(({ finder, spec }) => finder.permissions(spec)),
    ...held.map((secret) => permission(SECRET, ['get'], { namespace: secret.namespace, resourceNames: [secret.name] })),
  ];
}

function review(context: Asker, { namespace, apiGroup: group, resource: path, verb, name }: Right): Promise<boolean> {
  const [resource, subresource] = path.split('/');
  const spec = { resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  return context.once(`right ${JSON.stringify(spec)}`, async () => {
    const reply = await context.kube.ask(ACCESS_REVIEW, { spec });
    return parseAs(reviewSchema, reply, 'the reply to an access review').status.allowed;
  });
}

/** Each is asked cluster-wide first: under the fixed role, one answer then does for every namespace and name. */
export function deniedRights(context: Asker, rights: readonly Right[]): Promise<Right[]> {
  const denied = async (right: Right): Promise<Right[]> =>
    (await review(context, { ...right, namespace: undefined, name: undefined })) || (await review(context, right))
      ? []
      : [right];
  return pMap(rights, denied, { concurrency: REVIEWS_AT_ONCE }).then((lists) => lists.flat());
}

/** The rights that are denied. None where the server does not answer such questions. */
export function deniedAmong(context: Asker, permissions: readonly Permission[]): Promise<Right[]> {
  return deniedRights(context, rightsOf(permissions)).catch((error: unknown) => {
    if (isRefused(error, 403, 404)) return [];
    throw error;
  });
}

/** One phrase for each resource, with all its verbs: `get, list secrets in web`. */
export function phrasesOf(rights: readonly Right[]): string[] {
  const verbs = new Map<string, string[]>();
  for (const { namespace, apiGroup, resource, name, verb } of rights) {
    const what = `${resource}${apiGroup && ` (${apiGroup})`}${name ? ` "${name}"` : ''} ${namespace ? `in ${namespace}` : 'cluster-wide'}`;
    verbs.set(what, [...(verbs.get(what) ?? []), verb]);
  }
  return [...verbs].map(([what, some]) => `${some.join(', ')} ${what}`);
}

export function grantAdvice({ name, managed, keyless }: Cluster): string {
  if (keyless) return `Apply what \`tokenwheel rbac ${name}\` prints.`;
  return managed ? howToGrant(name) : `Grant its identity the roles that \`tokenwheel rbac ${name} --minimal\` prints.`;
}

export function lackingText(cluster: Cluster, denied: readonly Right[]): string {
  const [first, ...rest] = phrasesOf(denied);
  const more = rest.length > 0 ? `, and lacks rights on ${rest.length} more` : '';
  return `tokenwheel may not ${first ?? ''}${more}. ${grantAdvice(cluster)}`;
}
