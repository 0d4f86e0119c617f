import * as z from 'zod';
import { refText, SECRET, type KubeObject } from '../../model/kube.ts';
import { isOurs } from '../../model/marks.ts';
import { nameSchema } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Finder } from '../../ports/finder.ts';
import { findInHub, hubKeys, namespacesSchema, type Pointer } from '../kubernetes/hub/discover.ts';
import { secretText } from '../kubernetes/hub/secret-login.ts';
import { permissionsIn, type Reading } from '../kubernetes/objects/adopt.ts';
import { IN_CLUSTER, TYPE_LABEL } from './login.ts';

const schema = z
  .strictObject({
    kind: z.literal('argoCd').describe('Where the clusters are listed.'),
    ...hubKeys,
    namespaces: namespacesSchema.default(['argocd']).describe('Where Argo CD runs.'),
  })
  .describe("Finds the clusters in Argo CD's cluster Secrets.");

function point(context: ClusterContext, secret: KubeObject): Pointer | Reading | undefined {
  if (secret.metadata.labels?.[TYPE_LABEL] !== 'cluster' || IN_CLUSTER.test(secretText(secret, 'server') ?? ''))
    return undefined;
  // What we deliver adds no cluster. One that was found here before we imported its Secret stays.
  if (isOurs(secret, context.deployment)) return { unknown: true };
  // Argo CD's name may be anything, such as an ARN.
  return { secret, name: nameSchema.safeParse(secretText(secret, 'name')).data };
}

export const argoCdClusters: Finder<z.infer<typeof schema>> = {
  section: 'discover',
  kind: 'argoCd',
  schema,
  hosts: ({ cluster }) => [cluster],
  permissions: (entry) => permissionsIn(entry, SECRET, ['get', 'list']),

  async find(context, entry, before) {
    const labelSelector = `${TYPE_LABEL}=cluster`;
    const lists = await Promise.all(
      entry.namespaces.map((namespace) => context.kube.list(SECRET, { namespace, labelSelector })),
    );
    const objects = new Map(lists.flat().map((secret) => [refText(secret.metadata), secret]));
    return findInHub(context, entry, { resource: SECRET, objects }, before, (secret) => point(context, secret));
  },
};
