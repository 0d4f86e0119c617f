import { afterAll, beforeAll, expect, test } from '@jest/globals';
import pMap from 'p-map';
import { access } from '../../shared/features/access/access.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { CLUSTER_ROLE, CLUSTER_ROLE_BINDING, NAMESPACE, ROLE_BINDING } from '../../shared/model/kube.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';
import { rbacSet } from '../support/rbac-set.ts';

/** Its set has a subject for each rule of matching, such as a star before a subresource, or a watch by name. */
const SEED = 21;
const REVIEW = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', plural: 'subjectaccessreviews' };
const READER = 'arn:aws:iam::111122223333:role/ci';

describeLab('access', () => {
  let wheel, kube, made, questions;

  beforeAll(async () => {
    wheel = await deployment();
    const { namespace } = wheel;
    const [other, third] = [`${namespace}-b`, `${namespace}-c`];
    kube = wheel.clusters.edge.kube;
    for (const name of [other, third]) await kube.create(NAMESPACE, { metadata: { name } });
    const set = rbacSet(SEED, {
      prefix: wheel.name,
      namespaces: [namespace, other, third],
      objectNames: ['app', 'twin', 'ci'],
    });
    made = await pMap(set, async ([resource, manifest]) => [resource, await kube.create(resource, manifest)], {
      concurrency: 8,
    });

    const secrets = [
      [namespace, 'app'],
      [namespace, 'twin'],
      [other, 'app'],
    ];
    await addCluster(wheel.context, 'edge', wheel.clusters.edge.login, {});
    await wheel.configure({
      credentials: {
        ci: {
          clusters: '*',
          serviceAccountToken: { namespace: other, name: 'ci', create: true },
          mirror: { readers: [READER] },
        },
      },
      secrets: Object.fromEntries(
        secrets.map(([at, name], index) => [`s${index}`, { from: 'ci', metadata: { namespace: at, name } }]),
      ),
    });
    await wheel.run();
    questions = [
      ...secrets.flatMap(([at, name]) =>
        ['get', 'list', 'watch'].map((verb) => ({ verb, resource: 'secrets', namespace: at, name })),
      ),
      { verb: 'create', resource: 'serviceaccounts', subresource: 'token', namespace: other, name: 'ci' },
    ];
  });

  afterAll(() =>
    pMap(
      made.filter(([, { metadata }]) => !metadata.namespace),
      ([resource, { metadata }]) => kube.delete(resource, metadata),
      { concurrency: 8 },
    ),
  );

  /** Those of the generated bindings and of the cluster's own. Other tests' come and go. */
  async function subjects() {
    const builtIn = await kube.list(CLUSTER_ROLE_BINDING, {
      labelSelector: 'kubernetes.io/bootstrapping=rbac-defaults',
    });
    const generated = made.filter(([resource]) => [ROLE_BINDING, CLUSTER_ROLE_BINDING].includes(resource));
    const all = [...builtIn, ...generated.map(([, binding]) => binding)].flatMap(({ metadata, subjects: bound = [] }) =>
      bound.map(({ kind, name, namespace = metadata.namespace }) =>
        kind === 'ServiceAccount' ? `${kind} system:serviceaccount:${namespace}:${name}` : `${kind} ${name}`,
      ),
    );
    return new Set(all);
  }

  async function allowedByServer(asked) {
    const reviews = [...asked].flatMap((who) => questions.map((question) => [who, question]));
    const review = async ([who, resourceAttributes]) => {
      const [kind, subject] = who.split(' ');
      const identity = kind === 'Group' ? { groups: [subject] } : { user: subject };
      const { status } = await kube.ask(REVIEW, { spec: { ...identity, resourceAttributes } });
      const { verb, namespace, name } = resourceAttributes;
      return status.allowed ? [`${who} ${verb} ${namespace}/${name}`] : [];
    };
    return (await pMap(reviews, review, { concurrency: 16 })).flat().sort();
  }

  /** No row has more than three objects here, so `on` names them all. */
  function allowedBy(readers) {
    const claims = readers.flatMap(({ kind, subject, verbs, on }) =>
      on
        .split(/,? /)
        .slice(1)
        .flatMap((object) => verbs.map((verb) => `${kind} ${subject} ${verb} ${object}`)),
    );
    return [...new Set(claims)].sort();
  }

  test('agrees with SubjectAccessReview on every subject, verb and object of a generated RBAC set', async () => {
    const asked = await subjects();
    // The controller that aggregates roles, and the authorizer's cache, each take a moment.
    const { readers, allowed } = await eventually(async () => {
      const result = await access(wheel.deps, { credential: 'ci' });
      const ours = result.readers.filter(
        ({ kind, subject, on }) => asked.has(`${kind} ${subject}`) && !on.endsWith('/*'),
      );
      expect(result.complete).toBe(true);
      expect(ours.some(({ through }) => through.includes('-whole-'))).toBe(true);
      const byServer = await allowedByServer(asked);
      expect(allowedBy(ours)).toEqual(byServer);
      return { readers: ours.filter(({ through }) => through.includes(wheel.name)), allowed: byServer };
    });

    // The set must put each of these to the test.
    expect(allowed.length).toBeGreaterThan(100);
    expect(allowed.length).toBeLessThan((asked.size * questions.length) / 2);
    expect(new Set(readers.map(({ kind }) => kind))).toEqual(new Set(['User', 'Group', 'ServiceAccount']));
    expect(readers.map(({ verbs }) => verbs.join())).toEqual(
      expect.arrayContaining(['get', 'list', 'watch', 'create']),
    );
    expect(new Set(readers.map(({ through }) => through.replace(/ \S+ to (\w+).*/, ' to $1')))).toEqual(
      new Set(['RoleBinding to Role', 'RoleBinding to ClusterRole', 'ClusterRoleBinding to ClusterRole']),
    );
  });

  test("the command lists the mirror's readers and tokenwheel itself, and says what it cannot see", async () => {
    const { code, stdout } = await wheel.cli(['access', 'ci']);
    expect(code).toBe(0);
    expect(stdout).toMatch(
      new RegExp(`^${READER} +AWS +read +secret ${wheel.name}/credentials/ci/edge +resource policy`, 'm'),
    );
    expect(stdout).toMatch(
      new RegExp(`^system:serviceaccount:${accessRoleName(wheel.deps.deployment)}:\\S+ +ServiceAccount +mint`, 'm'),
    );
    expect(stdout).toContain('Not seen:\n- IAM identity policies');
    expect(stdout).not.toContain((await wheel.mirror('ci', 'edge')).token);
  });

  test('under a role that cannot list roles, it says that the list is incomplete, and exits with 1', async () => {
    const name = accessRoleName(wheel.deps.deployment);
    const { rules } = await kube.get(CLUSTER_ROLE, { name });
    await kube.patch(CLUSTER_ROLE, { name }, { rules: rules.filter(({ resources }) => resources[0] !== 'roles') });
    await eventually(async () => !(await access(wheel.deps, { credential: 'ci' })).complete);
    const { code, json } = await wheel.cli(['access', 'ci', '--json']);
    expect([code, json.complete]).toEqual([1, false]);
    expect(json.notSeen[0]).toMatch(
      /^edge: tokenwheel may not list roles,.*Add --kubeconfig, with an administrator's context for edge/,
    );
    expect(json.readers).toContainEqual(
      expect.objectContaining({ via: 'kubernetes', kind: 'Group', subject: 'system:masters' }),
    );
  });
});
