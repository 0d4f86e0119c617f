import { expect, test } from '@jest/globals';
import { MemoryTable } from '../../lab/memory/table.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { loadAllStates } from '../../shared/core/members/states.ts';
import { pendingRemovals } from '../../shared/features/plan/pending-removals.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const confirmed = { confirm: async () => true };
const credentials = { deployer: deployer() };
const copy = { from: 'deployer', clusters: ['a'], metadata: { name: 'copy-{{sourceCluster}}' } };
const copies = (fleet) =>
  fleet.clusters.a.objects.list(SECRET, { fieldSelector: 'type=Opaque' }).map(({ metadata }) => metadata.name);

test('refuses a configured cluster, and one through which another is reached', async () => {
  const spoke = { kubeconfigSecret: { cluster: 'a', namespace: 'default', name: 'spoke' } };
  const fleet = await inMemory({ clusters: { spoke } });
  await expect(removeCluster(fleet.context, 'spoke', confirmed)).rejects.toThrow(/configured cluster/);
  await expect(removeCluster(fleet.context, 'a', confirmed)).rejects.toThrow(/spoke can only be reached through a/);
});

test('after a lost table it asks for a run, and does not call finding nothing done', async () => {
  const fleet = await inMemory({ credentials });
  await fleet.run();
  fleet.deps.table = new MemoryTable();
  await expect(uninstall(fleet.context, confirmed)).rejects.toThrow(/the table is new.*tokenwheel run/);
  await fleet.configure({ credentials });
  await fleet.after('10m');
  expect((await uninstall(fleet.context, confirmed)).state).toBe('done');
  expect(fleet.anchors()).toEqual([]);
});

test('leaves what else is unwanted in other clusters to the sweep', async () => {
  const other = { clusters: ['a'], metadata: { name: 'other' }, data: { key: 'text' } };
  const fleet = await inMemory({ credentials, secrets: { copy, other } }, { names: ['a', 'b'] });
  await fleet.run();
  await fleet.configure({ credentials, secrets: { copy } });
  await removeCluster(fleet.context, 'b', confirmed);
  expect(copies(fleet).sort()).toEqual(['copy-a', 'other']);
});

test('an uninstall that is cut off at one write to the table or another is finished by the next', async () => {
  for (let writes = 0, cut = true; cut; writes += 4) {
    const fleet = await inMemory({ credentials, secrets: { copy } }, { names: ['a', 'b'] });
    await fleet.run();
    const { table } = fleet.deps;
    const put = table.put;
    let left = writes;
    table.put = (...args) => (left-- > 0 ? put.apply(table, args) : Promise.reject(new Error('cut off')));
    await uninstall(fleet.context, confirmed).catch(() => undefined);
    cut = left < 0;
    table.put = put;

    expect((await uninstall(fleet.context, confirmed)).state).toBe('done');
    expect([fleet.anchors('a'), fleet.anchors('b'), copies(fleet)]).toEqual([[], [], []]);
    expect(await fleet.deps.secrets.list({})).toEqual([]);
    expect(await fleet.after('1h')).toMatchObject({ clusters: [], slots: [], deliveries: [] });
  }
});

async function withOwnAccess(...names) {
  const fleet = await inMemory({ credentials }, { names: [] });
  const { endpoint, adminToken: token } = fleet.deps.addCluster('a');
  const add = (name) => addCluster(fleet.context, name, { endpoint, token }, {});
  for (const name of names) await add(name);
  await fleet.run();
  return { ...fleet, add };
}

test('the preview keeps the access account that another name of the cluster uses', async () => {
  const fleet = await withOwnAccess('edge', 'egde');
  const accessIn = async (name) =>
    (await removeCluster(fleet.context, name, confirmed)).steps.find(({ kind }) => kind === 'access');
  expect(await accessIn('egde')).toMatchObject({ action: 'keep', detail: expect.stringMatching(/^edge uses it too/) });
  expect(await accessIn('edge')).toMatchObject({ action: 'delete' });
});

test('the login that a repeated add replaces is no removal of the next apply', async () => {
  const fleet = await withOwnAccess('edge');
  await fleet.add('edge');
  const { deps } = fleet;
  const states = await loadAllStates(deps);
  expect(pendingRemovals(deps, await loadInventory(deps), states)).toEqual([]);
  expect(states.get('edge').slots.get('@access').retired).toHaveLength(1);
});
