import { loadInventory } from '../../shared/core/members/inventory.ts';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  NAMESPACE,
  ROLE_BINDING,
  SECRET,
  SERVICE_ACCOUNT,
} from '../../shared/model/kube.ts';
import { ownerSelector } from '../../shared/model/marks.ts';

const RESOURCES = [CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT];

/** The kind of each object in a cluster that bears a deployment's mark, sorted. */
export async function kindsOwned(wheel, cluster) {
  const options = { labelSelector: ownerSelector(wheel.deps.deployment) };
  const lists = await Promise.all(RESOURCES.map((resource) => wheel.clusters[cluster].kube.list(resource, options)));
  return lists.flatMap((objects, index) => objects.map(() => RESOURCES[index].kind)).sort();
}

/** What tokenwheel's own access consists of: the Secret is its one token's anchor. */
export const ACCESS_KINDS = ['ClusterRole', 'ClusterRoleBinding', 'Namespace', 'Secret', 'ServiceAccount'];

/** A deployment's secrets in Secrets Manager, without its prefix or a login's id, sorted. */
export async function secretsStored({ deps, name }) {
  const heads = await deps.secrets.list({ prefix: `${name}/` });
  return heads.map((head) => head.name.slice(name.length + 1).replace(/^(logins\/[^/]+)\/.*/, '$1')).sort();
}

/** The kubeconfig by which tokenwheel reaches a registered cluster. */
export async function accessOf({ deps }, cluster) {
  const { secret } = (await loadInventory(deps)).clusters.get(cluster).access;
  return Buffer.from((await deps.secrets.read(secret)).bytes).toString();
}
