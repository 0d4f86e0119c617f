// What a pass knows of its login's rights.
import type { Cluster } from '../../model/cluster.ts';
import type { StoredGrant } from '../../model/grant.ts';
import { CLUSTER_ROLE, permission, type Permission } from '../../model/kube.ts';
import { firstPhraseOf } from '../../model/right-phrases.ts';
import { beyond, type Right, rightsOf } from '../../model/rights.ts';
import { grantAdvice } from '../members/confinement.ts';
import { deniedAmong } from '../wanted/rights.ts';
import type { PassReader, PassWriter } from './roles.ts';

const BINDS_ANY_ROLE = permission(CLUSTER_ROLE, ['bind']);

/** A cluster that is known to be `full`, and is meant to be, is not asked again until it refuses something. */
export async function grantOf({ connection, settings, state }: PassReader): Promise<StoredGrant | undefined> {
  return connection?.confinement?.grant(settings.rights === 'minimal' || state.record?.rights !== 'full');
}

/** Those among these that the login lacks. An access review knows neither the policy nor a binding that is yet to be made. */
export async function lackedAmong(pass: PassReader, permissions: readonly Permission[]): Promise<Right[]> {
  const grant = await grantOf(pass);
  return grant ? beyond(grant.rights, rightsOf(permissions)) : deniedAmong(pass.context, permissions);
}

export function lackingText(cluster: Cluster, denied: readonly Right[], grant?: StoredGrant): string {
  return `tokenwheel may not ${firstPhraseOf(denied)}. ${grantAdvice(cluster, grant)}`;
}

/** At the end of a pass that has reached its cluster. */
export async function recordRights(pass: PassWriter): Promise<void> {
  const { connection, resync, state } = pass;
  const { holder, wasRefused = false } = connection?.confinement ?? {};
  if (!connection || !(resync || wasRefused)) return;
  const grant = await grantOf(pass);
  // An add that was cut off, or a sync that does not prune, may have left the policy beside the full role.
  const isNarrow = grant && (await deniedAmong(pass.context, [BINDS_ANY_ROLE])).length > 0;
  state.update({ rights: isNarrow ? 'minimal' : 'full', holder: grant ? holder : state.record?.holder });
}
