import { describe, expect, test } from '@jest/globals';
import { MemoryRancherFleet } from '../../lab/integrations/rancher-fleet/memory.ts';
import { access, accessJob } from '../../shared/features/access/access.ts';
import { readersByRbac } from '../../shared/features/access/rbac.ts';
import { readersByPolicy } from '../../shared/features/access/resource-policy.ts';
import { callJob, workOnJob } from '../../shared/features/remote/jobs.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { Refused } from '../../shared/model/errors.ts';
import { CLUSTER_ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { readingSecret } from '../../shared/ports/exposure.ts';
import { jobs } from '../../shared/wire/jobs.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { legacyTokenSecret } from '../support/argo-cd.ts';
import { deployer, inMemory } from '../support/memory.ts';

const ROLE_ARN = 'arn:aws:iam::111122223333:role/ci';
const ROOT = 'arn:aws:iam::111122223333:root';

describe("a secret's resource policy", () => {
  const secret = { name: 'web/db', arn: 'arn:aws:secretsmanager:us-east-1:123456789012:secret:web/db-AbCdEf' };
  const allow = (more = {}) => ({
    Effect: 'Allow',
    Principal: { AWS: ROLE_ARN },
    Action: 'secretsmanager:GetSecretValue',
    Resource: '*',
    ...more,
  });
  const deny = (more) => allow({ Effect: 'Deny', Sid: 'No', ...more });
  const Condition = { StringEquals: { 'aws:SourceVpce': 'vpce-1' } };
  const first = 'resource policy, statement 1';

  test.each([
    ['one statement, not in a list', allow(), { [ROLE_ARN]: first }],
    ['wildcards in any case', [allow({ Action: ['s3:*', 'SecretsManager:get*Valu?'] })], { [ROLE_ARN]: first }],
    ['another action', [allow({ Action: 'secretsmanager:DescribeSecret' })], {}],
    [
      'NotAction that leaves reading in',
      [allow({ Action: undefined, NotAction: 'secretsmanager:Put*' })],
      { [ROLE_ARN]: first },
    ],
    ['NotAction that leaves it out', [allow({ Action: undefined, NotAction: 'secretsmanager:Get*' })], {}],
    [
      'this secret by pattern',
      [allow({ Resource: 'arn:aws:secretsmanager:*:*:secret:web/db-??????' })],
      { [ROLE_ARN]: first },
    ],
    ['another secret', [allow({ Resource: 'arn:aws:secretsmanager:*:*:secret:web/d-??????' })], {}],
    ['a service', [allow({ Principal: { Service: ['ecs.amazonaws.com'] } })], { 'ecs.amazonaws.com': first }],
    [
      'an account',
      [allow({ Principal: { AWS: ROOT } })],
      { [ROOT]: `${first}, for the identities in that account whose own policies allow it` },
    ],
    [
      'anyone, on a condition',
      [allow({ Principal: '*', Condition })],
      { '*': `${first}, if its condition on aws:SourceVpce holds` },
    ],
    [
      'all but one',
      [allow({ Principal: undefined, NotPrincipal: { AWS: ROLE_ARN } })],
      { '*': `${first}, except ${ROLE_ARN}` },
    ],
    ['a Deny of that role', [allow(), deny()], {}],
    ['a Deny of its account', [allow(), deny({ Principal: { AWS: '111122223333' } })], {}],
    ['a Deny of someone else', [allow(), deny({ Principal: { AWS: `${ROLE_ARN}2` } })], { [ROLE_ARN]: first }],
    ['a Deny of another action', [allow(), deny({ Action: 'secretsmanager:Delete*' })], { [ROLE_ARN]: first }],
    [
      'a Deny on a condition',
      [allow(), deny({ Principal: '*', Condition })],
      { [ROLE_ARN]: `${first}, unless denied by statement No` },
    ],
    [
      'a Deny of one among anyone',
      [allow({ Principal: '*' }), deny()],
      { '*': `${first}, unless denied by statement No` },
    ],
  ])('%s', (_title, Statement, expected) => {
    const readers = readersByPolicy(secret, JSON.stringify({ Statement }));
    expect(Object.fromEntries(readers.map(({ subject, through }) => [subject, through]))).toEqual(expected);
  });
});

test('a ClusterRoleBinding is one row however many namespaces it reaches, and a RoleBinding names its own', () => {
  const exposures = Array.from({ length: 3000 }, (_, index) => readingSecret({ namespace: `n${index}`, name: 'pull' }));
  const rules = [{ apiGroups: [''], resources: ['secrets'], resourceNames: [], verbs: ['get'] }];
  const bound = (name, namespace) => ({
    metadata: { name, namespace },
    roleRef: { kind: 'ClusterRole', name: 'r' },
    subjects: [{ kind: 'User', name }],
  });
  const rbac = {
    roles: [{ metadata: { name: 'r' }, rules }],
    bindings: [bound('all'), bound('one', 'n7'), bound('none', 'x')],
  };
  expect(readersByRbac('a', rbac, exposures)).toMatchObject([
    { subject: 'all', namespace: undefined, on: 'secrets n0/pull, n1/pull, n2/pull and 2997 more' },
    { subject: 'one', namespace: 'n7', on: 'secrets n7/pull' },
  ]);
});

test('every source and delivery that lives in a cluster and can be configured says where it lays a value open', () => {
  const exposed = kinds.exposers.map((exposer) => exposer.source ?? exposer.section);
  const sources = kinds.sources.filter(({ clusterless, foundOnly }) => !clusterless && !foundOnly);
  expect(exposed).toEqual(
    expect.arrayContaining([...sources.map(({ kind }) => kind), ...kinds.deliveries.map(({ section }) => section)]),
  );
});

describe('in a fleet', () => {
  const copies = { copy: { from: 'deployer', clusters: ['hub'], metadata: { name: 'copy-{{sourceCluster}}' } } };
  const config = {
    credentials: { deployer: deployer({ clusters: ['a', 'b'], mirror: { readers: [ROLE_ARN] } }) },
    secrets: copies,
  };

  /** In each cluster, the user `CLUSTER-admin` may do anything in the namespace `default`. */
  async function fleetOf(configuration, { run = true } = {}) {
    const fleet = await inMemory(configuration, { names: ['a', 'b', 'hub'] });
    for (const [name, { objects }] of Object.entries(fleet.clusters)) {
      objects.create(CLUSTER_ROLE, {
        metadata: { name: 'all' },
        rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }],
      });
      objects.create(ROLE_BINDING, {
        metadata: { namespace: 'default', name: 'all' },
        roleRef: { kind: 'ClusterRole', name: 'all' },
        subjects: [{ kind: 'User', name: `${name}-admin` }],
      });
    }
    if (run) await fleet.run();
    const rows = async (query) =>
      (await access(fleet.deps, query)).readers.map(({ subject, can, on }) => `${subject} ${can} ${on}`);
    return { ...fleet, rows };
  }

  test('--cluster picks a slot, and follows it to wherever it is delivered', async () => {
    expect(await (await fleetOf(config)).rows({ credential: 'deployer', cluster: 'a' })).toEqual([
      `${ROLE_ARN} read secret tokenwheel/credentials/deployer/a`,
      'a-admin mint serviceaccounts/token default/deployer',
      'a-admin mint secrets default/*',
      'hub-admin read secrets default/copy-a',
    ]);
  });

  test("a cluster's RBAC is listed once, however many deliveries land there", async () => {
    const { deps, clusters } = await fleetOf(config);
    const [listed, open] = [[], clusters.hub.kube.bind(clusters.hub)];
    clusters.hub.kube = (token) => ({
      ...open(token),
      list: (resource) => (listed.push(resource.plural), open(token).list(resource)),
    });
    const { readers } = await access(deps, { credential: 'deployer' });
    expect(readers).toContainEqual(
      expect.objectContaining({ subject: 'hub-admin', on: expect.stringMatching(/copy-.*copy-/) }),
    );
    expect(listed.sort()).toEqual(['clusterrolebindings', 'clusterroles', 'rolebindings', 'roles']);
  });

  test('what is no longer declared counts until it has been removed', async () => {
    const fleet = await fleetOf(config);
    const before = await fleet.rows({ credential: 'deployer' });
    await fleet.configure({});
    await fleet.run();
    expect(before).toHaveLength(7);
    expect(await fleet.rows({ credential: 'deployer' })).toEqual(before);
  });

  test('a Secret that is read counts as a place', async () => {
    const ref = { namespace: 'default', name: 'origin' };
    const fleet = await fleetOf({ credentials: { db: { clusters: ['a'], kubernetesSecret: ref } } }, { run: false });
    fleet.clusters.a.objects.create(SECRET, { metadata: ref, data: { password: 'eA==' } });
    await fleet.run();
    expect(await fleet.rows({ credential: 'db' })).toEqual(['a-admin read secrets default/origin']);
  });

  test('a secret that is read counts too, and --cluster then picks the deliveries', async () => {
    const secrets = { db: { from: 'db', clusters: '*', metadata: { name: 'db' } } };
    const fleet = await fleetOf(
      { credentials: { db: { secretsManager: { name: 'web/db' } } }, secrets },
      { run: false },
    );
    await fleet.deps.secrets.create({ name: 'web/db', text: 'x', versionId: 'v'.repeat(32), tags: {} });
    const Statement = [{ Effect: 'Allow', Principal: { AWS: ROLE_ARN }, Action: '*', Resource: '*' }];
    await fleet.deps.secrets.setPolicy('web/db', JSON.stringify({ Statement }));
    await fleet.run();
    expect(await fleet.rows({ credential: 'db', cluster: 'b' })).toEqual([
      `${ROLE_ARN} read secret web/db`,
      'b-admin read secrets default/db',
    ]);
  });

  test('a cluster or a policy that cannot be read is named, and the rest is still listed', async () => {
    const { deps, clusters } = await fleetOf(config);
    deps.clusters.delete(clusters.hub.server);
    deps.secrets.secrets.get('tokenwheel/credentials/deployer/b').policy = '{"Statement": 1}';
    const { complete, notSeen, readers } = await access(deps, { credential: 'deployer' });
    expect([complete, ...notSeen.slice(0, 2)]).toEqual([
      false,
      expect.stringContaining('The policy of the secret tokenwheel/credentials/deployer/b could not be read'),
      expect.stringContaining('hub: its roles and bindings could not be read'),
    ]);
    expect(readers.map(({ subject }) => subject)).toEqual([ROLE_ARN, 'a-admin', 'a-admin', 'b-admin', 'b-admin']);
  });

  test("a Fleet registration token is a service account's, and can be minted as one", async () => {
    const join = { clusters: ['a'], fleetRegistrationToken: { namespace: 'default' } };
    const fleet = await fleetOf({ credentials: { join } }, { run: false });
    new MemoryRancherFleet(fleet.clusters.a, fleet.deps.clock).turn();
    await fleet.run();
    const { objects } = fleet.clusters.a;
    const account = objects.list(SERVICE_ACCOUNT).find(({ metadata }) => metadata.ownerReferences).metadata.name;
    objects.create(SECRET, legacyTokenSecret('default', account, 'bearer'));
    expect(await fleet.rows({ credential: 'join' })).toEqual(
      expect.arrayContaining(
        ['secrets default/*', 'secrets default/bearer', 'serviceaccounts/token default/*'].map(
          (on) => `a-admin mint ${on}`,
        ),
      ),
    );
  });

  test('if legacy tokens cannot be looked for, the list is not called complete', async () => {
    const { deps, clusters } = await fleetOf(config);
    const open = clusters.a.kube.bind(clusters.a);
    clusters.a.kube = (token) => ({
      ...open(token),
      list: (resource) => (resource === SECRET ? Promise.reject(new Refused(403, 'no')) : open(token).list(resource)),
    });
    const { complete, notSeen, readers } = await access(deps, { credential: 'deployer' });
    expect([complete, notSeen[0]]).toEqual([false, expect.stringMatching(/^a: the Secrets in default .*legacy token/)]);
    expect(readers).toContainEqual(expect.objectContaining({ subject: 'a-admin' }));
  });

  test('before any pass, an empty list is not called complete', async () => {
    const { deps } = await fleetOf(config, { run: false });
    const { complete, notSeen } = await access(deps, { credential: 'deployer' });
    expect([complete, notSeen[0]]).toEqual([false, expect.stringMatching(/^a, b: no pass.*tokenwheel run/)]);
  });

  test.each([
    [{ credential: 'deploer' }, 'Did you mean "deployer"?'],
    [{ credential: 'deployer', cluster: 'hubb' }, 'Did you mean "hub"?'],
    [{ credential: 'deployer', cluster: 'hub' }, 'has no slot in hub'],
    [{ credential: '@access' }, "tokenwheel's own access"],
  ])('%j is bad input', async (query, words) => {
    await expect(access((await fleetOf(config)).deps, query)).rejects.toMatchObject({
      name: 'InputError',
      message: expect.stringContaining(words),
    });
  });

  test('a worker gives the same answer', async () => {
    const { deps } = await fleetOf(config);
    const queue = { send: ([key]) => workOnJob(deps, jobs, key, deps.clock.now() + MINUTE) };
    const query = { credential: 'deployer' };
    expect(await callJob({ deps: { ...deps, queue }, actor: 'me' }, accessJob, query)).toEqual(
      await access(deps, query),
    );
  });
});
