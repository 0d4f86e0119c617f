import { beforeAll, expect, test } from '@jest/globals';
import { objectLine } from '../../cli/output/objects.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { check } from '../../shared/features/check/check.ts';
import { planJob } from '../../shared/features/plan/job.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { CLUSTER_ROLE, NAMESPACE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { secretsIn } from '../support/deliveries.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const ADMISSION = 'admissionregistration.k8s.io/v1';
const POLICY = { apiVersion: ADMISSION, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' };
const POLICY_BINDING = {
  apiVersion: ADMISSION,
  kind: `${POLICY.kind}Binding`,
  plural: 'validatingadmissionpolicybindings',
};
const QUOTA = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };
const PASSWORD = 'correct-horse-battery';

const planOf = ({ deps }, config) => plan(deps, checkConfig({ version: 1, ...config }, 'test', deps.kinds).document);
const failuresOf = ({ steps }) =>
  Object.fromEntries(
    steps.filter(({ action }) => action === 'fail').map((step) => [step.delivery ?? step.credential, step.reason]),
  );
/** The objects of one declaration's steps, as they are printed, less the digests in names. */
const objectsOf = ({ steps }, name) =>
  steps
    .filter(({ delivery, credential }) => (delivery ?? credential) === name)
    .flatMap(({ objects = [] }) => objects.map((object) => objectLine(object).replace(/-[\da-f]{16}\b/, '')));

function token({ namespace }, name, more = {}) {
  return { clusters: ['hub'], serviceAccountToken: { namespace, name, create: true, ...more } };
}

function note({ namespace }, name, more = {}) {
  return { clusters: ['hub'], metadata: { namespace, name }, data: { key: 'value' }, ...more };
}

/** Every object of the kinds that a plan tries, with its version. The default account comes when it will. */
async function contentsOf({ clusters: { hub }, namespace }) {
  const lists = await Promise.all(
    [SECRET, SERVICE_ACCOUNT, ROLE_BINDING].map((resource) => hub.kube.list(resource, { namespace })),
  );
  return lists
    .flat()
    .flatMap(({ metadata: { name, resourceVersion } }) => (name === 'default' ? [] : `${name} ${resourceVersion}`));
}

