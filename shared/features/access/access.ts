import pMap from 'p-map';
import * as z from 'zod';
import { loadInventory } from '../../core/members/inventory.ts';
import { loggedReason } from '../../model/bugs.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { CLUSTERS_AT_ONCE } from '../commands/visit.ts';
import type { Job } from '../remote/jobs.ts';
import { readersInCluster } from './in-cluster.ts';
import { readersByReplication } from './other-accounts.ts';
import { placesOf, type AccessQuery, type Places } from './places.ts';
import { readersByPolicy } from './resource-policy.ts';
import { accessSchema, type Access, type Findings, type Reader } from './result.ts';

/** Few, since an account has a low quota of calls on resource policies, and passes share it. */
const POLICIES_AT_ONCE = 4;

const IN_AWS: readonly string[] = [
  "IAM identity policies. Any user or role in the account that may call GetSecretValue can read a mirror: tokenwheel's own, administrators, and those given `grantRead`.",
  'Who can assume a role that is listed; and what may stop a reader, such as a KMS key policy or a service control policy.',
];
const IN_CLUSTERS: readonly string[] = [
  'The members of a group, and authorizers other than RBAC, such as EKS access policies and the Node authorizer.',
  'Indirect ways in a cluster: running or entering a pod that mounts the Secret or the account, a write that answers with the Secret (patch, deletecollection), impersonate, escalate, bind, and etcd or its backups.',
];
const COPIES =
  'Copies: those that a reader has made, and objects that tokenwheel was told to keep and no longer follows.';

async function readersOfSecret(deps: EngineDeps, id: string, cluster: string | undefined): Promise<Findings> {
  const readers: Reader[] = [];
  try {
    const head = await deps.secrets.describe(id);
    if (!head) return { readers, gaps: [] };
    readers.push(...readersByReplication(head, cluster));
    const policy = head.deleted ? undefined : await deps.secrets.getPolicy(head.arn);
    return { readers: policy ? [...readers, ...readersByPolicy(head, policy, cluster)] : readers, gaps: [] };
  } catch (error) {
    return {
      readers,
      gaps: [`The policy of the secret ${id} could not be read: ${loggedReason(deps.log, error)}`],
    };
  }
}

function neverSeen({ clusters, mintedInAws }: Places): string[] {
  const minting = [...mintedInAws].map(
    (kind) => `Who can get an ${kind} of their own from AWS: identity policies decide that.`,
  );
  return [...IN_AWS, ...minting, ...(clusters.size > 0 ? IN_CLUSTERS : []), COPIES];
}

function sorted(readers: readonly Reader[]): Reader[] {
  return readers
    .map((reader) => ({
      reader,
      key: [reader.via, reader.subject, reader.cluster, reader.namespace, reader.through].join('\0'),
    }))
    .sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)))
    .map(({ reader }) => reader);
}

/** Who can read a credential, or mint its like. It reads policies, roles, bindings and token Secrets, and changes nothing. */
export async function access(deps: EngineDeps, query: AccessQuery): Promise<Access> {
  const inventory = await loadInventory(deps);
  const places = await placesOf(deps, inventory, query);
  const looks = await Promise.all([
    pMap(places.secrets, ([id, cluster]) => readersOfSecret(deps, id, cluster), { concurrency: POLICIES_AT_ONCE }),
    pMap(places.clusters, ([cluster, exposures]) => readersInCluster(deps, inventory, cluster, exposures), {
      concurrency: CLUSTERS_AT_ONCE,
    }),
  ]);
  const gaps = [...places.gaps, ...looks.flat().flatMap((findings) => findings.gaps)];
  return {
    credential: query.credential,
    readers: sorted(looks.flat().flatMap(({ readers }) => readers)),
    notSeen: [...gaps, ...neverSeen(places)],
    complete: gaps.length === 0,
  };
}

export const accessJob: Job<AccessQuery, Access> = {
  name: 'access',
  args: z.object({ credential: z.string(), cluster: z.string().optional() }),
  result: accessSchema,
  run: ({ deps }, query) => access(deps, query),
};
