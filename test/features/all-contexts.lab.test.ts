import { expect, test } from '@jest/globals';
import { chmodSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { history } from '../../shared/features/history/history.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { clusterAt, statesOf } from '../support/kubeconfigs.ts';
import { deployment, describeLab } from '../support/lab.ts';

/** By context: its cluster and its user. */
function kubeconfigWith(contexts) {
  const listOf = (key, pick) => Object.entries(contexts).map(([name, given]) => ({ name, [key]: pick(given, name) }));
  return JSON.stringify({
    'current-context': Object.keys(contexts)[0],
    contexts: listOf('context', (_given, name) => ({ cluster: name, user: name })),
    clusters: listOf('cluster', ([cluster]) => clusterAt(cluster)),
    users: listOf('user', ([cluster, user]) => user ?? { token: cluster.login.token }),
  });
}

/** A stand-in for a provider's plugin, on PATH under its name. It notes each call. */
function plugin(wheel, command, args, { login }) {
  const apiVersion = 'client.authentication.k8s.io/v1beta1';
  const credential = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: login.token } });
  chmodSync(wheel.file(command, `#!/bin/sh\necho ${command} "$@" >> calls\necho '${credential}'\n`), 0o755);
  return { exec: { apiVersion, command, args, provideClusterInfo: true } };
}

describeLab('clusters add', () => {
  test('--all-contexts adds EKS, GKE and AKS contexts under short names, and one that fails stops no other', async () => {
    const wheel = await deployment();
    const { hub, edge, capped } = wheel.clusters;
    const contexts = {
      'arn:aws:eks:eu-west-1:111122223333:cluster/web': [hub],
      'gke_demo_europe-west1_shop': [capped, plugin(wheel, 'gke-gcloud-auth-plugin', [], capped)],
      'data-admin': [edge, plugin(wheel, 'kubelogin', ['get-token', '--login', 'azurecli'], edge)],
      stale: [edge, { token: 'stale' }],
      down: [await edge.proxy('refuse')],
    };
    const env = {
      KUBECONFIG: wheel.file('all', kubeconfigWith(contexts)),
      PATH: `${wheel.folder}${delimiter}${process.env.PATH}`,
    };
    const add = (...args) => wheel.cli(['clusters', 'add', '--all-contexts', '--json', ...args], { env });
    const outcomes = ({ json }) => Object.fromEntries(json.clusters.map(({ name, outcome }) => [name, outcome]));

    const first = await add('--label', 'env=prod');
    expect(outcomes(first)).toEqual({ web: 'added', shop: 'added', data: 'added', stale: 'failed', down: 'failed' });
    expect(first).toMatchObject({ code: 1, stderr: expect.stringContaining('[5/5]') });
    expect(first.json.clusters[3].reason).toMatch(/rejects this kubeconfig/);
    expect(readFileSync(join(wheel.folder, 'calls'), 'utf8')).toBe(
      'gke-gcloud-auth-plugin\nkubelogin get-token --login azurecli\n',
    );
    expect(await history(wheel.deps)).toHaveLength(3);

    // The plugins are not needed again, and a cap on tokens shortens the renewal.
    await wheel.configure({
      credentials: {
        ci: { clusters: 'env=prod', serviceAccountToken: { namespace: wheel.namespace, name: 'ci', create: true } },
      },
    });
    const { clusters } = await wheel.run();
    expect(statesOf(clusters)).toEqual({ web: 'ready', shop: 'ready', data: 'ready' });
    expect(Date.parse(clusters.find(({ name }) => name === 'shop').accessExpiresAt) - Date.now()).toBeLessThan(
      HOUR + 1000,
    );
    for (const { name } of clusters)
      expect(await wheel.accepts((await wheel.mirror('ci', name)).kubeconfig)).toBe(true);

    expect(outcomes(await add('--context', 'gke_*'))).toEqual({ shop: 'repaired' });
    expect(await add('--context', 'gce_*')).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no context matches.*gke_demo/),
    });
    wheel.file('all', kubeconfigWith({ web: [edge], twin: [hub] }));
    const { json } = await add();
    expect(json.clusters).toMatchObject([
      { outcome: 'failed', reason: expect.stringContaining(`web leads to ${hub.server}`) },
      { outcome: 'added', warnings: [expect.stringContaining('also in the fleet as web')] },
    ]);
  });

  test('says what it uses, and --server is stored only if it is that cluster', async () => {
    const wheel = await deployment();
    const { hub, edge } = wheel.clusters;
    const door = await edge.proxy();
    const add = (...args) =>
      wheel.cli(['clusters', 'add', 'edge', ...args], { env: { KUBECONFIG: edge.kubeconfigFile } });
    expect(await add('--server', hub.server)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/TLS to .* failed.*Nothing was changed/),
    });
    expect(await add('--server', door.server)).toMatchObject({
      code: 0,
      stderr: '',
      stdout: expect.stringContaining(`Context edge, at ${edge.server}, as lab-admin.`),
    });
    await wheel.configure({});
    await door.set('refuse');
    expect(statesOf((await wheel.run()).clusters)).toEqual({ edge: 'failing' });
    expect((await add('--server', door.server)).stderr).toMatch(/could not be tried from here.*--remote/);
    expect((await add()).stderr).toMatch(/was reached at .*add it again with --server/);
  });
});
