import * as z from 'zod';
import { InputError } from '../../model/errors.ts';
import { SECRET, type KubeObject } from '../../model/kube.ts';
import { namespaceSchema } from '../../model/names.ts';
import { parseAs } from '../../model/schema.ts';
import type { Finder } from '../../ports/finder.ts';
import { findInHub, hubKeys, namespacesSchema, requireServed, type Pointer } from '../kubernetes/hub/discover.ts';
import { listServed, permissionsIn, type Reading } from '../kubernetes/objects/adopt.ts';
import { FLEET_CLUSTER } from './resources.ts';

const schema = z
  .strictObject({
    kind: z.literal('fleet').describe('Where the clusters are listed.'),
    ...hubKeys,
    namespaces: namespacesSchema.default(['fleet-default']).describe('The workspaces to look in.'),
    allowNamespaces: z.array(namespaceSchema).default([]).describe("Where else a cluster's kubeconfig Secret may be."),
  })
  .describe("Finds Fleet's clusters, each with its spec.kubeConfigSecret.");
type Entry = z.infer<typeof schema>;

const specSchema = z.object({
  kubeConfigSecret: z.string().optional(),
  kubeConfigSecretNamespace: z.string().optional(),
});

function point({ allowNamespaces }: Entry, { metadata, spec }: KubeObject): Pointer | Reading {
  const { kubeConfigSecret: name, kubeConfigSecretNamespace } = parseAs(specSchema, spec ?? {}, 'its spec');
  if (!name) {
    const reason = 'it registered itself, so Fleet has no kubeconfig for it. Use `tokenwheel clusters add` or `join`.';
    return { finding: { state: 'paused', reason } };
  }
  const namespace = kubeConfigSecretNamespace || metadata.namespace;
  if (namespace === metadata.namespace || allowNamespaces.includes(namespace ?? ''))
    return { secret: { namespace, name } };
  throw new InputError(
    `its kubeconfig is in the namespace ${namespace ?? ''}. Add that to allowNamespaces if you trust it.`,
  );
}

export const fleetClusters: Finder<Entry> = {
  section: 'discover',
  kind: 'fleet',
  schema,
  hosts: ({ cluster }) => [cluster],
  permissions: (entry) => [
    ...permissionsIn(entry, FLEET_CLUSTER, ['get', 'list']),
    ...permissionsIn({ namespaces: [...entry.namespaces, ...entry.allowNamespaces] }, SECRET, ['get']),
  ],

  async find(context, entry, before) {
    const listing = requireServed(await listServed(context, [FLEET_CLUSTER], entry), 'Fleet');
    return findInHub(context, entry, listing, before, (object) => point(entry, object));
  },
};
