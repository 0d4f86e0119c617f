import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { deployer, inMemory } from './memory.ts';

/** Two clusters an hour after their first pass. Both slots of `web-ci` are delivered to `a`; it belongs to the team `web`. */
export async function watchedFleet(settings = {}) {
  const metadata = { namespace: 'default', name: 'from-{{sourceCluster}}' };
  const fleet = await inMemory(
    {
      settings,
      teams: { web: { clusters: '*', namespaces: ['default'] } },
      credentials: {
        deployer: deployer({ overlap: '4h' }),
        'web-ci': deployer({ ttl: '10h', serviceAccountToken: { namespace: 'default', name: 'web-ci', create: true } }),
      },
      secrets: { 'web-copy': { from: 'web-ci', clusters: ['a'], metadata } },
    },
    { names: ['a', 'b'] },
  );
  await fleet.run();
  await fleet.after('1h');
  return { ...fleet, snapshot: () => loadSnapshot(fleet.deps) };
}

/** `hub` may be offline, and has been since it got a ten-hour token from `edge`, in one Secret and in a fan-out. */
export async function hubAway(time = '9h40m') {
  const fleet = await inMemory(
    {
      settings: { mayBeOffline: ['hub'] },
      credentials: { deployer: deployer({ clusters: ['edge'], ttl: '10h' }) },
      secrets: {
        one: { from: 'deployer', clusters: ['hub'], metadata: { namespace: 'default', name: 'one' } },
        many: { from: 'deployer', clusters: ['hub'], namespaces: ['shop-*'], metadata: { name: 'many' } },
      },
    },
    { names: ['hub', 'edge'] },
  );
  for (const name of ['shop-1', 'shop-2']) fleet.clusters.hub.objects.create(NAMESPACE, { metadata: { name } });
  await fleet.run();
  fleet.clusters.hub.down = true;
  await fleet.after(time);
  return { ...fleet, snapshot: () => loadSnapshot(fleet.deps) };
}

export function withStatus(snapshot, parts) {
  return { ...snapshot, status: { ...snapshot.status, ...parts } };
}

/** A delivery to 300 namespaces of the cluster `a`, two of which refuse it, as the status lists it. */
export function fannedOut() {
  const pull = { name: 'pull', cluster: 'a', section: 'secrets', credential: 'deployer', sourceCluster: 'a' };
  const failing = { ...pull, state: 'failing', reason: 'the quota is used up' };
  return [
    { ...failing, id: '*/pull', namespaces: { total: 300, ready: 298, pending: 0, failing: 2, removing: 0 } },
    ...['shop', 'till'].map((namespace) => ({ ...failing, id: `${namespace}/pull`, namespace })),
  ];
}
