import { describe, expect, test } from '@jest/globals';
import { loadInventory } from '../../../shared/core/members/inventory.ts';
import { rbac } from '../../../shared/features/rights/rbac.ts';
import { addClusterAsIs } from '../../../shared/features/clusters/add.ts';
import { offerToJoin } from '../../../shared/features/join/offer.ts';
import { createJoinToken } from '../../../shared/features/join/tokens.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { FLEET_CLUSTER, REGISTRATION } from '../../../shared/integrations/rancher-fleet/resources.ts';
import { formatKubeconfig, parseKubeconfig } from '../../../shared/model/formats/kubeconfig.ts';
import { NAMESPACE, ROLE_BINDING, SECRET } from '../../../shared/model/kube.ts';
import { deployer, inMemory } from '../../support/memory.ts';
import { secretManifest } from '../../support/objects.ts';

const namespace = 'default';
const settings = { join: true, allowedServers: ['https://*.invalid'] };

async function offer({ deps, context }, clusterName, cluster, endpoint = {}) {
  const login = parseKubeconfig(cluster.kubeconfig);
  return offerToJoin(deps, (await createJoinToken(context)).token, {
    clusterName,
    clientID: cluster.objects.get(NAMESPACE, { name: 'kube-system' }).metadata.uid,
    clientRandom: deps.newId(),
    kubeconfig: formatKubeconfig(clusterName, { ...login, endpoint: { ...login.endpoint, ...endpoint } }),
  });
}

test('a registration is not swept because a list left its Cluster out', async () => {
  const fleet = await inMemory({ adopt: [{ kind: 'ClusterRegistration', clusters: '*', sweep: true }] });
  const hub = fleet.clusters.a;
  hub.objects.create(FLEET_CLUSTER, { metadata: { namespace, name: 'overlooked' } });
  for (const name of ['overlooked', 'gone'])
    hub.objects.create(REGISTRATION, { metadata: { namespace, name }, status: { clusterName: name, granted: true } });
  const open = hub.kube.bind(hub);
  hub.kube = (...args) => {
    const kube = open(...args);
    return {
      ...kube,
      list: async (resource, options) => (resource.kind === 'Cluster' ? [] : kube.list(resource, options)),
    };
  };
  await fleet.run();
  await sweep(fleet.context, {});
  expect(hub.objects.list(REGISTRATION).map(({ metadata }) => metadata.name)).toEqual(['overlooked']);
});

describe('a discovered name', () => {
  async function discovering() {
    const fleet = await inMemory({
      settings,
      discover: [{ kind: 'fleet', cluster: 'a', namespaces: [namespace, 'a-first'], copyLabels: ['env'] }],
      credentials: { deployer: deployer({ clusters: 'env=prod' }) },
    });
    const { objects } = fleet.clusters.a;
    objects.create(NAMESPACE, { metadata: { name: 'a-first' } });
    const list = (where, cluster) => {
      objects.create(SECRET, secretManifest(where, 'login', { value: cluster.kubeconfig }));
      const metadata = { namespace: where, name: 'web', labels: { env: 'prod' } };
      objects.create(FLEET_CLUSTER, { metadata, spec: { kubeConfigSecret: 'login' } });
    };
    const web = fleet.deps.addCluster('web');
    list(namespace, web);
    await fleet.run();
    return { fleet, objects, list, web, found: async () => (await loadInventory(fleet.deps)).clusters.get('web') };
  }

  test('stays with an object that cannot be read, and passes on once that is gone', async () => {
    const { fleet, objects, list, found } = await discovering();
    objects.patch(FLEET_CLUSTER, { namespace, name: 'web' }, { spec: { kubeConfigSecretNamespace: 'elsewhere' } });
    list('a-first', fleet.deps.addCluster('other'));
    await fleet.run({ resync: true });
    expect((await found()).access.hub.namespace).toBe(namespace);

    objects.delete(FLEET_CLUSTER, { namespace, name: 'web' });
    await fleet.run({ resync: true });
    expect((await found()).access.hub.namespace).toBe('a-first');
  });

  test('is refused to a join, and given to `clusters add` with its labels and credentials', async () => {
    const { fleet, web, found } = await discovering();
    const before = await fleet.mirror('deployer', 'web');
    await expect(offer(fleet, 'web', web)).rejects.toMatchObject({ status: 409 });
    await addClusterAsIs(fleet.context, 'web', parseKubeconfig(web.kubeconfig), { tier: 'one' });
    await sweep(fleet.context, {});
    const { slots } = await fleet.run({ resync: true });
    expect(await found()).toMatchObject({ origin: 'registered', labels: { env: 'prod', tier: 'one' } });
    expect(slots).toMatchObject([{ cluster: 'web', state: 'ready', generation: before.generation }]);
  });
});

test('the minimal rights cover a delivery until it has been removed', async () => {
  const fleet = await inMemory({ secrets: { s: { clusters: '*', metadata: { name: 'note' }, data: { k: 'v' } } } });
  const verbs = async () =>
    (await rbac(fleet.deps, { cluster: 'a', minimal: true })).manifests
      .flatMap(({ rules = [] }) => rules)
      .flatMap((rule) => (rule.resourceNames?.includes('note') ? rule.verbs : []));
  await fleet.run();
  await fleet.configure({});
  await fleet.run();
  expect(await verbs()).toEqual(['delete', 'get', 'patch']);
  await fleet.after('2h');
  await sweep(fleet.context, {});
  expect(await verbs()).toEqual([]);
});

describe('a join', () => {
  test('cannot choose its TLS name', async () => {
    const fleet = await inMemory({ settings });
    await expect(
      offer(fleet, 'b', fleet.deps.addCluster('b'), { tlsServerName: 'other.invalid' }),
    ).rejects.toMatchObject({
      status: 403,
      message: expect.stringContaining('tls-server-name'),
    });
  });

  test('cannot take a new name that the configuration lists', async () => {
    const fleet = await inMemory({
      settings,
      discover: [{ kind: 'argoCd', cluster: 'hub' }],
      credentials: {
        deployer: deployer(),
        listed: deployer({ clusters: ['a', 'minting'] }),
        rest: deployer({ clusters: '!env' }),
      },
      secrets: { s: { clusters: ['receiving'], metadata: { name: 'note' }, data: { k: 'v' } } },
    });
    await fleet.run();
    const b = fleet.deps.addCluster('b');
    for (const name of ['minting', 'receiving', 'hub']) {
      await expect(offer(fleet, name, b)).rejects.toMatchObject({
        status: 409,
        message: expect.stringMatching(/configuration names.*clusters add/),
      });
    }
    expect(await offer(fleet, 'b', b)).toMatchObject({ granted: true });
    expect(await offer(fleet, 'a', fleet.clusters.a)).toMatchObject({ granted: true });
  });
});

test('a cluster that is given a second name keeps the binding that it has', async () => {
  const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
  const serviceAccountToken = { namespace, name: 'deployer', create: true, bindings };
  const fleet = await inMemory({ credentials: { deployer: deployer({ serviceAccountToken }) } });
  const { objects, kubeconfig } = fleet.clusters.a;
  await fleet.run();
  const [binding] = objects.list(ROLE_BINDING);
  await addClusterAsIs(fleet.context, 'renamed', parseKubeconfig(kubeconfig), {});
  expect((await fleet.run()).slots.map(({ state }) => state)).toEqual(['ready', 'ready']);
  expect(objects.list(ROLE_BINDING)).toEqual([binding]);
});
