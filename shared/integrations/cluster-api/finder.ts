import * as z from 'zod';
import { SECRET, type Resource } from '../../model/kube.ts';
import type { Finder } from '../../ports/finder.ts';
import { findInHub, hubKeys, namespacesSchema, requireServed } from '../kubernetes/hub/discover.ts';
import { listServed, permissionsIn } from '../kubernetes/objects/adopt.ts';

export const CAPI_CLUSTER: Resource = { apiVersion: 'cluster.x-k8s.io/v1beta2', kind: 'Cluster', plural: 'clusters' };
const VERSIONS = [CAPI_CLUSTER, { ...CAPI_CLUSTER, apiVersion: 'cluster.x-k8s.io/v1beta1' }] as const;

const schema = z
  .strictObject({
    kind: z.literal('clusterApi').describe('Where the clusters are listed.'),
    ...hubKeys,
    namespaces: namespacesSchema.optional().describe('Where to look. Omitted: every namespace.'),
  })
  .describe("Finds Cluster API's clusters, each with its Secret NAME-kubeconfig.");

export const clusterApiClusters: Finder<z.infer<typeof schema>> = {
  section: 'discover',
  kind: 'clusterApi',
  schema,
  hosts: ({ cluster }) => [cluster],
  permissions: (entry) => [
    ...permissionsIn(entry, CAPI_CLUSTER, ['get', 'list']),
    ...permissionsIn(entry, SECRET, ['get']),
  ],

  async find(context, entry, before) {
    const listing = requireServed(await listServed(context, VERSIONS, entry), 'Cluster API');
    return findInHub(context, entry, listing, before, ({ metadata: { namespace, name } }) => ({
      secret: { namespace, name: `${name}-kubeconfig` },
    }));
  },
};
