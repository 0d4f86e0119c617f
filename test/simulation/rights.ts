import type { MemoryCluster } from '../../lab/memory/cluster.ts';
import { accessObjects } from '../../shared/features/rights/access-objects.ts';
import { CLUSTER_ROLE, SECRET } from '../../shared/model/kube.ts';
import { ANCHOR_TYPE, MARK, ownerLabels } from '../../shared/model/marks.ts';
import { ACCESS_CREDENTIAL, accessAccount, type Deployment } from '../../shared/model/names.ts';
import { accessRoleName, accountSubject } from '../../shared/model/access.ts';
import { kinds } from '../../shared/wire/kinds.ts';

// tokenwheel's own rights in a cluster, as they were given and as people change them.

/** The generation of the token that an earlier release made. */
export const FIRST = '0'.repeat(16);

interface Rule {
  resources: string[];
}

/** What an earlier `clusters add` has left. The anchor stands for the token that it stored. */
export function grantAccess({ objects }: MemoryCluster, deployment: Deployment, cluster: string): void {
  const {
    role: { manifest: role },
    inert,
    bindings,
  } = accessObjects({ deployment, kinds }, accountSubject(deployment));
  const labels = ownerLabels(deployment);

  const { name, uid } = objects.apply(CLUSTER_ROLE, {
    metadata: { ...role.metadata, labels },
    rules: role.rules,
  }).metadata;
  const ownerReferences = [{ apiVersion: CLUSTER_ROLE.apiVersion, kind: CLUSTER_ROLE.kind, name, uid }];
  for (const { resource, manifest } of [...inert, ...bindings])
    objects.apply(resource, { ...manifest, metadata: { ...manifest.metadata, labels, ownerReferences } });
  const annotations = { [MARK.credential]: ACCESS_CREDENTIAL, [MARK.cluster]: cluster, [MARK.generation]: FIRST };
  const { namespace } = accessAccount(deployment);
  objects.create(SECRET, {
    metadata: { namespace, name: `tokenwheel-${FIRST}`, labels, annotations },
    type: ANCHOR_TYPE,
  });
}

/** Takes away every right over a resource. Gives the way to put them back. */
export function withhold({ objects }: MemoryCluster, deployment: Deployment, resource: string): () => void {
  const ref = { name: accessRoleName(deployment) };
  const rules = (): Rule[] | undefined => objects.peek(CLUSTER_ROLE, ref)?.rules as Rule[] | undefined;
  const taken = rules()?.filter(({ resources }) => resources.includes(resource)) ?? [];
  if (taken.length > 0) objects.patch(CLUSTER_ROLE, ref, { rules: rules()?.filter((rule) => !taken.includes(rule)) });
  return () => {
    const left = rules();
    if (left && taken.length > 0) objects.patch(CLUSTER_ROLE, ref, { rules: [...left, ...taken.splice(0)] });
  };
}
