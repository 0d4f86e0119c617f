// What the entries as they stand need of a login that has no grant, and asking the cluster whether it has that.
import pMap from 'p-map';
import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { accessRoleName } from '../../model/access.ts';
import { isRefused } from '../../model/errors.ts';
import { ACCESS_REVIEW, CLUSTER_ROLE, permission, type Permission } from '../../model/kube.ts';
import { distinct, IDENTIFY_CLUSTER, inRbacTerms, isGlob, type Right, rightsOf } from '../../model/rights.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Inventory } from '../members/inventory.ts';
import type { ReadonlyState } from '../store/state.ts';
import { expand } from './expand.ts';
import { heldLoginPermissions, removalPermissions, sourcePermissions } from './grant.ts';

type Asker = Pick<ClusterContext, 'kube' | 'once'>;

const REVIEWS_AT_ONCE = 32;
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

/** A finder's permissions cover whatever it may find. */
export function neededPermissions(
  deps: StoreDeps,
  inventory: Inventory,
  name: string,
  state: ReadonlyState,
): Permission[] {
  const { slots, deliveries, finders } = expand(deps, inventory, name);
  const managed = inventory.clusters.get(name)?.managed;
  return [
    IDENTIFY_CLUSTER,
    // Leaving looks at the role, to see in whose charge it is.
    ...(managed ? [permission(CLUSTER_ROLE, ['get'], { resourceNames: [accessRoleName(deps.deployment)] })] : []),
    ...[...slots.values()].flatMap(({ declaration }) => sourcePermissions(deps, declaration.source)),
    ...[...deliveries.values()].flatMap((delivery) => (delivery.problem ? [] : delivery.kind.permissions(delivery))),
    ...removalPermissions(deps, expand(deps, inventory, name, state.found.values()), state),
    ...finders.flatMap(({ finder, spec }) => finder.permissions(spec)),
    ...heldLoginPermissions(inventory, name),
  ];
}

/** As an access review can ask for them. */
export function askable(rights: readonly Right[]): Right[] {
  return distinct(
    inRbacTerms(rights).map((right) => (isGlob(right.namespace) ? { ...right, namespace: undefined } : right)),
  );
}

function review(context: Asker, { namespace, apiGroup: group, resource: path, verb, name }: Right): Promise<boolean> {
  const [resource, subresource] = path.split('/');
  const spec = { resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  return context.once(`right ${JSON.stringify(spec)}`, async () => {
    const reply = await context.kube.ask(ACCESS_REVIEW, { spec });
    return parseAs(reviewSchema, reply, 'the reply to an access review').status.allowed;
  });
}

/** Each is asked cluster-wide first: under the full role, one answer then does for every namespace and name. */
export async function deniedRights(context: Asker, rights: readonly Right[]): Promise<Right[]> {
  const everywhere = (right: Right): Right => ({ ...right, namespace: undefined, name: undefined });
  const lacked = async (some: readonly Right[]): Promise<Right[]> =>
    (
      await pMap(some, async (right) => ((await review(context, right)) ? [] : [right]), {
        concurrency: REVIEWS_AT_ONCE,
      })
    ).flat();
  const narrow = new Set(
    (await lacked([...new Map(rights.map((right) => [digest(everywhere(right)), everywhere(right)])).values()])).map(
      digest,
    ),
  );
  return lacked(rights.filter((right) => narrow.has(digest(everywhere(right)))));
}

/** The rights that are denied. None where the server does not answer such questions. */
export function deniedAmong(context: Asker, permissions: readonly Permission[]): Promise<Right[]> {
  return deniedRights(context, askable(rightsOf(permissions))).catch((error: unknown) => {
    if (isRefused(error, 403, 404)) return [];
    throw error;
  });
}
