import { expect, test } from '@jest/globals';
import { rbac } from '../../shared/features/rights/rbac.ts';
import { grantIn } from '../../shared/model/grant.ts';
import { SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';

const settings = { rights: 'minimal' };
const secret = (more) => ({ clusters: '*', metadata: { namespace: 'default', name: 'app' }, ...more });

async function rightsIn({ deps }, wanted) {
  const [policy] = (await rbac(deps, { cluster: 'a' })).manifests;
  return grantIn(policy).rights.filter(wanted);
}

test('a legacy token Secret may have only the name that its entry gives', async () => {
  const annotations = { 'kubernetes.io/service-account.name': 'ci' };
  const app = secret({
    type: 'kubernetes.io/service-account-token',
    metadata: { namespace: 'default', name: 'app', annotations },
  });
  const world = await inMemory({ settings, secrets: { app } });
  const legacy = await rightsIn(world, ({ verb, only }) => verb === 'create' && only?.secretKind?.includes('token:ci'));
  expect(legacy.map(({ name }) => name)).toEqual(['app']);
});

test('a fan-out to listed namespaces lists the pods of those alone', async () => {
  const app = secret({
    metadata: { name: 'app' },
    namespaces: ['a', 'web-*'],
    data: { a: 'b' },
    restart: ['deployment/web'],
  });
  const world = await inMemory({ settings, secrets: { app } });
  expect((await rightsIn(world, ({ resource }) => resource === 'pods')).map(({ namespace }) => namespace)).toEqual([
    'a',
    'web-*',
  ]);
});

test('removing a pull Secret asks for no account but its own', async () => {
  const data = { '.dockerconfigjson': '{"auths":{}}' };
  const app = secret({ type: 'kubernetes.io/dockerconfigjson', data, serviceAccounts: ['puller'] });
  const world = await inMemory({ settings, secrets: { app } });
  world.clusters.a.objects.create(SERVICE_ACCOUNT, { metadata: { namespace: 'default', name: 'puller' } });
  await world.run();
  await world.configure({ settings });
  const patches = await rightsIn(
    world,
    ({ verb, resource, namespace }) => verb === 'patch' && resource === 'serviceaccounts' && namespace === 'default',
  );
  expect(patches.map(({ name }) => name)).toEqual(['puller']);
});

test('an `adopt` entry that would read every Secret is refused', async () => {
  const adopt = [{ kind: 'ClusterRegistrationToken', clusters: '*' }];
  await expect(inMemory({ settings, adopt })).rejects.toThrow(/could still read every Secret/);
});

test('under full rights, `rbac` binds the service account in an EKS cluster, and under minimal ones a group', async () => {
  const { deps } = await inMemory({ clusters: { prod: { eks: { name: 'prod', region: 'eu-west-1' } } } });
  const subjectOf = async (minimal) =>
    (await rbac(deps, { cluster: 'prod', minimal })).manifests.at(-1).subjects[0].kind;
  expect([await subjectOf(false), await subjectOf(true)]).toEqual(['ServiceAccount', 'Group']);
});
