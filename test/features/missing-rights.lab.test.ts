import { expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkConfig } from '../../shared/config/load.ts';
import { check } from '../../shared/features/check/check.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { CLUSTER_ROLE, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { FIXTURES } from '../compatibility/folders.ts';
import { confine } from '../support/confine.ts';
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

describeLab('a login that lacks a right', () => {
  test('is named by `check` and `status`, still renews its tokens, and is mended by `clusters add`', async () => {
    const wheel = await added();
    const { kube, login } = wheel.clusters.hub;
    await wheel.run();
    const name = accessRoleName(wheel.deps.deployment);
    await kube.patch(CLUSTER_ROLE, { name }, { rules: releasedRules(name) });
    const reason = expect.stringMatching(/get .*clusterroles.*tokenwheel rbac hub/);
    // An API server takes a moment to act on a changed role.
    await eventually(async () =>
      expect((await check(wheel.deps)).clusters).toMatchObject([
        { problems: [{ reason }, { check: 'tls', warning: true }] },
      ]),
    );
    const before = await wheel.mirror('ci');
    await rotate(wheel.context, { credential: 'ci' });
    const after = await wheel.mirror('ci');
    expect([after.generation === before.generation, await wheel.accepts(after.kubeconfig)]).toEqual([false, true]);
    expect((await sweep(wheel.context)).status.slots).toMatchObject([{ state: 'failing', reason }]);

    await addCluster(wheel.context, 'hub', login, {});
    await eventually(async () => expect((await wheel.run({ resync: true })).slots).toMatchObject([{ state: 'ready' }]));
  });

  test('under minimal roles, is found by `plan` before the change that needs it', async () => {
    const wheel = await added();
    const { deps, namespace } = wheel;
    await confine(wheel, 'hub');
    const waitsUnder = async (config) =>
      (await plan(deps, checkConfig({ version: 1, ...config }, 'test', deps.kinds).document)).steps
        .filter(({ action, reason }) => action === 'wait' && reason.includes('needs more rights'))
        .map(({ reason }) => reason);
    expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }]);
    expect(await waitsUnder(credentialsOf(wheel, 'edit'))).toEqual([]);
    expect(await waitsUnder(credentialsOf(wheel, 'admin'))).toEqual([
      expect.stringMatching(/admin[^]*tokenwheel rbac hub/),
    ]);
    // No dry run shows this one.
    expect(await waitsUnder(credentialsOf(wheel, 'edit', 'other'))).toEqual([expect.stringContaining('"other"')]);
    expect(await wheel.clusters.hub.kube.get(SERVICE_ACCOUNT, { namespace, name: 'other' })).toBeUndefined();
  });
});
