import { expect, test } from '@jest/globals';
import { chmodSync, mkdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { dial } from '../../shared/adapters/kube/client.ts';
import { tearDownAccess } from '../../shared/core/cleanup/end-access.ts';
import { run } from '../../shared/features/apply/run.ts';
import { check } from '../../shared/features/check/check.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR, MINUTE } from '../../shared/model/duration.ts';
import { formatKubeconfig, parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { CLUSTER_ROLE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ownerSelector } from '../../shared/model/marks.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { gateway } from '../support/fronts.ts';
import { accessOf } from '../support/inventory.ts';
import { clusterAt, kubeconfigOf, statesOf, withMovableClock } from '../support/kubeconfigs.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const inUse =
  (...names) =>
  async () => ({ names: new Set(names), generations: new Set() });
const anchors = (wheel, cluster) =>
  cluster.kube.list(SECRET, { namespace: accessAccount(wheel.deps.deployment).namespace });
const ci = ({ namespace }) => ({ ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } });
const refused = (wheel, kubeconfig) => eventually(async () => !(await wheel.accepts(kubeconfig)));

/** The adapter is given outright: among concurrent tests, Jest refuses the lazy import of it. */
async function fresh(options) {
  const wheel = await deployment(options);
  wheel.deps.dial = dial;
  return wheel;
}

async function accessObjectsIn(wheel, cluster) {
  const kinds = 'clusterroles,clusterrolebindings,namespaces,serviceaccounts';
  const names = await cluster.kubectl(['get', kinds, '-A', '-o', 'name', '-l', ownerSelector(wheel.deps.deployment)]);
  return names.split('\n').filter((name) => name.includes('tokenwheel'));
}

describeLab("tokenwheel's own access", () => {
  test.concurrent('goes on through three renewals after the short-lived admin credential is withdrawn', async () => {
    const wheel = await fresh();
    const { hub } = wheel.clusters;
    const { namespace, name } = wheel;
    await hub.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'admin' } });
    await hub.kubectl([
      'create',
      'clusterrolebinding',
      name,
      '--clusterrole=cluster-admin',
      `--serviceaccount=${namespace}:admin`,
    ]);
    const token = (await hub.kubectl(['create', 'token', 'admin', '-n', namespace, '--duration=10m'])).trim();
    const admin = formatKubeconfig('hub', { endpoint: hub.login.endpoint, token });
    await wheel.configure({ settings: { accessTtl: '20m' }, credentials: ci(wheel) });

    const added = await wheel.cli(['clusters', 'add', 'hub', '--kubeconfig', '-', '--label', 'env=prod', '--json'], {
      input: admin,
    });
    expect(added).toMatchObject({ code: 0, json: { name: 'hub', labels: { env: 'prod' } } });
    await hub.kubectl(['delete', `clusterrolebinding/${name}`, 'serviceaccount/admin', '-n', namespace]);
    const held = [await accessOf(wheel, 'hub')];
    expect(held[0]).not.toContain(token);

    const context = withMovableClock(wheel.context);
    await run(context);
    expect(await accessOf(wheel, 'hub')).toBe(held[0]);
    for (const minutes of [5.5, 4, 3]) {
      context.skip(minutes * MINUTE);
      expect(statesOf((await run(context)).clusters)).toEqual({ hub: 'ready' });
      held.push(await accessOf(wheel, 'hub'));
    }
    expect(new Set(held).size).toBe(4);
    for (const gone of [admin, ...held.slice(0, 3)]) await refused(wheel, gone);
    expect(await anchors(wheel, hub)).toHaveLength(1);
    expect((await run(context, { resync: true })).slots).toMatchObject([{ credential: 'ci', state: 'ready' }]);
    expect(await wheel.accepts((await wheel.mirror('ci', 'hub')).kubeconfig)).toBe(true);
  });

  test.concurrent('is rotated on demand, and with --revoke-now the token before is refused on return', async () => {
    const wheel = await fresh({ register: ['hub'] });
    await addCluster(wheel.context, 'capped', wheel.clusters.capped.login, {});
    const before = await accessOf(wheel, 'capped');
    expect(await wheel.cli(['clusters', 'rotate', 'capped', '--revoke-now'])).toMatchObject({ code: 0 });
    expect([await wheel.accepts(before), await wheel.accepts(await accessOf(wheel, 'capped'))]).toEqual([false, true]);
    const { accessExpiresAt, warning } = (await wheel.run()).clusters.find(({ name }) => name === 'capped');
    expect([Math.round((Date.parse(accessExpiresAt) - Date.now()) / HOUR), warning]).toEqual([1, undefined]);
    await expect(rotateAccess(wheel.context, { cluster: 'hub' })).rejects.toThrow(/without --as-is/);
  });

  test.concurrent('is repaired by one command after a lockout, which leaves one set of objects', async () => {
    const wheel = await fresh();
    const { edge } = wheel.clusters;
    await wheel.configure({ credentials: ci(wheel) });
    await addCluster(wheel.context, 'edge', edge.login, { env: 'prod' });
    await wheel.run();
    const [objects, { token }] = [await accessObjectsIn(wheel, edge), await wheel.mirror('ci', 'edge')];
    expect(objects).toHaveLength(4);

    await edge.kubectl(['delete', 'clusterrole', accessRoleName(wheel.deps.deployment)]);
    await refused(wheel, await accessOf(wheel, 'edge'));
    expect((await wheel.run({ resync: true })).clusters).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('clusters add edge') },
    ]);
    expect((await check(wheel.deps)).clusters[0].problems).toMatchObject([{ check: 'identity' }]);

    await addCluster(wheel.context, 'edge', edge.login, {});
    await addCluster(wheel.context, 'edge', edge.login, {});
    expect((await wheel.run()).clusters).toMatchObject([{ state: 'ready', labels: { env: 'prod' } }]);
    expect(await accessObjectsIn(wheel, edge)).toEqual(objects);
    expect(await anchors(wheel, edge)).toHaveLength(1);
    expect((await wheel.mirror('ci', 'edge')).token).toBe(token);
  });

  test.concurrent('goes with one last delete, once no other name leads to the cluster', async () => {
    const wheel = await fresh();
    const { edge } = wheel.clusters;
    const ours = wheel.deps.deployment;
    const own = async (name) => dial(parseKubeconfig(await accessOf(wheel, name)), AbortSignal.timeout(100_000));
    for (const name of ['one', 'two']) await addCluster(wheel.context, name, edge.login, {});
    expect(await tearDownAccess(await own('one'), ours, { name: 'one', generations: [] }, inUse('two'))).toBe('shared');
    expect(await anchors(wheel, edge)).toHaveLength(1);
    expect(await tearDownAccess(await own('two'), ours, { name: 'two', generations: [] }, inUse())).toBe('removed');
    await eventually(async () => expect(await accessObjectsIn(wheel, edge)).toEqual([]));
    await refused(wheel, await accessOf(wheel, 'two'));
  });

  test.concurrent('can be made again while the objects before are still being taken down', async () => {
    const wheel = await fresh();
    const { hub } = wheel.clusters;
    await addCluster(wheel.context, 'hub', hub.login, {});
    await tearDownAccess(hub.kube, wheel.deps.deployment, { name: 'hub', generations: [] }, inUse());
    await addCluster(wheel.context, 'hub', hub.login, {});
    expect(await accessObjectsIn(wheel, hub)).toHaveLength(4);
    expect(await rotateAccess(wheel.context, { cluster: 'hub' })).toMatchObject({ state: 'done' });
  });

  test('gives way to an identity stored as it is, whose secret no sweep then removes', async () => {
    const wheel = await fresh();
    const { hub } = wheel.clusters;
    await wheel.configure({});
    await addCluster(wheel.context, 'hub', hub.login, {});
    await wheel.run();
    await wheel.register('hub', hub);
    const context = withMovableClock(wheel.context);
    await run(context);
    context.skip(2 * HOUR);
    expect(statesOf((await sweep(context)).status.clusters)).toEqual({ hub: 'ready' });
    expect(parseKubeconfig(await accessOf(wheel, 'hub')).token).toBe(hub.login.token);
    expect(await anchors(wheel, hub)).toEqual([]);
  });

  test("takes an administrator's plugins, relative files and lists of files, and stores none of them", async () => {
    const wheel = await fresh();
    const { hub } = wheel.clusters;
    const { clientCert, clientKey } = (await hub.certificate('admin', { groups: ['system:masters'] })).login;
    mkdirSync(join(wheel.folder, 'kube'));
    const files = { ca: hub.caCert, cert: clientCert, key: clientKey, token: `${hub.login.token}\n` };
    for (const [name, content] of Object.entries(files)) wheel.file(`kube/${name}`, content);
    const script = `#!/bin/sh\ncase "$KUBERNETES_EXEC_INFO" in *'${hub.server}'*) printf '{"status":{"%s":"%s"}}' "$1" "$SECRET";; *) exit 3;; esac\n`;
    chmodSync(wheel.file('kube/plugin', script), 0o755);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: './plugin',
      args: ['token'],
      env: [{ name: 'SECRET', value: hub.login.token }],
    };
    const users = {
      plugin: { exec: { ...exec, provideClusterInfo: true } },
      certificate: { 'client-certificate': 'cert', 'client-key': 'key' },
      file: { tokenFile: 'token' },
      oidc: { 'auth-provider': { name: 'oidc', config: { 'id-token': hub.login.token } } },
      broken: { exec },
      absent: { exec: { command: './absent', installHint: 'Get it from IT.' } },
    };
    const contexts = Object.keys(users).map((name) => ({ name, context: { cluster: 'hub', user: name } }));
    wheel.file('contexts', JSON.stringify({ 'current-context': 'plugin', contexts }));
    wheel.file(
      'kube/config',
      JSON.stringify({
        'current-context': 'broken',
        clusters: [{ name: 'hub', cluster: { server: hub.server, 'certificate-authority': 'ca' } }],
        users: Object.entries(users).map(([name, user]) => ({ name, user })),
      }),
    );
    const add = (name, ...flags) =>
      wheel.cli([
        'clusters',
        'add',
        name,
        '--kubeconfig',
        ['contexts', 'missing', 'kube/config'].join(delimiter),
        ...flags,
      ]);

    for (const [name, ...flags] of [
      ['plugin'],
      ...['certificate', 'file', 'oidc'].map((each) => [each, '--context', each]),
    ]) {
      const stderr =
        name === 'plugin'
          ? ''
          : expect.stringMatching(/^warning: this cluster is also in the fleet as [^\n]*plugin[^\n]*\n$/);
      expect(await add(name, ...flags)).toMatchObject({ code: 0, stderr });
      expect(parseKubeconfig(await accessOf(wheel, name))).toEqual({
        endpoint: hub.login.endpoint,
        token: expect.stringMatching(/^eyJ/),
      });
    }
    expect(await add('x', '--context', 'broken')).toMatchObject({ code: 2, stderr: expect.stringContaining('failed') });
    expect(await add('x', '--context', 'absent')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('from IT'),
    });
    expect(await add('x', '--as-is')).toMatchObject({ code: 2, stderr: expect.stringContaining('without --as-is') });
    expect(await add('inline', '--as-is', '--context', 'certificate')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('names a file'),
    });
  });

  test('is not registered from a login that is no administrator, or through a proxy that refuses it', async () => {
    const wheel = await fresh();
    const { hub } = wheel.clusters;
    const add = (login) => addCluster(wheel.context, 'hub', login, {});
    await expect(add((await hub.certificate('nobody')).login)).rejects.toThrow(/Use an administrator's/);
    await expect(add({ ...hub.login, token: 'stale' })).rejects.toThrow(/401/);
    expect(await hub.kube.get(CLUSTER_ROLE, { name: accessRoleName(wheel.deps.deployment) })).toBeUndefined();

    const front = await gateway(hub, (call, forward) =>
      call.headers.authorization.includes('eyJ') ? { status: 401 } : forward(call),
    );
    await expect(add(parseKubeconfig(kubeconfigOf(clusterAt(front), { token: hub.login.token })))).rejects.toThrow(
      /API server itself/,
    );
    expect(await anchors(wheel, hub)).toEqual([]);
    expect((await wheel.run()).clusters).toEqual([]);
  });
});
