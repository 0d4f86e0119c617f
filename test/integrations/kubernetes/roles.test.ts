import { expect, test } from '@jest/globals';
import { run } from '../../../shared/features/apply/run.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { resourceOf } from '../../../shared/integrations/kubernetes/tokens/roles.ts';
import { CLUSTER_ROLE, ROLE_BINDING } from '../../../shared/model/kube.ts';
import { recording } from '../../support/deliveries.ts';
import { deployer, inMemory } from '../../support/memory.ts';

function bound(name, ...bindings) {
  return deployer({ serviceAccountToken: { namespace: 'default', name, create: true, bindings } });
}
const to = (clusterRole, namespace = 'default') => ({ clusterRole, namespaces: [namespace] });
const toRole = (role) => ({ role, namespaces: ['default'] });
const boundRoles = ({ clusters }) => clusters.a.objects.list(ROLE_BINDING).map(({ roleRef }) => roleRef.name);

test.each([
  ['a mistyped role', to('edti'), 'the ClusterRole "edti" does not exist. Did you mean "edit"?'],
  ['an unknown role', to('operator'), 'the ClusterRole "operator" does not exist. Create it, or name another.'],
  [
    'a ClusterRole named as a Role',
    toRole('edit'),
    'the Role "default/edit" does not exist. For the ClusterRole, write clusterRole: edit.',
  ],
  ['a missing namespace', to('edit', 'wbe'), 'the namespace wbe does not exist. Create it, or name another.'],
])('%s fails the slot and gets no binding, and the other bindings are still made', async (_case, binding, reason) => {
  const fleet = await inMemory({ credentials: { deployer: bound('ci', binding, to('view')) } });
  expect((await fleet.run()).slots).toMatchObject([{ state: 'failing', reason }]);
  expect(boundRoles(fleet)).toEqual(['view']);
});

test('a Role that is named as a ClusterRole is pointed out', async () => {
  const fleet = await inMemory({ credentials: { deployer: bound('ci', to('operator')) } });
  fleet.clusters.a.objects.create(resourceOf({ namespace: 'default', name: '' }), {
    metadata: { namespace: 'default', name: 'operator' },
  });
  expect((await fleet.run()).slots).toMatchObject([
    { reason: expect.stringContaining('For the Role, write role: operator.') },
  ]);
});

test('a role that is deleted later fails the slot, which goes on renewing, until the role is back', async () => {
  const fleet = await inMemory({ credentials: { deployer: { ...bound('ci', to('edit')), ttl: '1h' } } });
  const { objects } = fleet.clusters.a;
  await fleet.run();
  const first = await fleet.mirror();
  objects.delete(CLUSTER_ROLE, { name: 'edit' });
  expect((await fleet.after('50m')).slots).toMatchObject([
    { state: 'failing', reason: expect.stringContaining('"edit" does not exist') },
  ]);
  expect((await fleet.mirror()).generation).not.toBe(first.generation);
  objects.create(CLUSTER_ROLE, { metadata: { name: 'edit' } });
  expect((await fleet.run({ resync: true })).slots).toMatchObject([{ state: 'ready' }]);
});

test('a pass reads each role once, however many slots bind it', async () => {
  const credentials = { a: bound('a', to('edit'), to('view')), b: bound('b', to('edit', 'kube-system')) };
  const fleet = await inMemory({ credentials });
  await fleet.run();
  const { deps, calls } = recording(fleet.deps);
  await run({ ...fleet.context, deps }, { resync: true });
  expect(calls.filter((call) => call.endsWith(' clusterroles'))).toEqual(['get clusterroles', 'get clusterroles']);
});

test('a binding stays until its successor to a Role is ready, and that one is put back when it is deleted', async () => {
  const fleet = await inMemory({ credentials: { deployer: bound('ci', to('view')) } });
  const { objects } = fleet.clusters.a;
  const kindsAfterSweep = async () => {
    await fleet.run({ resync: true });
    await fleet.after('2h');
    await sweep(fleet.context);
    return objects.list(ROLE_BINDING).map(({ roleRef }) => roleRef.kind);
  };
  await fleet.run();
  await fleet.configure({ credentials: { deployer: bound('ci', toRole('view')) } });
  expect(await kindsAfterSweep()).toEqual(['ClusterRole']);
  objects.create(
    { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' },
    { metadata: { namespace: 'default', name: 'view' } },
  );
  expect(await kindsAfterSweep()).toEqual(['Role']);
  objects.delete(ROLE_BINDING, objects.list(ROLE_BINDING)[0].metadata);
  expect(await kindsAfterSweep()).toEqual(['Role']);
});
