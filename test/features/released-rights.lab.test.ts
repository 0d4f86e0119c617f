import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { failuresIn } from '../../cli/output/plan.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { inventoryUnder } from '../../shared/core/members/inventory-under.ts';
import { loadState } from '../../shared/core/store/state.ts';
import { neededPermissions } from '../../shared/core/wanted/rights.ts';
import { check } from '../../shared/features/check/check.ts';
import { accessObjects } from '../../shared/features/clusters/access-objects.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { CLUSTER_ROLE, ROLE_BINDING, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessRoleName, isOptional } from '../../shared/model/rights.ts';
import { FIXTURES } from '../compatibility/folders.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

function credentialsOf({ namespace }, clusterRole, name = 'ci') {
  const serviceAccountToken = { namespace, name, create: true, bindings: [{ clusterRole, namespaces: [namespace] }] };
  return { credentials: { ci: { clusters: '*', serviceAccountToken } } };
}

/** The rules that the released `clusters add` made, from the sample that it stored. */
function releasedRules(roleName) {
  const [hub] = JSON.parse(readFileSync(join(FIXTURES, 'format-1', 'clusters.json'), 'utf8'));
  const [[name, { rules }]] = Object.entries<{ rules: object[] }>(hub.objects.clusterroles);
  return JSON.parse(JSON.stringify(rules).replaceAll(name, roleName));
}

async function added() {
  const wheel = await deployment();
  await addCluster(wheel.context, 'hub', wheel.clusters.hub.login, {});
  await wheel.configure(credentialsOf(wheel, 'edit'));
  return wheel;
}

/** An API server takes a moment to act on a changed role. */
function expectOnlyWarnings({ deps }, ...lacking) {
  return eventually(async () => {
    const problems = lacking.map((right) => ({
      check: 'permission',
      warning: true,
      reason: expect.stringMatching(
        new RegExp(`may not get ${right}.*tokenwheel clusters add hub.*tokenwheel rbac hub`),
      ),
    }));
    expect((await check(deps)).clusters).toMatchObject([{ state: 'ready', problems }]);
  });
}

async function expectAllToWork(wheel) {
  const planned = await plan(wheel.deps);
  expect(failuresIn(planned)).toEqual([]);
  expect(planned.warnings).toEqual([
    {
      cluster: 'hub',
      credential: 'ci',
      reason: expect.stringMatching(/may not read the ClusterRole "edit".*clusters add hub/),
    },
  ]);
  expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }]);
  expect(await wheel.clusters.hub.kube.list(ROLE_BINDING, { namespace: wheel.namespace })).toContainEqual(
    expect.objectContaining({ roleRef: expect.objectContaining({ name: 'edit' }) }),
  );
  expect(await rotate(wheel.context, { credential: 'ci' })).toMatchObject({ state: 'done' });
  expect(await wheel.accepts((await wheel.mirror('ci')).kubeconfig)).toBe(true);
}

describeLab('a cluster whose roles cannot read roles', () => {
  test('works under the released ClusterRole, with warnings until `clusters add` is repeated', async () => {
    const wheel = await added();
    const { kube, login } = wheel.clusters.hub;
    const name = accessRoleName(wheel.deps.deployment);
    await kube.patch(CLUSTER_ROLE, { name }, { rules: releasedRules(name) });
    await expectOnlyWarnings(wheel, 'clusterroles');
    await expectAllToWork(wheel);
    expect(await wheel.cli(['check'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('warning: hub: it may not get'),
    });

    await addCluster(wheel.context, 'hub', login, {});
    await expectOnlyWarnings(wheel);
    expect((await plan(wheel.deps)).warnings).toEqual([]);
  });

  test('works under the released minimal roles, where `plan` finds what a change would lack', async () => {
    const wheel = await added();
    const { deps, namespace } = wheel;
    const { kube } = wheel.clusters.hub;
    const needed = neededPermissions(deps, await inventoryUnder(deps), 'hub', await loadState(deps, 'hub'));
    const released = needed.filter((permission) => !isOptional(permission));
    for (const { resource, manifest } of accessObjects(deps.deployment, released)) await kube.apply(resource, manifest);
    await expectOnlyWarnings(wheel, 'secrets', 'secrets', 'clusterroles');
    await expectAllToWork(wheel);

    const failuresUnder = async (config) =>
      failuresIn(await plan(deps, checkConfig({ version: 1, ...config }, 'test', deps.kinds).document)).map(
        ({ reason }) => reason,
      );
    expect(await failuresUnder(credentialsOf(wheel, 'edti'))).toEqual([
      'the ClusterRole "edti" does not exist. Did you mean "edit"?',
    ]);
    expect(await failuresUnder(credentialsOf(wheel, 'admin'))).toEqual([expect.stringContaining('403')]);
    // No dry run shows this one.
    expect(await failuresUnder(credentialsOf(wheel, 'edit', 'other'))).toEqual([
      expect.stringContaining(`may not create serviceaccounts/token "other" in ${namespace}`),
    ]);
    expect(await kube.get(SERVICE_ACCOUNT, { namespace, name: 'other' })).toBeUndefined();
  });
});
