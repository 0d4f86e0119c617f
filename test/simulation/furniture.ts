import type { MemoryCluster } from '../../lab/memory/cluster.ts';
import { CAPI_CLUSTER } from '../../shared/integrations/cluster-api/finder.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER } from '../../shared/integrations/garage/resources.ts';
import { FLEET_CLUSTER, REGISTRATION, REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { CLUSTER_ROLE, NAMESPACE, SECRET, type ObjectRef, type Resource } from '../../shared/model/kube.ts';
import { MARK } from '../../shared/model/marks.ts';
import { nameOf } from './checker/roster.ts';
import { reconciled, rolledOut } from './controllers.ts';
import type { Member } from './history.ts';
import {
  ADOPTED,
  DEPLOYMENT,
  EDITING,
  GARAGE_ADMIN,
  MAP_ENTRIES,
  MAP_ENTRY,
  NAMESPACES,
  SPENT_PREFIX,
  TEAM_LABEL,
  WORKLOAD,
  type Adopted,
} from './scenery.ts';
import type { Stage } from './stage.ts';

// The objects that people have put in a cluster.

export function dataOf(fields: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(fields).map(([key, text]) => [key, btoa(text)]));
}

/** `labelled`: null if it is not to exist. */
export function setNamespace({ objects }: MemoryCluster, name: string, labelled: boolean | null): void {
  if (labelled === null) return void objects.delete(NAMESPACE, { name });
  if (!objects.peek(NAMESPACE, { name })) objects.create(NAMESPACE, { metadata: { name } });
  objects.patch(NAMESPACE, { name }, { metadata: { labels: { [TEAM_LABEL]: labelled ? 'yes' : null } } });
}

export function furnish({ garage, newId, watch }: Stage, cluster: MemoryCluster): void {
  const { name, objects } = cluster;
  for (const [namespace, labelled] of Object.entries(watch.census.teams ?? {}))
    setNamespace(cluster, namespace, labelled);
  for (const namespace of NAMESPACES) objects.create(NAMESPACE, { metadata: { name: namespace } });
  const rules = [{ apiGroups: [EDITING.group], resources: [EDITING.resource], verbs: [EDITING.verb] }];
  objects.apply(CLUSTER_ROLE, { metadata: { name: 'edit' }, rules });
  objects.create(DEPLOYMENT, { metadata: WORKLOAD, spec: { replicas: 1, template: {} }, status: rolledOut(1) });
  objects.create(MAP_ENTRIES, {
    metadata: MAP_ENTRY,
    spec: { certificatesRefs: [{ external: 'theirs' }] },
    status: reconciled(1),
  });
  objects.create(SECRET, { metadata: GARAGE_ADMIN, data: dataOf({ 'admin-token': garage.adminToken }) });
  const admin = { adminTokenSecretRef: { name: GARAGE_ADMIN.name } };
  objects.create(GARAGE_CLUSTER, { metadata: { namespace: GARAGE_ADMIN.namespace, name: 'garage' }, spec: { admin } });

  // Another deployment's anchor, for a credential of the same name, long past its use.
  const annotations = {
    [MARK.credential]: 'web',
    [MARK.cluster]: nameOf(name),
    [MARK.issuedAt]: '2029-01-01T00:00:00Z',
    [MARK.expiresBy]: '2029-01-02T00:00:00Z',
  };
  const labels = { [MARK.managedBy]: 'tokenwheel', [MARK.owner]: 'another' };
  const metadata = { namespace: 'apps', name: `tokenwheel-${newId()}`, labels, annotations };
  objects.create(SECRET, { type: 'tokenwheel.dev/anchor', metadata });
}

export const ADOPTED_AS: Record<Adopted, Resource> = {
  'GarageAdminToken/apps/backup': GARAGE_ADMIN_TOKEN,
  'ClusterRegistrationToken/ci/by-hand': REGISTRATION_TOKEN,
};

export function offerForAdoption({ objects }: MemoryCluster, adopted: Adopted): void {
  const metadata = ADOPTED[adopted];
  if (ADOPTED_AS[adopted] === REGISTRATION_TOKEN) {
    objects.create(REGISTRATION_TOKEN, { metadata, spec: {}, status: { secretName: metadata.name } });
    objects.create(REGISTRATION, { metadata, spec: {}, status: { granted: true, clusterName: 'joined' } });
    return;
  }
  objects.create(GARAGE_ADMIN_TOKEN, { metadata, spec: { clusterRef: { name: 'garage' } } });
}

/** Fleet's registrations of clusters that are gone. */
export function litter({ objects }: MemoryCluster, count: number): void {
  for (let index = 0; index < count; index++) {
    const metadata = { namespace: 'apps', name: SPENT_PREFIX + index };
    objects.create(REGISTRATION, { metadata, spec: {}, status: { granted: true, clusterName: `gone-${index}` } });
  }
}

/** The hub's object that stands for a discovered cluster. */
export function entryOf({ name, access }: Member): [Resource, ObjectRef] {
  const resource = access === 'clusterApi' ? CAPI_CLUSTER : access === 'fleet' ? FLEET_CLUSTER : SECRET;
  return [resource, { namespace: 'default', name }];
}

export function offerForDiscovery(
  { objects }: MemoryCluster,
  member: Member,
  { server, adminToken, kubeconfig }: MemoryCluster,
): void {
  const [resource, metadata] = entryOf(member);
  if (resource === SECRET) {
    const data = dataOf({ name: member.name, server, config: JSON.stringify({ bearerToken: adminToken }) });
    objects.apply(SECRET, { metadata: { ...metadata, labels: { 'argocd.argoproj.io/secret-type': 'cluster' } }, data });
    return;
  }
  const name = `${member.name}-kubeconfig`;
  objects.apply(SECRET, { metadata: { ...metadata, name }, data: dataOf({ value: kubeconfig }) });
  objects.apply(resource, { metadata, spec: { kubeConfigSecret: name } });
}
