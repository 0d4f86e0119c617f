import pMap from 'p-map';
import * as z from 'zod';
import { explainRejection, obstacleTo } from '../../core/cleanup/go-keyless.ts';
import { grantAdvice } from '../../core/members/confinement.ts';
import { keylessOf } from '../../core/members/federation.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { reach } from '../../core/members/reach.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { loadAllStates } from '../../core/members/states.ts';
import { restoreWarning } from '../../core/pass/connect.ts';
import type { Pass } from '../../core/pass/pass.ts';
import { grantOf } from '../../core/pass/rights.ts';
import type { PassWriter } from '../../core/pass/roles.ts';
import { look } from '../../core/reconcile/find.ts';
import { clusterStandingOf, clusterStatusOf, UNCONFINED } from '../../core/status/cluster.ts';
import { askable, deniedRights, neededPermissions } from '../../core/wanted/rights.ts';
import type { Cluster } from '../../model/cluster.ts';
import { isRefused, isRejectedLogin, reasonOf, Unreachable } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import { phrasesOf } from '../../model/right-phrases.ts';
import { rightsOf } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { whoIs, type Kube } from '../../ports/services/kube.ts';
import { isMinter } from '../../ports/source.ts';
import type { States } from '../clusters/leave-preview.ts';
import { clusterNamed } from '../commands/select.ts';
import { CLUSTERS_AT_ONCE, tryWhatIsWanted } from '../plan/rounds.ts';
import { openPass, Trial } from '../plan/trial.ts';
import type { Job } from '../remote/jobs.ts';
import { authorityCaveat, sourceCaveats } from './caveats.ts';
import { judgeGrant, unconfinedText, type Verdicts } from './confinement.ts';

const MOST_NAMES = 5;

