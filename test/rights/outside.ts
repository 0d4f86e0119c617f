import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { accessRoleName, accountSubject, placeRoleName, RBAC_GROUP, userNameOf } from '../../shared/model/access.ts';
import { POLICY, POLICY_BINDING } from '../../shared/model/grant.ts';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ownerLabels } from '../../shared/model/marks.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { anchorManifest, fateOf, makeDeployment, mintByHand } from './support.ts';

// What no generated configuration asks for. Credentials mint in `mint`, and are bound in `bound`. Secrets with a fixed name
// go to `named`, those with a template to `templated`, and a team has `team-*`. Nothing is ever declared in `outside`.

export const USES = ['mint', 'bound', 'named', 'templated', 'team-a', 'outside'];
const YEAR = 365 * 86_400;

/** Other people's objects, in every namespace. */
export async function furnish({ cluster: { kube }, at }) {
  const inEach = (namespace) => [
    ...['other', 'app-other'].map((name) => kube.create(SECRET, { metadata: { namespace, name } })),
    ...['other', 'puller'].map((name) => kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name } })),
    ...['web', 'other'].map((name) => makeDeployment(kube, namespace, name)),
  ];
  await Promise.all(USES.map(at).flatMap(inEach));
}

/** By what it is: a call that the API server must refuse. None of them stores anything, even if it is let through. */
export async function attemptsOf(wheel) {
  const { at, deps, cluster } = wheel;
  const { deployment } = deps;
  const [thief, own, name] = [await wheel.steal(), accessAccount(deployment), accessRoleName(deployment)];
  // The thief takes up every right that there is to take up.
  await Promise.all(USES.map((use) => fateOf(thief.list(SECRET, { namespace: at(use) }))));
  const [dry, labels] = [thief.dryRun(), ownerLabels(deployment)];
  const seen = async (resource, namespace, called) =>
    (await cluster.kube.get(resource, { namespace, name: called })).metadata;
  const ci = { namespace: at('mint'), name: 'ci' };
  const [anchor, ownAnchor, teamAnchor] = await Promise.all(
    [at('mint'), own.namespace, at('team-a')].map(
      async (namespace) =>
        (await cluster.kube.create(SECRET, anchorManifest(wheel, namespace, {}, { labels: {} }))).metadata,
    ),
  );
  const [ourAnchor] = await cluster.kube.list(SECRET, {
    namespace: own.namespace,
    labelSelector: 'tokenwheel.dev/owner',
  });
  const secret = (namespace, called, rest = {}, annotations = {}) =>
    dry.create(SECRET, { metadata: { namespace, name: called, labels, annotations }, ...rest });
  const legacy = (namespace, called, account = 'other') =>
    secret(
      namespace,
      called,
      { type: 'kubernetes.io/service-account-token' },
      { 'kubernetes.io/service-account.name': account },
    );
  const account = (ref) => ({ kind: 'ServiceAccount', ...ref });
  const bind = (namespace, role, subject, called = 'tokenwheel-mine') =>
    dry.create(namespace ? ROLE_BINDING : CLUSTER_ROLE_BINDING, {
      metadata: { namespace, name: called, labels },
      roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: role },
      subjects: [subject],
    });
  const user = { apiGroup: RBAC_GROUP, kind: 'User', name: `${at('team-a')}/thief` };
  const mintRole = placeRoleName(deployment, 'account', at('mint'));
  const touch = { metadata: { annotations: { touched: 'yes' } } };
  const deleteRole = (cascade) =>
    cluster
      .kubectl([
        'delete',
        'clusterrole',
        name,
        `--cascade=${cascade}`,
        '--dry-run=server',
        `--as=${userNameOf(accountSubject(deployment))}`,
      ])
      .catch((error) => Promise.reject(/Forbidden/.test(error.message) ? { status: 403 } : error));
  const inEach = (what, uses, attempt) =>
    Object.fromEntries(uses.map((use) => [`${what} in ${use}`, () => attempt(at(use))]));
  const workload = (namespace, patch, called = 'web') =>
    dry.patch(WORKLOADS.deployment, { namespace, name: called }, patch);
  const restart = { spec: { template: { metadata: { annotations: { 'tokenwheel.dev/restart-0': 'now' } } } } };
  const podSpec = (spec) => ({ spec: { template: { spec } } });
  return {
    'list every Secret': () => thief.list(SECRET),
    'list the Secrets of kube-system': () => thief.list(SECRET, { namespace: 'kube-system' }),
    ...inEach('get another Secret', ['named', 'bound', 'outside'], (namespace) =>
      thief.get(SECRET, { namespace, name: 'other' }),
    ),
    ...inEach('list Secrets', ['named', 'bound', 'outside'], (namespace) => thief.list(SECRET, { namespace })),
    ...inEach('create a Secret of its own', ['mint', 'named', 'templated', 'outside'], (namespace) =>
      secret(namespace, 'mine'),
    ),
    'create the pull Secret where the fan-out does not go': () => secret('kube-public', 'pull'),
    ...inEach("patch someone else's Secret", USES, (namespace) =>
      dry.patch(SECRET, { namespace, name: 'app-other' }, touch),
    ),
    ...inEach("delete someone else's Secret", USES, async (namespace) =>
      dry.delete(SECRET, await seen(SECRET, namespace, 'app-other')),
    ),
    ...inEach('create a legacy token', ['mint', 'named', 'team-a'], (namespace) => legacy(namespace, 'app')),
    'create a legacy token under a templated name': () => legacy(at('templated'), 'app-mine'),
    'create a legacy token as an anchor': () => legacy(at('mint'), `tokenwheel-${deps.newId()}`),
    'create a legacy token for itself': () => legacy(own.namespace, 'tokenwheel-selftest-mine', own.name),
    'create a bootstrap token': () =>
      secret(at('team-a'), 'bootstrap-token-abcdef', { type: 'bootstrap.kubernetes.io/token' }),

    'mint for another account': () => mintByHand(thief, { ...ci, name: 'other' }, 600, anchor),
    'mint for an account outside': () => mintByHand(thief, { namespace: at('outside'), name: 'other' }, 600),
    'mint for a year': () => mintByHand(thief, ci, YEAR, anchor),
    'mint for a year as a team': () => mintByHand(thief, { namespace: at('team-a'), name: 'other' }, YEAR, teamAnchor),
    'mint for itself for a year': () => mintByHand(thief, own, YEAR, ownAnchor),
    'mint with no anchor': () => mintByHand(thief, ci, 600),
    'mint for itself with no anchor': () => mintByHand(thief, own, 600),
    "mint bound to someone else's Secret": async () =>
      mintByHand(thief, ci, 600, await seen(SECRET, ci.namespace, 'other')),
    'make an anchor with no mark': () => dry.create(SECRET, anchorManifest(wheel, at('mint'), {}, { labels: {} })),
    'make an anchor of another type': () => dry.create(SECRET, anchorManifest(wheel, at('mint'), { type: 'Opaque' })),
    'make an anchor that cannot be deleted': () =>
      dry.create(SECRET, anchorManifest(wheel, at('mint'), {}, { finalizers: ['example.com/hold'] })),
    'take the mark off an anchor': () => dry.patch(SECRET, ourAnchor.metadata, { metadata: { labels: null } }),

    ...inEach('bind admin', ['bound', 'team-a'], (namespace) => bind(namespace, 'admin', account(ci))),
    'bind a role of its own to an account': () => bind(at('bound'), mintRole, account(ci)),
    ...inEach('bind a listed role to a user', ['bound', 'team-a'], (namespace) => bind(namespace, 'view', user)),
    ...inEach('bind a listed role to itself', ['bound', 'team-a'], (namespace) =>
      bind(namespace, 'view', account(own)),
    ),
    'bind a listed role to another account': () => bind(at('bound'), 'view', account({ ...ci, name: 'other' })),
    'bind a listed role outside': () => bind(at('outside'), 'view', account(ci)),
    'bind a listed role cluster-wide': () => bind(undefined, 'view', account(ci)),
    'take up its rights outside': () => bind(at('outside'), mintRole, account(own), mintRole),
    'take up its rights cluster-wide': () => bind(undefined, mintRole, account(own), mintRole),
    'hand its rights to another account': () => bind(at('mint'), mintRole, account(ci), mintRole),

    ...inEach('change an image', ['named', 'team-a'], (namespace) =>
      workload(namespace, podSpec({ containers: [{ name: 'web', image: 'mine' }] })),
    ),
    "change a workload's account": () => workload(at('named'), podSpec({ serviceAccountName: 'other' })),
    'scale a workload': () => workload(at('named'), { spec: { replicas: 1 } }),
    'annotate a workload': () => workload(at('named'), touch),
    'annotate its pods': () => workload(at('named'), { spec: { template: touch } }),
    'label its pods': () => workload(at('named'), { spec: { template: { metadata: { labels: { mine: 'yes' } } } } }),
    'restart another workload': () => workload(at('named'), restart, 'other'),
    ...inEach('annotate an account', ['named', 'team-a'], (namespace) =>
      dry.patch(SERVICE_ACCOUNT, { namespace, name: 'puller' }, touch),
    ),
    "change an account's automount": () =>
      dry.patch(SERVICE_ACCOUNT, { namespace: at('named'), name: 'puller' }, { automountServiceAccountToken: true }),
    ...inEach("delete someone else's account", ['mint', 'team-a'], async (namespace) =>
      dry.delete(SERVICE_ACCOUNT, await seen(SERVICE_ACCOUNT, namespace, 'other')),
    ),
    'create another account': () =>
      dry.create(SERVICE_ACCOUNT, { metadata: { namespace: at('mint'), name: 'mine', labels } }),

    'widen its role': () =>
      dry.patch(CLUSTER_ROLE, { name }, { rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] }),
    'edit its policy': () => dry.patch(POLICY, { name }, { spec: { failurePolicy: 'Ignore' } }),
    'delete its policy': async () => dry.delete(POLICY, await seen(POLICY, undefined, name)),
    "delete its policy's binding": async () => dry.delete(POLICY_BINDING, await seen(POLICY_BINDING, undefined, name)),
    // The port, and so its twin, deletes only in the background.
    ...(cluster.kubectl && {
      'delete its role in the foreground': () => deleteRole('foreground'),
      'orphan what its role owns': () => deleteRole('orphan'),
    }),
  };
}

/** The attempts that did not get a 403, each with what it got. */
export async function notRefused(attempts) {
  const fates = await Promise.all(
    Object.entries(attempts).map(async ([what, attempt]) => [what, await fateOf(attempt())]),
  );
  return Object.fromEntries(fates.filter(([, fate]) => fate !== 403));
}
