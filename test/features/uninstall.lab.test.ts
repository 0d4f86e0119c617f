import { DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { expect, test } from '@jest/globals';
import { installCrds } from '../../lab/crds.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER } from '../../shared/integrations/garage/resources.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { CLUSTER_ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ACCESS_KINDS, accessOf, kindsOwned, secretsStored } from '../support/inventory.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

const confirmed = { confirm: async () => true };
const EMPTY = { clusters: [], slots: [], deliveries: [] };

/** hub and edge each mint `ci`, and hub holds a copy of both. */
async function twoClusters({ edgeDoor = async (edge) => edge, more = async () => ({}) } = {}) {
  const wheel = await deployment();
  const { namespace, clusters } = wheel;
  const door = await edgeDoor(clusters.edge);
  await addCluster(wheel.context, 'hub', clusters.hub.login, {});
  await addCluster(wheel.context, 'edge', door.login, {});
  const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
  const extra = await more(wheel);
  await wheel.configure({
    settings: { removeAfter: '0s' },
    ...extra,
    credentials: {
      ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true, bindings } },
      ...extra.credentials,
    },
    secrets: { copy: { from: 'ci', clusters: ['hub'], metadata: { namespace, name: 'ci-{{sourceCluster}}' } } },
  });
  const { slots, deliveries } = await wheel.run();
  expect(new Set([...slots, ...deliveries].map(({ state }) => state))).toEqual(new Set(['ready']));
  return { ...wheel, door, copy: (name) => secretTexts(clusters.hub.kube, namespace, `ci-${name}`) };
}

function emptied(wheel, cluster) {
  return eventually(async () => expect(await kindsOwned(wheel, cluster)).toEqual([]), { timeout: 120_000 });
}

