import { expect, test } from '@jest/globals';
import { checkConfig } from '../../shared/config/load.ts';
import { revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { Refused } from '../../shared/model/errors.ts';
import { NAMESPACE, ROLE_BINDING, SECRET } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';
import { secretManifest } from '../support/objects.ts';

const teams = (limits = {}) => ({ web: { clusters: '*', namespaces: ['web', 'api'], roles: ['edit'], ...limits } });
const token = (namespace, more = {}, rest = {}) => ({
  clusters: '*',
  serviceAccountToken: { namespace, name: 'app', create: true, ...more },
  ...rest,
});

async function fleetOf(config, names = ['a']) {
  const fleet = await inMemory({}, { names });
  for (const { objects } of Object.values(fleet.clusters))
    for (const name of ['web', 'api']) objects.create(NAMESPACE, { metadata: { name } });
  const play = async (next) => (await fleet.configure(next), fleet.run());
  const planOf = (next) => plan(fleet.deps, checkConfig({ version: 1, ...next }, 'test', fleet.deps.kinds).document);
  await play(config);
  return { ...fleet, play, planOf, objects: fleet.clusters.a.objects };
}

test('a former namespace that cannot be listed stops no renewal, no revocation and no withdrawal', async () => {
  const bindings = [{ clusterRole: 'edit', namespaces: ['api'] }];
  const fleet = await fleetOf({
    teams: teams({ maxTtl: '24h' }),
    credentials: { 'web-app': token('web', { bindings }) },
  });
  const list = fleet.objects.list.bind(fleet.objects);
  fleet.objects.list = (resource, options) => {
    if (resource.kind === 'Secret' && options?.namespace === 'web') throw new Refused(403, 'forbidden');
    return list(resource, options);
  };
  await fleet.play({ teams: teams({ maxTtl: '24h', roles: undefined }), credentials: { 'web-app': token('api') } });
  expect(list(ROLE_BINDING, { namespace: 'api' })).toEqual([]);
  for (let hours = 0; hours < 30; hours += 5) await fleet.after('5h');
  const renewed = (await fleet.mirror('web-app')).token;
  expect(fleet.works(renewed)).toBe(true);
  await revoke(fleet.context, { credential: 'web-app' });
  await fleet.after('11s');
  expect(fleet.works(renewed)).toBe(false);
});

test('a slot whose lost binding cannot be deleted gets no new value', async () => {
  const fleet = await fleetOf({
    teams: teams(),
    credentials: { 'web-app': token('web', { bindings: [{ clusterRole: 'edit', namespaces: ['web'] }] }) },
  });
  const { generation } = await fleet.mirror('web-app');
  fleet.objects.delete = () => {
    throw new Refused(403, 'forbidden');
  };
  expect(
    (await fleet.play({ teams: teams({ roles: undefined }), credentials: { 'web-app': token('web') } })).slots,
  ).toMatchObject([
    { state: 'failing', generation, reason: expect.stringMatching(/no new value while it has rights outside/) },
  ]);
});

test('plan names the token that a shorter maxTtl ends, and its successor has time to arrive', async () => {
  const credentials = { 'web-app': token('web') };
  const fleet = await fleetOf({ teams: teams(), credentials });
  const { generation, token: first } = await fleet.mirror('web-app');
  await fleet.after('2h');
  const shorter = { teams: teams({ maxTtl: '1h' }), credentials };
  expect((await fleet.planOf(shorter)).steps.flatMap(({ objects = [] }) => objects)).toContainEqual({
    action: 'revoke',
    kind: 'Token',
    name: generation,
  });
  await fleet.play(shorter);
  await fleet.after('9m');
  expect(fleet.works(first)).toBe(true);
  await fleet.after('11m');
  await fleet.after('11s');
  expect([first, (await fleet.mirror('web-app')).token].map((value) => fleet.works(value))).toEqual([false, true]);
});

test('a value that was read from a lost namespace is taken back, and delivered no more', async () => {
  const reading = (namespace, limits, names) => ({
    teams: teams({ sources: ['kubernetesSecret'], ...limits }),
    credentials: { 'web-db': { clusters: '*', kubernetesSecret: { namespace, name: 'db' } } },
    secrets: Object.fromEntries(
      names.map((name) => [`web-${name}`, { from: 'web-db', metadata: { namespace: 'web', name } }]),
    ),
  });
  const fleet = await fleetOf({});
  const inWeb = () => fleet.objects.list(SECRET, { namespace: 'web' }).map(({ metadata }) => metadata.name);
  fleet.objects.create(SECRET, secretManifest('api', 'db', { key: 'theirs' }));
  await fleet.play(reading('api', {}, ['first']));
  expect(inWeb()).toEqual(['first']);
  const { deliveries } = await fleet.play(reading('web', { namespaces: ['web'] }, ['first', 'second']));
  expect([inWeb(), deliveries.map(({ state }) => state)]).toEqual([[], ['failing', 'failing']]);
  fleet.objects.create(SECRET, secretManifest('web', 'db', { key: 'its own' }));
  expect((await fleet.after('11m')).deliveries.map(({ state }) => state)).toEqual(['ready', 'ready']);
});

test("an outage does not use up a borrowing team's time for its rollout", async () => {
  const copy = {
    from: 'admin',
    clusters: ['b'],
    metadata: { namespace: 'web', name: 'copy' },
    restart: ['deployment/none'],
  };
  const fleet = await fleetOf(
    {
      teams: teams({ from: ['admin'] }),
      credentials: { admin: token('api', {}, { clusters: ['a'], overlap: '0s' }) },
      secrets: { 'web-copy': copy },
    },
    ['a', 'b'],
  );
  const { token: first } = await fleet.mirror('admin');
  const { b } = fleet.clusters;
  fleet.deps.clusters.delete(b.server);
  await rotate(fleet.context, { credential: 'admin' });
  await fleet.after('3h');
  fleet.deps.clusters.set(b.server, b);
  for (const wait of ['11m', '9m', '11s']) await fleet.after(wait, { resync: true });
  expect(fleet.works(first)).toBe(true);
  for (const wait of ['1m', '11s']) await fleet.after(wait);
  expect(fleet.works(first)).toBe(false);
});

test('a team that is removed does not keep what was lent to it', async () => {
  const credentials = { admin: token('api') };
  const copy = { from: 'admin', metadata: { namespace: 'web', name: 'copy' }, onRemove: 'keep' };
  const fleet = await fleetOf({ teams: teams({ from: ['admin'] }), credentials, secrets: { 'web-copy': copy } });
  await fleet.play({ credentials });
  await fleet.after('61m');
  await sweep(fleet.context);
  expect(fleet.objects.list(SECRET, { namespace: 'web' })).toEqual([]);
});
