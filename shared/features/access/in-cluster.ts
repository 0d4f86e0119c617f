import type * as z from 'zod';
import type { Inventory } from '../../core/members/inventory.ts';
import { groupBy } from '../../lib/group.ts';
import { loggedReason } from '../../model/bugs.ts';
import { isRefused } from '../../model/errors.ts';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE, ROLE_BINDING, type Resource } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { Exposure } from '../../ports/exposure.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { needsAdministrator, visitFreely, withoutAdministrator } from '../commands/visit.ts';
import { legacyTokensOf } from './legacy-tokens.ts';
import { bindingSchema, readersByRbac, roleSchema, type Rbac } from './rbac.ts';
import type { Findings, Reader } from './result.ts';
import { mintersBySecret } from './secret-minters.ts';

/** Four lists, however many namespaces there are. `forbidden`: those that our role does not allow. */
async function listRbac(kube: Kube): Promise<Rbac & { forbidden: string[] }> {
  const forbidden: string[] = [];
  const list = async <T>(resource: Resource, schema: z.ZodType<T>): Promise<T[]> => {
    try {
      return (await kube.list(resource)).map((object) => parseAs(schema, object, `a ${resource.kind}`));
    } catch (error) {
      if (!isRefused(error, 403)) throw error;
      forbidden.push(resource.plural);
      return [];
    }
  };
  const [roles, bindings] = await Promise.all([
    Promise.all([list(CLUSTER_ROLE, roleSchema), list(ROLE, roleSchema)]),
    Promise.all([list(CLUSTER_ROLE_BINDING, bindingSchema), list(ROLE_BINDING, bindingSchema)]),
  ]);
  return { roles: roles.flat(), bindings: bindings.flat(), forbidden: forbidden.sort() };
}

function lacking(cluster: string, forbidden: readonly string[]): string {
  return `${cluster}: tokenwheel may not list ${forbidden.join(', ')}, so whoever has access through those is left out. ${needsAdministrator(cluster)}`;
}

/** The service accounts whose tokens are the credential, by namespace. */
function accountsAmong(exposures: readonly Exposure[]): [namespace: string, accounts: string[]][] {
  const ofAccounts = exposures.filter(({ account }) => account !== undefined);
  return [...groupBy(ofAccounts, ({ namespace }) => namespace)].map(([namespace, here]) => [
    namespace,
    here.flatMap(({ account }) => account ?? []),
  ]);
}

export async function readersInCluster(
  deps: EngineDeps,
  inventory: Inventory,
  cluster: string,
  exposures: readonly Exposure[],
): Promise<Findings> {
  try {
    const { kube } = (await visitFreely(deps, cluster, inventory)).context;
    const { forbidden, ...rbac } = await listRbac(kube);
    const gaps = forbidden.length > 0 ? [lacking(cluster, forbidden)] : [];
    const [all, minters]: [Exposure[], Reader[]] = [[...exposures], []];
    for (const [namespace, accounts] of accountsAmong(exposures)) {
      minters.push(...mintersBySecret(cluster, rbac, namespace));
      try {
        all.push(...(await legacyTokensOf(kube, namespace, accounts)));
      } catch (error) {
        gaps.push(
          `${cluster}: the Secrets in ${namespace} could not be listed, so whoever can read a legacy token there is left out: ${loggedReason(deps.log, withoutAdministrator(cluster, error))}`,
        );
      }
    }
    return { readers: [...readersByRbac(cluster, rbac, all), ...minters], gaps };
  } catch (error) {
    const reason = loggedReason(deps.log, error);
    return {
      readers: [],
      gaps: [`${cluster}: its roles and bindings could not be read, so nobody there is listed: ${reason}`],
    };
  }
}