describeLab('leaving', () => {
  test('clusters remove shows its steps, and only --confirm takes them, in other clusters too', async () => {
    const wheel = await twoClusters();
    const { namespace } = wheel;
    const [{ kubeconfig, generation }, access] = [await wheel.mirror('ci', 'edge'), await accessOf(wheel, 'edge')];
    const before = await kindsOwned(wheel, 'edge');

    const preview = await wheel.cli(['clusters', 'remove', 'edge', '--json']);
    expect(preview).toMatchObject({ code: 1, json: { state: 'unconfirmed' } });
    expect(preview.json.steps).toMatchObject([
      { action: 'delete', kind: 'delivery', cluster: 'hub', detail: `${namespace}/ci-edge` },
      { action: 'revoke', kind: 'credential', cluster: 'edge', name: 'ci', detail: generation },
      { action: 'delete', kind: 'mirror', name: `${wheel.name}/credentials/ci/edge` },
      { action: 'delete', kind: 'access' },
      { action: 'delete', kind: 'registration' },
    ]);
    expect(await kindsOwned(wheel, 'edge')).toEqual(before);
    expect((await loadStatus(wheel.deps)).clusters.map(({ state }) => state)).toEqual(['ready', 'ready']);

    const removal = await wheel.cli(['clusters', 'remove', 'edge', '--confirm']);
    expect(removal).toMatchObject({ code: 0, stdout: expect.stringContaining('edge is removed.') });
    expect(await wheel.copy('edge')).toBeUndefined();
    expect(await wheel.accepts((await wheel.copy('hub')).kubeconfig)).toBe(true);
    expect(await secretsStored(wheel)).toEqual(['credentials/ci/hub', 'logins/hub']);
    expect(await wheel.run()).toMatchObject({
      clusters: [{ name: 'hub', state: 'ready' }],
      slots: [{}],
      deliveries: [{}],
    });
    await emptied(wheel, 'edge');
    await eventually(async () => !(await wheel.accepts(kubeconfig)) && !(await wheel.accepts(access)));
    expect((await wheel.cli(['clusters', 'remove', 'edge', '--confirm'])).code).toBe(2);
  });

  test('after uninstall nothing of ours is left in any cluster, and nothing else was touched', async () => {
    const garage = await startGarage(lab());
    try {
      const foreign = new Map();
      const wheel = await twoClusters({
        async more({ deps, name, namespace, clusters: { hub, capped } }) {
          const create = (given, text) =>
            deps.secrets.create({ name: `${name}-${given}`, text, versionId: 'a'.repeat(32), tags: {} });
          await Promise.all([create('capped', capped.kubeconfig), create('shared', 'hello')]);
          await installCrds(hub.kube, GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER);
          const admin = { adminTokenSecretRef: { name: 'root', key: 'root' } };
          const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' };
          for (const [resource, manifest] of [
            [SECRET, secretManifest(namespace, 'root', { root: garage.adminToken })],
            [SERVICE_ACCOUNT, { metadata: { namespace, name: 'theirs' } }],
            [ROLE_BINDING, { metadata: { namespace, name: 'theirs' }, roleRef }],
            [
              GARAGE_CLUSTER,
              { metadata: { namespace, name: 'garage' }, spec: { replicas: 1, replication: { factor: 1 }, admin } },
            ],
          ])
            foreign.set(resource, await hub.kube.create(resource, manifest));
          await hub.kube.create(GARAGE_ADMIN_TOKEN, {
            metadata: { namespace, name: 'app' },
            spec: { clusterRef: { name: 'garage' } },
          });
          const adminUrl = `http://127.0.0.1:${garage.port}`;
          return {
            clusters: { capped: { kubeconfigSecret: `${name}-capped` } },
            credentials: {
              theirs: { clusters: ['hub'], serviceAccountToken: { namespace, name: 'theirs' } },
              shared: { secretsManager: { name: `${name}-shared` } },
            },
            adopt: [
              {
                kind: 'GarageAdminToken',
                clusters: ['hub'],
                namespaces: [namespace],
                mode: 'manage',
                scope: ['ListBuckets'],
                adminUrl,
              },
            ],
          };
        },
      });
      const { namespace, deps, name } = wheel;
      const { kube } = wheel.clusters.hub;
      const adopted = () => kube.get(GARAGE_ADMIN_TOKEN, { namespace, name: 'app' });
      const garageToken = (await secretTexts(kube, namespace, 'app'))['admin-token'];
      expect((await adopted()).metadata.finalizers).toHaveLength(1);
      expect(await kindsOwned(wheel, 'capped')).toEqual(['RoleBinding', 'Secret', 'ServiceAccount']);

      const outcome = await wheel.cli(['uninstall', '--confirm', '--json']);
      expect(outcome).toMatchObject({ code: 0, json: { state: 'done', unfinished: [], leftBehind: [] } });
      await Promise.all(['hub', 'edge', 'capped'].map((cluster) => emptied(wheel, cluster)));
      expect((await adopted()).metadata.finalizers).toBeUndefined();
      expect(await garage.statusOf(garageToken)).toBe(403);
      for (const [resource, object] of foreign) expect(await kube.get(resource, object.metadata)).toEqual(object);
      expect(await secretsStored(wheel)).toEqual([]);
      expect(await deps.secrets.list({ prefix: `${name}-` })).toHaveLength(2);
      expect(await wheel.run()).toMatchObject(EMPTY);
    } finally {
      await garage.stop();
    }
  });

  test('with --keep, mirrors and Secrets stay and work, through later sweeps too', async () => {
    const wheel = await twoClusters({ edgeDoor: (edge) => edge.proxy() });
    const kept = [await wheel.mirror('ci', 'hub'), await wheel.mirror('ci', 'edge')];
    await wheel.door.set('refuse');
    const first = await uninstall(wheel.context, { ...confirmed, keep: true });
    expect(first).toMatchObject({ state: 'unfinished', unfinished: [{ cluster: 'edge' }] });
    await wheel.door.set('open');
    for (let sweeps = 0; sweeps < 2; sweeps++) await sweep(wheel.context, { confirm: true });
    expect((await uninstall(wheel.context, { ...confirmed, keep: true })).state).toBe('done');
    for (let sweeps = 0; sweeps < 2; sweeps++) await sweep(wheel.context, { confirm: true });

    expect(await secretsStored(wheel)).toEqual(['credentials/ci/edge', 'credentials/ci/hub']);
    // What the tokens depend on stays.
    for (const cluster of ['hub', 'edge']) {
      await eventually(async () =>
        expect(await kindsOwned(wheel, cluster)).toEqual(['RoleBinding', 'Secret', 'ServiceAccount']),
      );
    }
    expect([(await wheel.copy('hub')).token, (await wheel.copy('edge')).token]).toEqual(kept.map(({ token }) => token));
    for (const { kubeconfig } of kept) expect(await wheel.accepts(kubeconfig)).toBe(true);
  });

  test('a cluster that is out of reach stays until it returns, or until it is abandoned', async () => {
    const wheel = await twoClusters({ edgeDoor: (edge) => edge.proxy() });
    const gone = await wheel.clusters.capped.proxy();
    await addCluster(wheel.context, 'gone', gone.login, {});
    await wheel.run();
    await Promise.all([wheel.door.set('refuse'), gone.set('refuse')]);

    expect(await removeCluster(wheel.context, 'edge', confirmed)).toMatchObject({
      state: 'unfinished',
      unfinished: [{ cluster: 'edge', reason: expect.stringContaining('refused the connection') }],
    });
    expect(await wheel.copy('edge')).toBeUndefined();
    expect(await removeCluster(wheel.context, 'gone', { ...confirmed, abandon: true })).toMatchObject({
      state: 'done',
      leftBehind: [{ cluster: 'gone' }],
    });
    await wheel.door.set('open');
    expect(await removeCluster(wheel.context, 'edge', confirmed)).toMatchObject({ state: 'done', leftBehind: [] });
    expect((await wheel.run()).clusters).toMatchObject([{ name: 'hub' }]);
    expect(await secretsStored(wheel)).toEqual(['credentials/ci/hub', 'logins/hub']);
    await emptied(wheel, 'edge');
  });

  test('after a lost table, uninstall finds the mirrors of a cluster that has locked tokenwheel out', async () => {
    const wheel = await deployment();
    const { edge } = wheel.clusters;
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    const config = { settings: { settle: '1s' }, credentials: { ci: { clusters: '*', serviceAccountToken } } };
    await addCluster(wheel.context, 'edge', edge.login, {});
    await wheel.configure(config);
    await wheel.run();
    const { token } = parseKubeconfig(await accessOf(wheel, 'edge'));
    const role = await edge.kube.get(CLUSTER_ROLE, { name: accessRoleName(wheel.deps.deployment) });
    await edge.kube.delete(CLUSTER_ROLE, role.metadata);
    await eventually(async () => expect(await wheel.accepts(token, edge)).toBe(false), { timeout: 120_000 });
    await new DynamoDBClient(wheel.aws).send(new DeleteTableCommand({ TableName: wheel.name }));
    await wheel.cli(['init']);
    await wheel.configure(config);
    expect((await wheel.run()).clusters).toMatchObject([{ name: 'edge', state: 'failing' }]);
    expect(await secretsStored(wheel)).toEqual(['credentials/ci/edge', 'logins/edge']);
    expect((await uninstall(wheel.context, confirmed)).state).toBe('done');
    expect(await secretsStored(wheel)).toEqual([]);
  });

  test('a removal that stopped just after ending our access is finished by the next', async () => {
    const wheel = await deployment();
    await addCluster(wheel.context, 'edge', wheel.clusters.edge.login, {});
    await wheel.run();
    const secrets = {
      ...wheel.deps.secrets,
      until: () => secrets,
      destroy: () => Promise.reject(new Error('cut off')),
    };
    const cut = { ...wheel.context, deps: { ...wheel.deps, secrets } };
    expect((await removeCluster(cut, 'edge', confirmed)).state).toBe('unfinished');
    await emptied(wheel, 'edge');
    expect((await removeCluster(wheel.context, 'edge', confirmed)).state).toBe('done');
    expect(await secretsStored(wheel)).toEqual([]);
    expect(await wheel.run()).toMatchObject(EMPTY);
  });

  test('spares an identity that it was given, and access that another name shares', async () => {
    const wheel = await deployment({ register: ['hub'] });
    await wheel.configure({});
    for (const name of ['one', 'two']) await addCluster(wheel.context, name, wheel.clusters.edge.login, {});
    await wheel.run();
    const asIs = await removeCluster(wheel.context, 'hub', confirmed);
    expect(asIs.steps).toMatchObject([{ action: 'keep', kind: 'access' }, { kind: 'registration' }]);
    expect((await removeCluster(wheel.context, 'one', confirmed)).leftBehind).toMatchObject([{ cluster: 'one' }]);
    await eventually(async () => {
      await sweep(wheel.context);
      expect(await kindsOwned(wheel, 'edge')).toEqual(ACCESS_KINDS);
    });
    expect((await wheel.run({ resync: true })).clusters).toMatchObject([{ name: 'two', state: 'ready' }]);
  });
});
