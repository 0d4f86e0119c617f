import { expect, test } from '@jest/globals';
import { MemoryTable } from '../../lab/memory/table.ts';
import { Inventory, loadInventory } from '../../shared/core/members/inventory.ts';
import { addCluster, addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { pause, resume, revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { Refused, Throttled } from '../../shared/model/errors.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const credential = 'deployer';
const config = { settings: { removeAfter: '0s' }, credentials: { deployer: deployer() } };

test.each([
  ['revoke, then resume', (context) => revoke(context, { credential })],
  [
    'revoke-now, then pause and resume',
    (context) => rotate(context, { credential, revokeNow: true }).then(() => pause(context, { credential })),
  ],
])('a revocation asked of a cluster that is down survives %s', async (name, order) => {
  const fleet = await inMemory(config);
  await fleet.run();
  const leaked = await fleet.mirror();
  fleet.clusters.a.down = true;
  await order(fleet.context);
  fleet.clusters.a.down = name.startsWith('revoke,');
  await fleet.after('10m');
  await resume(fleet.context, { credential });
  fleet.clusters.a.down = false;
  expect((await fleet.after('10m')).slots).toMatchObject([{ state: 'ready' }]);
  expect([fleet.works(leaked.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
});

test('a pause does not leave a slot with the value that a called-off removal was revoking', async () => {
  const fleet = await inMemory(config);
  await fleet.run();
  const doomed = await fleet.mirror();
  await fleet.configure({ settings: config.settings });
  await fleet.run();
  const cluster = fleet.clusters.a;
  const open = cluster.kube.bind(cluster);
  cluster.kube = (token) => ({ ...open(token), delete: () => Promise.reject(new Refused(500, 'etcd is full')) });
  await sweep(fleet.context);
  cluster.kube = open;
  await fleet.configure(config);
  await pause(fleet.context, { credential });
  expect((await fleet.after('10m')).slots).toMatchObject([{ state: 'paused' }]);
  expect([fleet.works(doomed.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
});

test('a table that is restored from before our own access was renewed does not lock tokenwheel out', async () => {
  const fleet = await inMemory({ ...config, settings: { accessTtl: '48h' } });
  await addCluster(fleet.context, 'a', parseKubeconfig(fleet.clusters.a.kubeconfig), {});
  await fleet.after('10m');
  const backup = structuredClone(fleet.deps.table.partitions);
  for (let day = 0; day < 4; day++) await fleet.after('10h');
  const inForce = await fleet.mirror();
  fleet.deps.table = Object.assign(new MemoryTable(), { partitions: backup });
  await fleet.after('1m');
  expect(await fleet.after('1m')).toMatchObject({ clusters: [{ state: 'ready' }], slots: [{ state: 'ready' }] });
  await fleet.after('1h');
  expect([await fleet.mirror(), fleet.works(inForce.token)]).toEqual([inForce, true]);
});

test('a cluster that does nothing but throttle ends the run, and is failing', async () => {
  const fleet = await inMemory(config);
  fleet.clusters.a.kube = () => ({ get: () => Promise.reject(new Throttled('GET got 429')) });
  expect((await fleet.run()).clusters).toMatchObject([{ state: 'failing', reason: 'GET got 429' }]);
});

test('a slot whose removal failed works at once when it is wanted again', async () => {
  const fleet = await inMemory(config);
  await fleet.run();
  await fleet.configure({ settings: config.settings });
  await fleet.run();
  await expect(rotate(fleet.context, { credential })).rejects.toThrow('no longer declared');
  fleet.clusters.a.down = true;
  await sweep(fleet.context);
  fleet.clusters.a.down = false;
  await fleet.configure(config);
  expect((await fleet.run()).slots).toMatchObject([{ state: 'ready' }]);
});

test('values minted for a mirror that may not be created do not pile up', async () => {
  const fleet = await inMemory(config);
  fleet.deps.secrets.create = () => Promise.reject(new Refused(400, 'AccessDeniedException'));
  for (let round = 0; round < 10; round++) await fleet.after('11m');
  expect(fleet.anchors()).toHaveLength(1);
});

test("removing a cluster's former name leaves the account and Secrets that its new name wants", async () => {
  const on = (clusters) => ({
    ...config,
    credentials: { deployer: deployer({ clusters }) },
    secrets: { copy: { from: credential, metadata: { name: 'copy' } } },
  });
  const fleet = await inMemory(on(['a']));
  await fleet.run();
  await addClusterAsIs(fleet.context, 'renamed', parseKubeconfig(fleet.clusters.a.kubeconfig), {});
  await fleet.configure(on(['renamed']));
  await fleet.run();
  const { token } = await fleet.mirror(credential, 'renamed');
  expect((await sweep(fleet.context)).removed).toHaveLength(2);
  expect(fleet.works(token)).toBe(true);
  expect(atob(fleet.clusters.a.objects.get(SECRET, { namespace: 'default', name: 'copy' }).data.token)).toBe(token);
});

test('of two discovered clusters with one name, the earlier keeps it', async () => {
  const entries = ['first', 'second'].map((namespace) => ({
    kind: 'clusterApi',
    cluster: 'a',
    namespaces: [namespace],
  }));
  const { config: compiled, applied, membership } = await loadInventory((await inMemory({ discover: entries })).deps);
  const discovered = Object.fromEntries(
    compiled.finders.map(({ id }, index) => [
      `a#${id}`,
      [{ name: 'prod', labels: {}, origin: 'discovered', since: 10 - index }],
    ]),
  );
  expect(new Inventory(compiled, applied, { ...membership, discovered }).clusters.get('prod').since).toBe(9);
});

test('a delivery never overwrites the Secret by which a cluster is reached', async () => {
  const login = { namespace: 'default', name: 'login' };
  const fleet = await inMemory({
    clusters: { b: { kubeconfigSecret: { cluster: 'a', ...login } } },
    credentials: { deployer: deployer({ clusters: ['b'] }) },
    secrets: { over: { from: credential, clusters: ['a'], metadata: login, format: 'kubeconfig', import: true } },
  });
  const data = { value: btoa(fleet.deps.addCluster('b').kubeconfig) };
  fleet.clusters.a.objects.create(SECRET, { metadata: login, data });
  expect((await fleet.run()).deliveries).toMatchObject([
    { state: 'failing', reason: expect.stringContaining('clusters add b') },
  ]);
  expect(fleet.clusters.a.objects.get(SECRET, login).data).toEqual(data);
});
