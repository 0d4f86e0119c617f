import { expect, test } from '@jest/globals';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { visit } from '../../shared/features/commands/visit.ts';
import { CLUSTER_ROLE, NAMESPACE } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';
import { configurationOf } from './configurations.ts';
import { attemptsOf, furnish, notRefused, USES } from './outside.ts';

// policy.lab.test.ts holds a real server to the same configuration and the same attempts.
test('the twin lets every pass through under `rights: minimal`, and refuses what a real server refuses', async () => {
  const at = (use) => `ns-${use}`;
  const config = configurationOf(
    at,
    () => true,
    ([first]) => first,
  );
  const world = await inMemory({ ...config, settings: { rights: 'minimal' } }, { names: [] });
  const { deps, context } = world;
  const twin = Object.assign(deps.addCluster('hub'), { enforcesRights: true });
  const wheel = {
    at,
    deps,
    cluster: { kube: twin.kube(twin.adminToken) },
    steal: async () => (await visit(deps, 'hub')).connection.kube,
  };
  for (const name of [...USES.map(at), 'kube-public']) twin.objects.create(NAMESPACE, { metadata: { name } });
  twin.objects.create(CLUSTER_ROLE, { metadata: { name: 'system:discovery' } });
  await furnish(wheel);
  await addCluster(context, 'hub', { endpoint: { server: twin.server }, token: twin.adminToken }, {});
  const { clusters, slots, deliveries } = await world.run();
  expect([...clusters, ...slots, ...deliveries].filter(({ state }) => state === 'failing')).toEqual([]);
  expect([clusters[0].rights, slots.length, deliveries.length]).toEqual(['minimal', 2, 4]);
  expect(await notRefused(await attemptsOf(wheel))).toEqual({});
});
