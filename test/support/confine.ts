import { addCluster } from '../../shared/features/clusters/add.ts';
import { rbac } from '../../shared/features/rights/rbac.ts';

/** Leaves the deployment with no right in this cluster but those that `rbac --minimal` prints for its configuration. */
export async function confine(wheel, cluster) {
  const { kube, login } = wheel.clusters[cluster];
  const { manifests } = await rbac(wheel.deps, { cluster, minimal: true });
  for (const { apiVersion, kind, ...manifest } of manifests)
    await kube.apply({ apiVersion, kind, plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s` }, manifest);
  await addCluster(wheel.context, cluster, login, {});
}
