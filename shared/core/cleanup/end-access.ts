// The one way to take down tokenwheel's own access. Nothing here reaches AWS, so `join` can use it too.
import { CLUSTER_ROLE, type KubeObject, SECRET } from '../../model/kube.ts';
import { MARK, ownerSelector } from '../../model/marks.ts';
import { accessAccount, type Deployment } from '../../model/names.ts';
import { accessRoleName, isOwnRole } from '../../model/access.ts';
import type { Kube } from '../../ports/services/kube.ts';

export type Anchor = KubeObject & { cluster: string; generation: string };

/** One for each token of our own access, with the cluster name that it goes by. */
export async function anchorsOf(kube: Kube, deployment: Deployment): Promise<Anchor[]> {
  const { namespace } = accessAccount(deployment);
  const anchors = await kube.list(SECRET, { namespace, labelSelector: ownerSelector(deployment) });
  return anchors.map((anchor) => {
    const { [MARK.cluster]: cluster = '', [MARK.generation]: generation = '' } = anchor.metadata.annotations ?? {};
    return { ...anchor, cluster, generation };
  });
}

/** The access that the fleet still uses, in whichever cluster that is. */
export interface AccessInUse {
  names: ReadonlySet<string>;
  generations: ReadonlySet<string>;
}

/** Access that is to end: its name, and the generations that are known to be its own. */
export interface Ending {
  name: string;
  generations: readonly string[];
  /** The one that `kube` logs in with, if it is among them. */
  using?: string | undefined;
}

/**
 * Deleting the role takes the other objects along. They stay if someone else applied them, or if the fleet still uses
 * them: then only the tokens that it does not use are revoked.
 */
export async function tearDownAccess(
  kube: Kube,
  deployment: Deployment,
  { name, generations, using }: Ending,
  inUse: (others: readonly string[]) => Promise<AccessInUse>,
): Promise<'removed' | 'external' | 'shared'> {
  const role = await kube.get(CLUSTER_ROLE, { name: accessRoleName(deployment) });
  const anchors = await anchorsOf(kube, deployment);
  // Last: an add is in the inventory before it writes to the cluster.
  const used = await inUse([...new Set(anchors.map(({ cluster }) => cluster))].filter((other) => other !== name));
  const staying = anchors.filter(({ cluster, generation }) =>
    cluster === name ? used.generations.has(generation) : used.names.has(cluster),
  );
  const shared = staying.length > 0 || used.generations.has(role?.metadata.annotations?.[MARK.generation] ?? '');
  if (role && isOwnRole(role, deployment) && !shared) {
    // Safeguard: the role's deletion fails if an add has changed it.
    await kube.delete(CLUSTER_ROLE, role.metadata, role.metadata.resourceVersion);
    return 'removed';
  }
  // Under the same name, a token that is not known here may be the other member's next, unless it came before all of theirs.
  const madeAt = ({ metadata }: Anchor): number => Date.parse(metadata.creationTimestamp ?? '');
  const theirFirst = Math.min(...staying.filter(({ cluster }) => cluster === name).map(madeAt));
  const doomed = anchors.filter(
    (anchor) =>
      anchor.cluster === name &&
      !staying.includes(anchor) &&
      (madeAt(anchor) < theirFirst || generations.includes(anchor.generation)),
  );
  for (const last of [false, true])
    await Promise.all(
      doomed
        .filter(({ generation }) => (generation === using) === last)
        .map(({ metadata }) => kube.delete(SECRET, metadata)),
    );
  return shared ? 'shared' : role ? 'external' : 'removed';
}
