import pMap from 'p-map';
import { z } from 'zod';
import { PASS_BUDGET } from '../engine/drain.ts';
import { look } from '../engine/find.ts';
import type { Fleet } from '../engine/fleet.ts';
import { Pass } from '../engine/pass.ts';
import { reach } from '../engine/reach.ts';
import { clusterStandingOf, clusterStatusOf } from '../engine/status.ts';
import { rightsOf, type Right } from '../model/access-objects.ts';
import type { Cluster } from '../model/cluster.ts';
import { isRefused, reasonOf, Unreachable } from '../model/errors.ts';
import { ACCESS_REVIEW, SELF_REVIEW, type Kube } from '../model/kube.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import { parseAs } from '../model/schema.ts';
import { isMinter } from '../model/source.ts';
import type { World } from '../model/world.ts';
import { fleetUnder } from './fleet-under.ts';
import type { Job } from './jobs.ts';
import { neededPermissions } from './rbac.ts';
import { clusterNamed } from './select.ts';

const CLUSTERS_AT_ONCE = 32;
const REVIEWS_AT_ONCE = 8;

const selfSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string().max(1024) }) }) });
const reviewSchema = z.object({ status: z.object({ allowed: z.boolean() }) });

const problemSchema = z.object({
  check: z.enum(['kubeconfig', 'reach', 'tls', 'identity', 'permission', 'finder', 'source']),
  /** The cause, and then the fix. */
  reason: z.string(),
  /** Worth saying, but no failure. */
  warning: z.boolean().optional(),
});
const clusterCheckSchema = z.object({
  name: z.string(),
  state: z.enum(['ready', 'failing', 'offline']),
  server: z.string().optional(),
  /** Whom the cluster takes us for. */
  user: z.string().optional(),
  /** How many rights were asked about. */
  rights: z.number().optional(),
  problems: z.array(problemSchema),
});
const resultSchema = z.object({ clusters: z.array(clusterCheckSchema) });
const argsSchema = z.object({ cluster: z.string().optional() });

type CheckProblem = z.infer<typeof problemSchema>;
type ClusterCheck = z.infer<typeof clusterCheckSchema>;
export type CheckResult = z.infer<typeof resultSchema>;

async function isGranted(
  kube: Kube,
  { namespace, apiGroup: group, resource: path, verb, name }: Right,
): Promise<boolean> {
  const [resource, subresource] = path.split('/');
  const spec = { resourceAttributes: { namespace, group, resource, subresource, verb, name } };
  return parseAs(reviewSchema, await kube.ask(ACCESS_REVIEW, { spec }), 'the reply to an access review').status.allowed;
}

/** One problem for each resource, with all its verbs. */
function lacking({ name: cluster, managed }: Cluster, denied: readonly Right[]): CheckProblem[] {
  const verbs = new Map<string, string[]>();
  for (const { namespace, apiGroup, resource, name, verb } of denied) {
    const what = `${resource}${apiGroup && ` (${apiGroup})`}${name ? ` "${name}"` : ''} ${namespace ? `in ${namespace}` : 'cluster-wide'}`;
    verbs.set(what, [...(verbs.get(what) ?? []), verb]);
  }
  const printed = `\`tokenwheel rbac ${cluster} --minimal\``;
  const fix = managed
    ? `Apply ${printed}, or, if tokenwheel made its role, run \`tokenwheel clusters add ${cluster}\` again.`
    : `Grant its identity the roles that ${printed} prints.`;
  return [...verbs].map(([what, some]) => ({
    check: 'permission',
    reason: `it may not ${some.join(', ')} ${what}. ${fix}`,
  }));
}

function connectionProblem({ name, origin }: Cluster, error: unknown): CheckProblem {
  if (isRefused(error, 401)) {
    const fix =
      origin === 'registered'
        ? `Run \`tokenwheel clusters add ${name}\` again.`
        : 'Renew its kubeconfig, or for EKS, give the role an access entry.';
    return { check: 'identity', reason: `the cluster rejects tokenwheel's access (401). ${fix}` };
  }
  const reason = reasonOf(error);
  if (isRefused(error, 404))
    return { check: 'reach', reason: `${reason}. Check the server's path, and that it runs Kubernetes 1.28 or later.` };
  return { check: reason.startsWith('TLS ') ? 'tls' : 'reach', reason };
}