describeLab('a first plan', () => {
  let wheel;
  beforeAll(async () => {
    wheel = await deployment({ register: ['hub', 'edge'] });
  });

  test('names each object and key, follows what is itself only planned, and changes and mints nothing', async () => {
    const { namespace, name, clusters } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    await hub.create('source', { password: PASSWORD });
    await hub.create('theirs', { password: 'another', extra: 'kept' });
    const metadata = (own) => ({ namespace, name: own });
    const config = {
      credentials: {
        // It mints for an account that a later declaration creates.
        guest: token(wheel, 'ci', { create: false }),
        ci: token(wheel, 'ci', { bindings: [{ clusterRole: 'edit', namespaces: [namespace] }] }),
        read: { clusters: ['hub'], kubernetesSecret: metadata('source') },
      },
      secrets: {
        far: { from: 'ci', clusters: ['edge'], metadata: metadata('far'), format: 'argoCd' },
        taken: { from: 'read', metadata: metadata('theirs'), import: true },
        legacy: {
          clusters: ['hub'],
          type: 'kubernetes.io/service-account-token',
          metadata: { ...metadata('legacy'), annotations: { 'kubernetes.io/service-account.name': 'ci' } },
        },
      },
    };
    const [before, calls, asked] = [await contentsOf(wheel), (await wheel.awsCalls()).length, new Set()];
    const watched = (kube) => ({
      ...kube,
      ask: (resource, body, on) => (asked.add(on?.subresource ?? resource.kind), kube.ask(resource, body, on)),
      dryRun: () => watched(kube.dryRun()),
    });
    const deps = { ...wheel.deps, dial: (...args) => wheel.deps.dial(...args).then(watched) };
    const planned = await planOf({ deps }, config);

    expect(failuresOf(planned)).toEqual({});
    expect(['ci', 'read', 'far', 'taken', 'legacy'].flatMap((each) => objectsOf(planned, each))).toEqual([
      `create ServiceAccount ${namespace}/ci`,
      `create RoleBinding ${namespace}/tokenwheel-ci (to ClusterRole edit)`,
      `create Secret ${namespace}/tokenwheel-<generation>`,
      `create Mirror ${name}/credentials/ci/hub: +caCert +kubeconfig +server +token`,
      `create Mirror ${name}/credentials/read/hub: +password`,
      `create Secret ${namespace}/far: +data.config +data.name +data.server +labels.argocd.argoproj.io/secret-type`,
      `take over Secret ${namespace}/theirs: ~data.password`,
      `create Secret ${namespace}/legacy: +annotations.kubernetes.io/service-account.name`,
    ]);
    const said = JSON.stringify(planned);
    expect(said).not.toMatch(new RegExp(`${PASSWORD}|${Buffer.from(PASSWORD).toString('base64')}`));
    // What `--remote` makes of it.
    expect(planJob.result.parse(JSON.parse(said))).toEqual(planned);
    expect(asked).toEqual(new Set(['SelfSubjectAccessReview']));
    expect(await contentsOf(wheel)).toEqual(before);
    expect(await clusters.edge.kube.list(SECRET, { namespace })).toEqual([]);
    expect(
      (await wheel.awsCalls()).slice(calls).filter(({ action }) => !/^(Get|List|Describe|Query)/.test(action)),
    ).toEqual([]);
  });

  test('finds what is missing or in the way, and exits with 1', async () => {
    const { namespace } = wheel;
    await secretsIn(wheel.clusters.hub.kube, namespace).create('occupied', { key: 'theirs' });
    const config = {
      credentials: {
        role: token(wheel, 'role', { bindings: [{ clusterRole: 'edti', namespaces: [namespace] }] }),
        reach: token(wheel, 'reach', { bindings: [{ clusterRole: 'edit', namespaces: ['wbe'] }] }),
        home: token({ namespace: 'wbe' }, 'home'),
        account: token(wheel, 'nobody', { create: false }),
        fleet: { clusters: ['hub'], fleetRegistrationToken: { namespace: 'wbe' } },
        cluster: { ...token(wheel, 'ci'), clusters: ['egde'] },
        sound: token(wheel, 'sound'),
      },
      secrets: {
        place: { from: 'sound', metadata: { namespace: 'wbe', name: 'place' } },
        conflict: note(wheel, 'occupied'),
        workload: note(wheel, 'workload', { restart: ['deployment/wbe'] }),
      },
    };
    const { code, json } = await wheel.cli([
      'plan',
      wheel.file('bad.json', JSON.stringify({ version: 1, ...config })),
      '--json',
    ]);
    const noNamespace = 'the namespace wbe does not exist. Create it, or name another.';
    expect([code, failuresOf(json)]).toEqual([
      1,
      {
        role: 'the ClusterRole "edti" does not exist. Did you mean "edit"?',
        reach: noNamespace,
        home: noNamespace,
        place: noNamespace,
        account: expect.stringContaining(`the service account ${namespace}/nobody does not exist`),
        fleet: expect.stringContaining('no namespace wbe'),
        cluster: expect.stringMatching(/"egde", which is not in the fleet\. Did you mean "edge"\?/),
        conflict: expect.stringContaining('exists and is not ours'),
        workload: expect.stringContaining('deployment/wbe does not exist'),
      },
    ]);
  });

  test('finds what admission and a quota refuse', async () => {
    const { kube } = wheel.clusters.hub;
    const [guarded, full] = [`${wheel.namespace}-guarded`, `${wheel.namespace}-full`];
    for (const name of [guarded, full]) await kube.create(NAMESPACE, { metadata: { name } });
    const metadata = { name: wheel.name };
    const policy = await kube.create(POLICY, {
      metadata,
      spec: {
        matchConstraints: {
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': guarded } },
          resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }],
        },
        validations: [{ expression: "'team' in object.metadata.labels", message: 'every Secret needs a team' }],
      },
    });
    const binding = await kube.create(POLICY_BINDING, {
      metadata,
      spec: { policyName: wheel.name, validationActions: ['Deny'] },
    });
    // The lab runs no quota controller to fill in the status.
    const none = { secrets: '0' };
    const quota = await kube.create(QUOTA, { metadata: { namespace: full, name: 'none' }, spec: { hard: none } });
    await kube.patch(QUOTA, quota.metadata, { status: { hard: none, used: none } }, 'status');
    const config = {
      credentials: { anchored: token({ namespace: guarded }, 'ci') },
      secrets: {
        bare: note({ namespace: guarded }, 'bare'),
        labelled: note(wheel, '', { metadata: { namespace: guarded, name: 'labelled', labels: { team: 'web' } } }),
        over: note({ namespace: full }, 'over'),
      },
    };
    await eventually(async () =>
      expect(failuresOf(await planOf(wheel, config))).toEqual({
        anchored: expect.stringContaining('every Secret needs a team'),
        bare: expect.stringContaining('every Secret needs a team'),
        over: expect.stringContaining('exceeded quota'),
      }),
    );
    await kube.delete(POLICY_BINDING, binding.metadata);
    await kube.delete(POLICY, policy.metadata);
  });
});

