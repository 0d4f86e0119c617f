import pMap from 'p-map';
import * as z from 'zod';
import { InputError } from '../../model/errors.ts';
import type { Found } from '../../model/found.ts';
import { AWS_CLUSTER, labelKeySchema, regionSchema, roleArnSchema } from '../../model/names.ts';
import { stringMap } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Finder } from '../../ports/finder.ts';
import { addressKeys, discovered, unreadableIfKnown } from '../kubernetes/hub/discover.ts';
import { unreadable, type Reading } from '../kubernetes/objects/adopt.ts';
import type { EksRef } from './api.ts';
import { EKS } from './connector.ts';

/** DescribeCluster throttles early. */
const CONCURRENCY = 4;

const schema = z
  .strictObject({
    kind: z.literal('eks').describe('Where the clusters are listed.'),
    regions: z.array(regionSchema).min(1).describe('Where to look.'),
    roleArn: roleArnSchema.optional().describe('A role to assume, to list the clusters and to sign in to them.'),
    tags: stringMap.default({}).describe('Only clusters that have all these tags.'),
    copyLabels: z.array(labelKeySchema).default([]).describe("The tags that become the cluster's labels."),
    ...addressKeys,
    prefixRegion: z.boolean().default(false).describe('Name each cluster REGION.NAME, where names repeat.'),
  })
  .describe('Finds EKS clusters, and reaches them by IAM.');
type Entry = z.infer<typeof schema>;

async function read(context: ClusterContext, entry: Entry, eks: EksRef): Promise<Reading | undefined> {
  const found = await (await context.services(EKS)).describe(eks);
  if (!found || found.status === 'DELETING') return undefined;
  if (Object.entries(entry.tags).some(([key, value]) => found.tags[key] !== value)) return undefined;
  if (!found.endpoint) {
    const state = found.status === 'CREATING' ? 'pending' : 'paused';
    return { unknown: true, finding: { state, reason: `it is ${found.status}, and has no address` } };
  }
  const name = entry.prefixRegion ? `${eks.region}.${eks.name}` : eks.name;
  return { cluster: discovered(entry, name, found.tags, { eks }) };
}

export const eksClusters: Finder<Entry> = {
  section: 'discover',
  kind: 'eks',
  schema,
  hosts: () => [AWS_CLUSTER],
  permissions: () => [],

  async find(context, entry, before) {
    const { roleArn } = entry;
    const eks = await context.services(EKS);
    const refs = await pMap(new Set(entry.regions), async (region): Promise<EksRef[]> => {
      // A listing may lag, so a cluster is gone only once it cannot be described.
      const known = before.filter(({ namespace }) => namespace === region).map(({ name }) => name);
      const names = new Set([...(await eks.list({ region, roleArn })), ...known]);
      return [...names].map((name) => ({ name, region, roleArn }));
    });
    const readOne = async (ref: EksRef): Promise<Found[]> => {
      const reading = await read(context, entry, ref).catch((error: unknown) =>
        error instanceof InputError
          ? unreadable(error)
          : unreadableIfKnown(error, before, { namespace: ref.region, name: ref.name }),
      );
      return reading ? [{ kind: 'EksCluster', namespace: ref.region, name: ref.name, ...reading }] : [];
    };
    return (await pMap(refs.flat(), readOne, { concurrency: CONCURRENCY })).flat();
  },
};
