import { expect, test } from '@jest/globals';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readProps } from '../../infra/read-props.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { CLUSTER_ROLE, NAMESPACE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const EXAMPLE = fileURLToPath(new URL('../../examples/teams', import.meta.url));
const ROLE = { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' };
const RULES = [{ apiGroups: [''], resources: ['services'], verbs: ['list'] }];
const SERVICE = { apiVersion: 'v1', kind: 'Service', plural: 'services' };

test("the construct reads a configuration's files, and places its own refusals in them", () => {
  const configFile = join(EXAMPLE, 'tokenwheel.yaml');
  const { document, config } = readProps({ configFile, secretPrefixes: ['platform/'] });
  expect([Object.keys(document.credentials), config.teams]).toEqual([['registry', 'web-deployer'], ['web']]);
  expect(() => readProps({ configFile })).toThrow(/platform.registry\.yaml:4: .*secretPrefixes/);
  const typed = { version: 1, include: [join(EXAMPLE, 'platform/*.yaml')] };
  expect(readProps({ config: typed, secretPrefixes: ['platform/'] }).document.credentials).toHaveProperty('registry');
});

describeLab('teams on real servers', () => {
  test('the example: a refusal, a plan, and a token and pull Secrets within the limits', async () => {
    const wheel = await deployment();
    const { namespace, deps, clusters } = wheel;
    const { kube } = clusters.edge;
    await Promise.all([wheel.register('hub', clusters.hub), wheel.register('edge', clusters.edge, { env: 'prod' })]);
    await kube.create(NAMESPACE, { metadata: { name: `${namespace}-2` } });
    await kube.create(ROLE, { metadata: { namespace, name: 'deployer' }, rules: RULES });
    const text = JSON.stringify({ registry: 'registry.example.com', username: 'robot', password: wheel.name });
    await deps.secrets.create({ name: `${wheel.name}/registry`, text, versionId: '0'.repeat(32), tags: {} });

    // The servers are shared, so the example's names become this deployment's.
    cpSync(EXAMPLE, wheel.folder, { recursive: true });
    const edit = (file, from, to) => {
      const path = join(wheel.folder, file);
      writeFileSync(path, readFileSync(path, 'utf8').replaceAll(from, to));
    };
    for (const file of ['tokenwheel.yaml', 'teams/web/shop.yaml']) edit(file, 'shop', namespace);
    edit('platform/registry.yaml', 'platform/', `${wheel.name}/`);
    const planning = ['plan', 'tokenwheel.yaml', '--team', 'web', '--markdown'];

    edit('teams/web/shop.yaml', 'role: deployer', 'clusterRole: admin');
    const refused = await wheel.cli(planning);
    expect(refused).toMatchObject({ code: 2, stdout: expect.stringMatching(/shop\.yaml:9: .*teams\.web\.roles/) });
    edit('teams/web/shop.yaml', 'clusterRole: admin', 'role: deployer');

    const [valid, planned] = await Promise.all([
      wheel.cli(['validate', 'tokenwheel.yaml', '--team', 'web', '--json']),
      wheel.cli(planning),
    ]);
    expect([valid.stderr, Object.keys(valid.json.credentials)]).toEqual(['', ['web-deployer']]);
    expect(planned).toMatchObject({ code: 0, stdout: expect.stringMatching(/\| repair \| edge .*to Role deployer/) });
    expect(planned.stdout).not.toMatch(/\| publish .*registry/);

    expect(await wheel.cli(['apply', 'tokenwheel.yaml'])).toMatchObject({ code: 0 });
    expect(needsAttention(await wheel.run())).toBe(false);
    const { token } = await wheel.mirror('web-deployer', 'edge');
    await eventually(() => kube.as(token).list(SERVICE, { namespace }));
    await expect(kube.as(token).list(SERVICE, { namespace: `${namespace}-2` })).rejects.toMatchObject({ status: 403 });
    const labelSelector = `tokenwheel.dev/owner=${deps.deployment.owner}`;
    const pulls = await kube.list(SECRET, { labelSelector, fieldSelector: 'metadata.name=pull' });
    expect(pulls.map(({ metadata }) => metadata.namespace).sort()).toEqual([namespace, `${namespace}-2`]);
    expect(await clusters.hub.kube.get(SERVICE_ACCOUNT, { namespace, name: 'deployer' })).toBeUndefined();
  });

  test('a Role is bound under the fixed ClusterRole; without that right, the error says how to grant that', async () => {
    const wheel = await deployment();
    const { namespace, deps } = wheel;
    const { kube, login } = wheel.clusters.hub;
    await addCluster(wheel.context, 'hub', login, {});
    await kube.create(ROLE, { metadata: { namespace, name: 'deployer' }, rules: RULES });
    const fixed = await kube.get(CLUSTER_ROLE, { name: accessRoleName(deps.deployment) });
    const released = fixed.rules
      .map((rule) => ({ ...rule, resources: rule.resources.filter((resource) => resource !== 'roles') }))
      .filter(({ resources }) => resources.length > 0);
    await kube.patch(CLUSTER_ROLE, fixed.metadata, { rules: released });
    const bindings = [{ role: 'deployer', namespaces: [namespace] }];
    await wheel.configure({
      credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true, bindings } } },
    });
    const reason = expect.stringMatching(/cannot get resource "roles".*tokenwheel rbac/);
    await eventually(async () => expect((await plan(deps)).steps).toMatchObject([{ action: 'fail', reason }]));

    await kube.patch(CLUSTER_ROLE, fixed.metadata, { rules: fixed.rules });
    await eventually(async () => expect(needsAttention(await wheel.run({ resync: true }))).toBe(false));
    expect(await kube.list(ROLE_BINDING, { namespace })).toMatchObject([
      { roleRef: { kind: 'Role', name: 'deployer' } },
    ]);
  });
});