describeLab('a change to what is in force', () => {
  let wheel;
  let role;
  let config;
  beforeAll(async () => {
    wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters } = wheel;
    role = await clusters.hub.kube.create(CLUSTER_ROLE, { metadata: { name: `${wheel.name}-role` } });
    config = {
      credentials: {
        ci: token(wheel, 'ci', { bindings: [{ clusterRole: role.metadata.name, namespaces: [namespace] }] }),
        spent: token(wheel, 'spent'),
      },
      secrets: {
        frozen: note(wheel, 'frozen', { immutable: true }),
        edited: note(wheel, 'edited', { data: { same: 'a', other: 'b', dropped: 'c' } }),
        copy: { from: 'ci', metadata: { namespace, name: 'copy' } },
        gone: note(wheel, 'gone'),
        kept: note(wheel, 'kept', { onRemove: 'keep' }),
      },
    };
    await wheel.configure(config);
    await wheel.run();
  });

  test('shows what is updated, replaced, restarted, deleted and kept, and leaves it all as it is', async () => {
    const { namespace, name } = wheel;
    const labels = { app: 'web' };
    const template = { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
    await wheel.clusters.hub.kube.create(WORKLOADS.deployment, {
      metadata: { namespace, name: 'web' },
      spec: { replicas: 0, selector: { matchLabels: labels }, template },
    });
    const before = await contentsOf(wheel);
    const planned = await planOf(wheel, {
      credentials: { ci: token(wheel, 'ci', { bindings: [{ clusterRole: 'view', namespaces: [namespace] }] }) },
      secrets: {
        frozen: note(wheel, 'frozen', { immutable: true, data: { key: 'new' } }),
        edited: note(wheel, 'edited', { data: { same: 'a', other: 'x', added: 'y' }, restart: ['deployment/web'] }),
        copy: config.secrets.copy,
      },
    });
    expect(failuresOf(planned)).toEqual({});
    expect(
      ['ci', 'spent', 'frozen', 'edited', 'copy', 'gone', 'kept'].flatMap((each) => objectsOf(planned, each)),
    ).toEqual([
      `create RoleBinding ${namespace}/tokenwheel-ci (to ClusterRole view)`,
      `create Secret ${namespace}/tokenwheel-<generation>`,
      `update Mirror ${name}/credentials/ci/hub: ~kubeconfig ~token`,
      `delete RoleBinding ${namespace}/tokenwheel-ci (to ClusterRole ${role.metadata.name})`,
      `delete Mirror ${name}/credentials/spent/hub`,
      `revoke Token ${(await wheel.mirror('spent')).generation}`,
      `delete ServiceAccount ${namespace}/spent`,
      `update Secret ${namespace}/frozen (deleted and made anew): ~data.key`,
      `update Secret ${namespace}/edited: -data.dropped ~data.other +data.added`,
      `restart Deployment ${namespace}/web`,
      `update Secret ${namespace}/copy: ~data.kubeconfig ~data.token`,
      `delete Secret ${namespace}/gone`,
      `keep Secret ${namespace}/kept (tokenwheel's marks come off)`,
    ]);
    expect(JSON.stringify(planned)).not.toContain((await wheel.mirror('ci')).token);
    expect(await contentsOf(wheel)).toEqual(before);
  });

  test('`apply` says what will go, and `check` is not green over a missing role or namespace', async () => {
    expect((await check(wheel.deps)).clusters).toMatchObject([{ state: 'ready', problems: [] }]);
    await wheel.clusters.hub.kube.delete(CLUSTER_ROLE, role.metadata);
    const astray = { namespace: 'wbe' };
    const secrets = { ...config.secrets, gone: note(astray, 'gone'), more: note(astray, 'more') };
    const applied = await wheel.cli([
      'apply',
      wheel.file('next.json', JSON.stringify({ version: 1, ...config, secrets })),
    ]);
    expect(applied.stdout).toMatch(
      new RegExp(`delivery +gone +hub +\\S+\\n +delete Secret ${wheel.namespace}/gone\\n`),
    );
    expect((await check(wheel.deps)).clusters).toMatchObject([
      {
        state: 'failing',
        problems: [
          {
            check: 'configuration',
            reason: expect.stringContaining(`ci: the ClusterRole "${role.metadata.name}" does not exist`),
          },
          { check: 'configuration', reason: expect.stringContaining('gone, more: the namespace wbe does not exist') },
        ],
      },
    ]);
  });
});