const problemSchema = z.object({
  check: z.enum(['kubeconfig', 'reach', 'tls', 'identity', 'permission', 'finder', 'source', 'configuration']),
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

/** A login with no grant can only be asked about. */
async function judgeRights(pass: Pass, cluster: Cluster, states: () => Promise<States>): Promise<Verdicts> {
  const { deps, inventory, name, context, state, settings } = pass;
  const grant = await grantOf(pass);
  if (grant) return judgeGrant(pass, cluster, grant, await states());
  const rights = askable(rightsOf(neededPermissions(deps, inventory, name, state)));
  if (settings.rights === 'minimal') return { lacking: [], excess: [unconfinedText(pass, cluster)], rights: 0 };
  const lacking = phrasesOf(await deniedRights(context, rights));
  return {
    lacking: lacking.map((phrase) => `it may not ${phrase}. ${grantAdvice(cluster)}`),
    excess: [],
    rights: rights.length,
  };
}

function connectionProblem(cluster: Cluster, error: unknown): CheckProblem {
  const { name, origin } = cluster;
  if (isRejectedLogin(error)) {
    const fix =
      origin === 'registered'
        ? `Run \`tokenwheel clusters add ${name}\` again.`
        : 'Renew its kubeconfig, or for EKS, give the role an access entry.';
    return {
      check: 'identity',
      reason: `the cluster rejects tokenwheel's access (${isRefused(error, 401) ? 401 : 403}). ${fix}${restoreWarning(cluster)}`,
    };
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

async function warningsOf(pass: PassWriter): Promise<CheckProblem[]> {
  const [unfollowed, caveats] = await Promise.all([authorityCaveat(pass), sourceCaveats(pass)]);
  const { inventory, name, state, connection } = pass;
  state.update({ accessExpiresAt: connection?.expiresAt });
  const { warning: lapsing } = clusterStatusOf(inventory, clusterStandingOf(inventory, name, state), state, pass.now());
  const unverified = 'its certificate is not checked (insecure-skip-tls-verify). Give the kubeconfig its authority.';
  return [
    ...(lapsing && lapsing !== UNCONFINED ? [{ check: 'identity' as const, reason: lapsing, warning: true }] : []),

    ...(connection?.endpoint.insecure ? [{ check: 'tls' as const, reason: unverified, warning: true }] : []),
    ...(unfollowed ? [{ check: 'tls' as const, reason: unfollowed, warning: true }] : []),
    ...caveats.map((reason) => ({ check: 'source' as const, reason, warning: true })),
  ];
}

function verdictOf(name: string, problems: CheckProblem[]): ClusterCheck {
  return { name, state: problems.some(({ warning }) => !warning) ? 'failing' : 'ready', problems };
}

interface Checked {
  result: ClusterCheck;
  /** Given for a cluster in which the configuration can be tried: it answers, and grants every right that is needed. */
  trial?: Trial | undefined;
}

async function moveProblems(pass: Pass, cluster: Cluster, witness: Kube | undefined): Promise<CheckProblem[]> {
  const successor = cluster.successor && keylessOf(cluster);
  const obstacle = successor && (await obstacleTo(pass, successor, witness));
  return obstacle ? [{ check: 'identity', reason: `its stored login is still in use: ${obstacle}` }] : [];
}

async function entryProblem(
  pass: Pass,
  cluster: Cluster,
  error: unknown,
  witness: Kube | undefined,
): Promise<CheckProblem> {
  if (!pass.connection) return { check: cluster.keyless ? 'identity' : 'kubeconfig', reason: reasonOf(error) };
  if (!cluster.keyless || !isRejectedLogin(error)) return connectionProblem(cluster, error);
  return { check: 'identity', reason: await explainRejection(pass, cluster, witness) };
}

interface Aids {
  /** The whole fleet's, read when first needed. */
  states: () => Promise<States>;
  /** An administrator, whom the API server tells why it rejects a token. */
  witness: Kube | undefined;
}

async function checkCluster(
  deps: EngineDeps,
  pass: Pass,
  cluster: Cluster,
  { states, witness }: Aids,
): Promise<Checked> {
  const { inventory, name } = pass;
  try {
    pass.connection = await reach(pass.deps, inventory, cluster, pass.signal, pass.state);
    const { kube, endpoint } = pass.connection;
    const [who, judged] = [whoIs(kube), judgeRights(pass, cluster, states)];
    await Promise.allSettled([who, judged]);
    const [user, { lacking, excess, rights }] = [await who, await judged];
    // A finder or a dry run that lacks a right would only say so again.
    const trial = lacking.length > 0 ? undefined : new Trial(deps, pass);
    trial?.readAhead();
    const problems = [
      ...[...lacking, ...excess].map((reason): CheckProblem => ({ check: 'permission', reason })),
      ...(trial ? await finderProblems(pass) : []),
      ...(await moveProblems(pass, cluster, witness)),
      ...(await warningsOf(pass)),
    ];
    const seen = { server: endpoint.server, user, rights };
    return { result: { ...verdictOf(name, problems), ...seen }, trial };
  } catch (error) {
    const problem = await entryProblem(pass, cluster, error, witness);
    const state = error instanceof Unreachable && pass.settings.mayBeOffline(cluster) ? 'offline' : 'failing';
    return { result: { name, state, server: pass.connection?.endpoint.server, problems: [problem] } };
  }
}

/** AWS cannot be asked what we may do, so what needs no cluster is tried instead. */
async function checkAws(pass: Pass): Promise<ClusterCheck> {
  const problems = await finderProblems(pass);
  await pass.each(pass.wanted.slots.values(), async (slot) => {
    if (isMinter(slot.source)) return;
    await slot.source.read(pass.context, slot).catch((error: unknown) => {
      problems.push({ check: 'source', reason: `${slot.credential}: ${reasonOf(error)}` });
    });
  });
  return verdictOf(AWS_CLUSTER, problems);
}

async function checkOne(deps: EngineDeps, inventory: Inventory, name: string, aids: Aids): Promise<Checked[]> {
  const pass = await openPass(deps, inventory, name);
  if (pass.cluster) return [await checkCluster(deps, pass, pass.cluster, aids)];
  return pass.wanted.slots.size + pass.wanted.finders.length > 0 ? [{ result: await checkAws(pass) }] : [];
}

/** What `plan` would fail on, with one problem for each cause, however many declarations it stops. */
function withFailures({ result, trial }: Checked): ClusterCheck {
  const stopped = new Map<string, Set<string>>();
  for (const { action, reason, credential, delivery } of trial?.steps ?? []) {
    if (action === 'fail')
      stopped.set(reason, new Set([...(stopped.get(reason) ?? []), delivery ?? credential ?? result.name]));
  }
  if (stopped.size === 0) return result;
  const failures = [...stopped].map(([reason, names]): CheckProblem => {
    const more = names.size > MOST_NAMES ? ` and ${names.size - MOST_NAMES} more` : '';
    return { check: 'configuration', reason: `${[...names].slice(0, MOST_NAMES).join(', ')}${more}: ${reason}` };
  });
  return { ...result, ...verdictOf(result.name, [...failures, ...result.problems]) };
}

/** Tries each cluster's kubeconfig, route, certificate and rights, and the configuration there. It changes nothing. */
export async function check(
  deps: EngineDeps,
  { cluster }: z.infer<typeof argsSchema> = {},
  witness?: Kube,
): Promise<CheckResult> {
  const inventory = await inventoryUnder(deps);
  if (cluster !== undefined && cluster !== AWS_CLUSTER) clusterNamed(inventory, cluster);
  const names = cluster === undefined ? inventory.names.sort() : [cluster];
  let states: Promise<States> | undefined;
  const aids = { states: () => (states ??= loadAllStates(deps, inventory)), witness };
  const checked = (
    await pMap(names, (name) => checkOne(deps, inventory, name, aids), { concurrency: CLUSTERS_AT_ONCE })
  ).flat();
  await tryWhatIsWanted(checked.flatMap(({ trial }) => trial ?? []));
  return { clusters: checked.map(withFailures) };
}

export const checkJob: Job<z.infer<typeof argsSchema>, CheckResult> = {
  name: 'check',
  args: argsSchema,
  result: resultSchema,
  run: ({ deps }, args) => check(deps, args),
};
