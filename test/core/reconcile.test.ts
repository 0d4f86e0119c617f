import { describe, expect, jest, test } from '@jest/globals';
import { MemoryQueue } from '../../lab/memory/queue.ts';
import { dispatch } from '../../shared/core/reconcile/dispatch.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { submitRequests } from '../../shared/core/store/requests.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { enrol } from '../../shared/features/clusters/enrol.ts';
import { carryOut } from '../../shared/features/commands/context.ts';
import { submitRequest } from '../../shared/features/commands/request.ts';
import { pause, resume, revoke, rollback, rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { Throttled } from '../../shared/model/errors.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

const credential = 'deployer';

test('plans, mints once, and renews at two thirds of what was granted', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer({ ttl: '48h' }) } });
  fleet.clusters.a.longestToken = HOUR;
  expect((await plan(fleet.deps)).steps.map(({ action }) => action)).toEqual(['repair', 'publish']);
  expect((await fleet.run()).slots).toMatchObject([{ credential, cluster: 'a', state: 'ready' }]);
  const first = await fleet.mirror();
  expect((await plan(fleet.deps)).steps).toEqual([]);
  await fleet.after('36m');
  expect(await fleet.mirror()).toEqual(first);
  await fleet.after('4m');
  const second = await fleet.mirror();
  expect(second.generation).not.toBe(first.generation);
  expect([fleet.works(first.token), fleet.works(second.token)]).toEqual([true, true]);
});

test('an earlier generation lives through the overlap and no longer', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer({ overlap: '1h' }) } });
  await fleet.run();
  const first = await fleet.mirror();
  expect((await rotate(fleet.context, { credential })).state).toBe('done');
  await fleet.after('59m');
  expect(fleet.works(first.token)).toBe(true);
  await fleet.after('1m');
  expect([fleet.works(first.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
  expect((await history(fleet.deps, { credential })).map(({ action }) => action)).toEqual([
    'configured',
    'minted',
    'rotated',
    'revoked',
  ]);
});

test('revoke-now kills every earlier generation; revoke kills all until resume', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } });
  await fleet.run();
  await rotate(fleet.context, { credential });
  expect((await rotate(fleet.context, { credential, revokeNow: true })).state).toBe('done');
  expect(fleet.anchors()).toHaveLength(1);
  expect(await revoke(fleet.context, { credential })).toMatchObject({ state: 'done', slots: [{ state: 'paused' }] });
  await fleet.after('2d');
  expect(fleet.anchors()).toEqual([]);
  expect(await resume(fleet.context, { credential })).toMatchObject({ state: 'done', slots: [{ state: 'ready' }] });
  expect(fleet.works((await fleet.mirror()).token)).toBe(true);
});

test('rollback puts the earlier value back, and refuses one that is dead', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } });
  await fleet.run();
  const first = await fleet.mirror();
  await rotate(fleet.context, { credential });
  const second = await fleet.mirror();
  expect((await rollback(fleet.context, { credential })).state).toBe('done');
  expect(await fleet.mirror()).toEqual(first);
  fleet.clusters.a.objects.delete(SECRET, { namespace: 'default', name: `tokenwheel-${second.generation}` });
  expect(await rollback(fleet.context, { credential })).toMatchObject({
    state: 'failing',
    slots: [{ reason: expect.stringContaining('revoked') }],
  });
  expect(await fleet.mirror()).toEqual(first);
});

test('a lost table mints and revokes nothing, and keeps a pause', async () => {
  const config = {
    credentials: { deployer: deployer({ overlap: '1h' }), other: deployer({ mirror: { field: 'kubeconfig' } }) },
  };
  const fleet = await inMemory(config);
  await fleet.run();
  await rotate(fleet.context, { credential });
  await pause(fleet.context, { credential: 'other' });
  const [anchors, { slots }] = [fleet.anchors(), await fleet.run()];
  await fleet.loseTable();
  await fleet.configure(config);
  await fleet.run();
  const after = await fleet.after('3h');
  expect(fleet.anchors()).toEqual(anchors);
  const facts = ({ state, generation, expiresAt, jti }) => ({ state, generation, expiresAt, jti });
  expect(after.slots.map(facts)).toEqual(slots.map(facts));
});

