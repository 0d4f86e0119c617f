import { expect, test } from '@jest/globals';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const READER = 'arn:aws:iam::111122223333:role/ci';
const shared = { mirror: { readers: [READER] } };
const policyOf = (fleet) => fleet.deps.secrets.getPolicy('tokenwheel/credentials/deployer/a');

async function mislabelled() {
  const fleet = await inMemory({ credentials: { deployer: deployer({ clusters: 'role=web', ...shared }) } });
  for (const role of ['web', 'wbe']) {
    await labelCluster(fleet.context, 'a', { role }, []);
    await fleet.run();
  }
  return fleet;
}

test('a later edit of the selector does not confirm a mistyped label', async () => {
  const fleet = await mislabelled();
  await fleet.configure({
    credentials: { deployer: deployer({ clusters: 'role in (web,edge)' }), other: deployer({ clusters: ['b'] }) },
  });
  await fleet.after('61m');
  expect(await sweep(fleet.context)).toMatchObject({
    removed: [],
    held: [{ reason: expect.stringContaining('a change of labels') }],
  });
});

test('a reader is dropped from a slot that is held for its label, and comes back with both', async () => {
  const fleet = await mislabelled();
  expect(await policyOf(fleet)).toContain(READER);
  await fleet.configure({ credentials: { deployer: deployer({ clusters: 'role=web' }) } });
  await fleet.run();
  expect(await policyOf(fleet)).toBeUndefined();
  await fleet.configure({ credentials: { deployer: deployer({ clusters: 'role=wbe', ...shared }) } });
  await fleet.run();
  expect(await policyOf(fleet)).toContain(READER);
});

test.each([
  ['stays if its successor names it', shared, true],
  ['goes if its successor does not', {}, false],
])('in a rename that fails, a reader %s', async (_title, sharing, stays) => {
  const fleet = await inMemory({ credentials: { deployer: deployer(shared) } });
  await fleet.run();
  await fleet.configure({
    credentials: { renamed: deployer({ serviceAccountToken: { namespace: 'default', name: 'none' }, ...sharing }) },
  });
  await fleet.run();
  expect((await policyOf(fleet)) !== undefined).toBe(stays);
});

test.each([
  ['tset', true],
  ['prdo', true],
  ['tset,tier=low', true],
  ['dev', false],
])('exceptNamespaces: %s, beside test, prod and web, fails the plan: %s', async (exceptNamespaces, fails) => {
  const fleet = await inMemory({});
  for (const name of ['test', 'prod', 'web']) fleet.clusters.a.objects.create(NAMESPACE, { metadata: { name } });
  await fleet.configure({
    secrets: {
      note: { clusters: '*', namespaces: '*', exceptNamespaces, metadata: { name: 'note' }, data: { a: 'b' } },
    },
  });
  expect((await plan(fleet.deps)).steps.some(({ action }) => action === 'fail')).toBe(fails);
});
