import { claimsOf } from '../../model/formats/jwt.ts';
import { CLUSTER_ROLE, SECRET, type KubeObject } from '../../model/kube.ts';
import { MARK, ownerSelector } from '../../model/marks.ts';
import { accessAccount, type Deployment } from '../../model/names.ts';
import { accessRoleName, isOwnRole } from '../../model/rights.ts';
import type { Kube } from '../../ports/services/kube.ts';

// Taking down tokenwheel's own access. Nothing here reaches AWS, so `join` can use it too.

export type Anchor = KubeObject & { cluster: string };

/** One for each token of our own access, with the cluster name that it goes by. */
export async function anchorsOf(kube: Kube, deployment: Deployment): Promise<Anchor[]> {
  const { namespace } = accessAccount(deployment);
  const anchors = await kube.list(SECRET, { namespace, labelSelector: ownerSelector(deployment) });
  return anchors.map((anchor) => ({ ...anchor, cluster: anchor.metadata.annotations?.[MARK.cluster] ?? '' }));
}

/** Revokes every token of the access that goes by this cluster name, except the one given. */
export async function revokeAccess(kube: Kube, deployment: Deployment, name: string, kept: string = ''): Promise<void> {
  const doomed = (await anchorsOf(kube, deployment)).filter(
    ({ cluster, metadata }) => cluster === name && metadata.name !== claimsOf(kept).boundSecret,
  );
  // All at once: one of them may be the token in use, which the API server remembers for just a few seconds more.
  await Promise.all(doomed.map(({ metadata }) => kube.delete(SECRET, metadata)));
}

/**
 * Ends tokenwheel's access, with that access or an administrator's. Deleting the role takes the other objects along.
 * They stay if someone else applied them, or if one of `others`, the fleet's other names, leads to this cluster too:
 * then only this name's tokens are revoked.
 */
export async function tearDownAccess(
  kube: Kube,
  deployment: Deployment,
  name: string,
  others: readonly string[],
): Promise<'removed' | 'external' | 'shared'> {
  const role = await kube.get(CLUSTER_ROLE, { name: accessRoleName(deployment) });
  const shared = (await anchorsOf(kube, deployment)).some(
    ({ cluster }) => cluster !== name && others.includes(cluster),
  );
  if (role && isOwnRole(role, deployment) && !shared) {
    await kube.delete(CLUSTER_ROLE, role.metadata);
    return 'removed';
  }
  await revokeAccess(kube, deployment, name);
  return shared ? 'shared' : 'external';
}