test('the brake holds a large removal until it is confirmed', async () => {
  const settings = { maxRemovals: 2 };
  const fleet = await inMemory({ settings, credentials: { deployer: deployer() } }, { names: ['a', 'b', 'c'] });
  await fleet.run();
  await fleet.configure({ settings });
  expect(await sweep(fleet.context, { confirm: true })).toMatchObject({
    removed: [],
    held: [],
    waiting: { length: 3 },
  });
  await fleet.after('1h');
  expect(await sweep(fleet.context)).toMatchObject({ removed: [], status: { heldRemovals: 3 } });
  expect(fleet.anchors()).toHaveLength(1);
  expect(await sweep(fleet.context, { confirm: true })).toMatchObject({ status: { slots: [], heldRemovals: 0 } });
  expect([fleet.anchors(), fleet.clusters.a.objects.list(SERVICE_ACCOUNT)]).toEqual([[], []]);
  expect(await fleet.deps.secrets.describe('tokenwheel/credentials/deployer/a')).toMatchObject({ deleted: true });
});

test('a request to a cluster that is down fails, and is finished when it returns', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } }, { names: ['a', 'b'] });
  await fleet.run();
  const first = await fleet.mirror();
  fleet.clusters.a.down = true;
  const answer = await rotate(fleet.context, { credential, revokeNow: true });
  expect(answer).toMatchObject({
    state: 'failing',
    slots: [{ state: 'failing' }, { state: 'ready' }],
    unreached: [{ cluster: 'a' }],
  });
  fleet.clusters.a.down = false;
  await fleet.after('1m');
  expect([fleet.works(first.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
});

test('throttling is waited out: nothing fails, and nothing is minted twice', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } });
  const { secrets, clock } = fleet.deps;
  for (const name of ['create', 'put', 'promote']) {
    const write = secrets[name].bind(secrets);
    let until;
    secrets[name] = (...args) =>
      clock.now() < (until ??= clock.now() + 10_000) ? Promise.reject(new Throttled(name)) : write(...args);
  }
  await fleet.run();
  expect((await rotate(fleet.context, { credential })).state).toBe('done');
  expect((await history(fleet.deps, { credential })).map(({ action }) => action)).toEqual([
    'configured',
    'minted',
    'rotated',
  ]);
  expect(fleet.anchors()).toHaveLength(2);
});

test('a renamed credential takes over its mirror before the old one is revoked', async () => {
  const settings = { removeAfter: '0s' };
  const mirror = { name: 'shared/{{cluster}}' };
  const fleet = await inMemory({ settings, credentials: { deployer: deployer({ mirror }) } });
  await fleet.run();
  const old = await fleet.mirror();
  await fleet.configure({ settings, credentials: { renamed: deployer({ mirror }) } });
  await fleet.run();
  expect((await sweep(fleet.context)).status.slots).toMatchObject([{ credential: 'renamed', state: 'ready' }]);
  expect([fleet.works(old.token), fleet.works((await fleet.mirror('renamed')).token)]).toEqual([false, true]);
});

test('what a changed declaration leaves behind goes in a later sweep', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer({ overlap: '0s' }) } });
  await fleet.run();
  const serviceAccountToken = { namespace: 'kube-system', name: 'moved', create: true };
  await fleet.configure({
    credentials: { deployer: deployer({ overlap: '0s', serviceAccountToken, mirror: { name: 'moved' } }) },
  });
  await fleet.run();
  await sweep(fleet.context);
  const accounts = () => fleet.clusters.a.objects.list(SERVICE_ACCOUNT).map(({ metadata }) => metadata.name);
  expect(accounts()).toEqual(['deployer', 'moved']);
  await fleet.after('1h');
  await sweep(fleet.context);
  expect([accounts(), fleet.anchors().length]).toEqual([['moved'], 1]);
  expect(await fleet.deps.secrets.describe('tokenwheel/credentials/deployer/a')).toMatchObject({ deleted: true });
});

describe('a value that a sweep could not try is tried at the next look', () => {
  const settings = { removeAfter: '24h' };
  const document = { settings, credentials: { deployer: deployer() } };

  test.each([
    ['paused', (fleet) => pause(fleet.context, { credential }), (fleet) => resume(fleet.context, { credential })],
    ['not wanted', (fleet) => fleet.configure({ settings }), (fleet) => fleet.configure(document)],
    [
      'failing',
      ({ deps }) => jest.spyOn(deps.secrets, 'read').mockImplementation(failingFor('deployer', deps.secrets)),
      () => jest.restoreAllMocks(),
    ],
  ])('its slot was %s', async (_state, begin, end) => {
    const fleet = await inMemory(document);
    await fleet.run();
    const { token } = await fleet.mirror();
    fleet.clusters.a.tokens.delete(token);
    await begin(fleet);
    await sweep(fleet.context);
    await end(fleet);
    expect((await fleet.after('5m')).slots).toMatchObject([{ state: 'ready' }]);
    expect(fleet.works((await fleet.mirror()).token)).toBe(true);
  });

  test('and is still renewed if it can never be read', async () => {
    const fleet = await inMemory(document);
    await fleet.run();
    const first = await fleet.mirror();
    jest.spyOn(fleet.deps.secrets, 'read').mockImplementation(failingFor('deployer', fleet.deps.secrets));
    await sweep(fleet.context);
    const { slots } = await fleet.after('20h');
    jest.restoreAllMocks();
    expect(slots[0].generation).not.toBe(first.generation);
  });

  function failingFor(name, secrets) {
    const read = Object.getPrototypeOf(secrets).read.bind(secrets);
    return (id, ...rest) => (id.includes(name) ? Promise.reject(new Error('the key is disabled')) : read(id, ...rest));
  }
});