/** A finder's own trouble, such as a missing CRD, and each object that it had to refuse. */
async function finderProblems(pass: Pass): Promise<CheckProblem[]> {
  await look(pass);
  const refused = pass.state.found
    .values()
    .flatMap(({ kind, namespace, name, finding }) =>
      finding?.state === 'failing' ? [`${kind} ${namespace}/${name}: ${finding.reason ?? ''}`] : [],
    );
  return [...Object.values(pass.state.record?.finders ?? {}).filter(Boolean), ...refused].map((reason) => ({
    check: 'finder',
    reason,
  }));
}

function warningsOf(pass: Pass): CheckProblem[] {
  const { fleet, name, state, connection } = pass;
  state.update({ accessExpiresAt: connection?.expiresAt });
  const { warning: lapsing } = clusterStatusOf(fleet, clusterStandingOf(fleet, name, state), state, pass.now());
  const unverified = 'its certificate is not checked (insecure-skip-tls-verify). Give the kubeconfig its authority.';
  return [
    ...(lapsing ? [{ check: 'identity' as const, reason: lapsing, warning: true }] : []),
    ...(connection?.endpoint.insecure ? [{ check: 'tls' as const, reason: unverified, warning: true }] : []),
  ];
}

function verdictOf(name: string, problems: CheckProblem[]): ClusterCheck {
  return { name, state: problems.some(({ warning }) => !warning) ? 'failing' : 'ready', problems };
}

async function checkCluster(pass: Pass, cluster: Cluster): Promise<ClusterCheck> {
  const { world, fleet, name } = pass;
  try {
    pass.connection = await reach(world, fleet, cluster, pass.signal);
    const { kube, endpoint } = pass.connection;
    const self = parseAs(selfSchema, await kube.ask(SELF_REVIEW, {}), 'the reply to a SelfSubjectReview');
    const rights = rightsOf(neededPermissions(world, fleet, name, pass.state));
    const granted = await pMap(rights, (right) => isGranted(kube, right), { concurrency: REVIEWS_AT_ONCE });
    const denied = rights.filter((_right, index) => !granted[index]);
    // A finder that lacks a right would only say so again.
    const problems = denied.length > 0 ? lacking(cluster, denied) : await finderProblems(pass);
    const seen = { server: endpoint.server, user: self.status.userInfo.username, rights: rights.length };
    return { ...verdictOf(name, [...problems, ...warningsOf(pass)]), ...seen };
  } catch (error) {
    const problem: CheckProblem = pass.connection
      ? connectionProblem(cluster, error)
      : { check: 'kubeconfig', reason: reasonOf(error) };
    const state = error instanceof Unreachable && pass.settings.mayBeOffline(cluster) ? 'offline' : 'failing';
    return { name, state, server: pass.connection?.endpoint.server, problems: [problem] };
  }
}

/** AWS cannot be asked what we may do, so what needs no cluster is tried instead. */
async function checkAws(pass: Pass): Promise<ClusterCheck> {
  const problems = await finderProblems(pass);
  await pass.each(pass.wanted.slots.values(), async (slot) => {
    if (isMinter(slot.source)) return;
    await slot.source.read(pass.site, slot).catch((error: unknown) => {
      problems.push({ check: 'source', reason: `${slot.credential}: ${reasonOf(error)}` });
    });
  });
  return verdictOf(AWS_CLUSTER, problems);
}

async function checkOne(world: World, fleet: Fleet, name: string): Promise<ClusterCheck[]> {
  const pass = await Pass.open(world, fleet, name, world.clock.now() + PASS_BUDGET);
  pass.resync = true;
  if (pass.cluster) return [await checkCluster(pass, pass.cluster)];
  return pass.wanted.slots.size + pass.wanted.finders.length > 0 ? [await checkAws(pass)] : [];
}

/** Tries each cluster's kubeconfig, route, certificate and every right that is needed. It writes nothing, anywhere. */
export async function check(world: World, { cluster }: z.infer<typeof argsSchema> = {}): Promise<CheckResult> {
  const fleet = await fleetUnder(world);
  if (cluster !== undefined && cluster !== AWS_CLUSTER) clusterNamed(fleet, cluster);
  const names = cluster === undefined ? fleet.names.sort() : [cluster];
  const checked = await pMap(names, (name) => checkOne(world, fleet, name), { concurrency: CLUSTERS_AT_ONCE });
  return { clusters: checked.flat() };
}

export const checkJob: Job<z.infer<typeof argsSchema>, CheckResult> = {
  name: 'check',
  args: argsSchema,
  result: resultSchema,
  run: ({ world }, args) => check(world, args),
};