test('a value that keeps dying is replaced with backoff', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } });
  await fleet.run();
  const times = [];
  for (let round = 0; round < 5; round++) {
    fleet.clusters.a.objects.delete(SECRET, fleet.anchors()[0].metadata);
    times.push((await fleet.run({ resync: true })).slots[0].state);
  }
  expect(times).toEqual(['ready', 'ready', 'ready', 'ready', 'pending']);
  expect((await fleet.after('1m')).slots[0].state).toBe('ready');
});

test.each(['clusters', 'inbox'])('a mirror cannot be named under %s/', async (folder) => {
  const fleet = await inMemory({
    credentials: { deployer: deployer({ mirror: { name: `tokenwheel/${folder}/a`, import: true } }) },
  });
  expect((await fleet.run()).slots).toMatchObject([
    { state: 'failing', reason: expect.stringContaining("tokenwheel's own") },
  ]);
  expect(fleet.anchors()).toEqual([]);
});

describe('a rotation too large for the write quota', () => {
  const wish = { action: 'rotate', urgent: true, reason: 'test', actor: 'test' };
  // Pacing goes by the number of slots named, so those in front need not exist.
  const scope = [
    ['a', Array.from({ length: 1800 }, (_, index) => `c${index}`)],
    ['b', [credential]],
  ];
  async function twoClusters() {
    const fleet = await inMemory({ credentials: { deployer: deployer() } }, { names: ['a', 'b'] });
    await fleet.run();
    return fleet;
  }

  test('is spread out, and still finishes', async () => {
    const { deps, context } = await twoClusters();
    const asked = deps.clock.now();
    const answer = await carryOut(context, scope, wish);
    expect(answer.outcomes.at(-1)).toMatchObject({ cluster: 'b', outcome: 'done' });
    expect(answer.outcomes[0]).toMatchObject({ credential: 'c0', outcome: 'refused' });
    expect(Date.parse(answer.slots.at(-1).issuedAt) - asked).toBe(12_000);
  });

  test('keeps a cluster out of the queue until its turn', async () => {
    const { deps } = await twoClusters();
    const queue = new MemoryQueue(deps.clock);
    await submitRequest({ ...deps, queue }, { id: 'all', scope }, wish);
    expect(queue.receive()).toMatchObject([{ cluster: 'a' }]);
    deps.clock.advance(12_000);
    expect(await dispatch(deps)).toContain('b');
  });

  test('gives way while the workers are behind', async () => {
    const { deps } = await twoClusters();
    await submitRequest(deps, { id: 'all', scope }, wish);
    const passAfter = async (waited) => {
      deps.clock.advance(waited);
      return (await reconcile(deps, 'b', deps.clock.now() + 55_000, { waited })).events.map(({ action }) => action);
    };
    expect([await passAfter(300_000), await passAfter(60_000)]).toEqual([[], ['rotated']]);
  });
});

test('an order to revoke a token of our access outlasts an add that lands during the pass', async () => {
  const fleet = await inMemory({}, { names: [] });
  const { deps, context } = fleet;
  const cluster = deps.addCluster('a');
  const admin = parseKubeconfig(cluster.kubeconfig);
  await addCluster(context, 'a', admin, {});
  await fleet.run();
  const options = { generation: deps.newId(), ttl: HOUR, labels: {} };
  const { token } = parseKubeconfig((await enrol(deps, 'a', admin, options)).kubeconfig);
  const order = { id: 'one', at: deps.clock.now(), actor: 'test', reason: 'leaked', action: 'revokeGeneration' };
  await submitRequests(deps, new Map([['a', { ...order, credentials: ['@access'], generation: options.generation }]]));
  let adding;
  const dial = deps.dial.bind(deps);
  deps.dial = async (...args) => {
    deps.dial = dial;
    await (adding ??= addCluster(context, 'a', admin, {}));
    return dial(...args);
  };
  await fleet.run();
  await fleet.after('5s');
  expect([adding !== undefined, cluster.userOf(token)]).toEqual([true, undefined]);
});
