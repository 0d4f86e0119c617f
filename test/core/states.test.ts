import { describe, expect, test } from '@jest/globals';
import { definition as reconcileFunction } from '../../functions/reconcile.ts';
import { dispatch } from '../../shared/core/reconcile/dispatch.ts';
import { clusterStandingOf } from '../../shared/core/status/cluster.ts';
import { deliveryStatusOf } from '../../shared/core/status/delivery.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { slotStatusOf } from '../../shared/core/status/slot.ts';
import { wake } from '../../shared/core/store/schedule.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { DAY, HOUR, MINUTE, timestamp } from '../../shared/model/duration.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { secretsStored } from '../support/inventory.ts';
import { deployer, inMemory } from '../support/memory.ts';

const NOW = 100 * DAY;
const ago = (time) => NOW - time;
const containing = (text) => expect.stringContaining(text);

describe('a cluster', () => {
  const fleet = {
    seats: new Map(),
    clusters: new Map([
      ['a', { name: 'a' }],
      ['roaming', { name: 'roaming' }],
    ]),
    config: { settings: { resync: 10 * MINUTE, settle: MINUTE, mayBeOffline: ({ name }) => name === 'roaming' } },
  };
  const [seen, silent] = [
    { cluster: {}, server: 'https://a' },
    { cluster: {}, failure: { reason: 'no answer', unreachable: true } },
  ];
  test.each(
    [
      ['checked 35 minutes ago', 'a', seen, { checkedAt: ago(35 * MINUTE) }, 'ready'],
      ['checked 36 minutes ago', 'a', seen, { checkedAt: ago(36 * MINUTE) }, 'failing', 'is the schedule running?'],
      [
        'whose format 1 resync is 7 hours late',
        'a',
        seen,
        { resyncAt: ago(7 * HOUR) },
        'failing',
        'is the schedule running?',
      ],
      ['whose pass cannot record its work', 'a', seen, { checkedAt: NOW, broken: 'too large' }, 'failing', 'too large'],
      ['just added', 'a', undefined, { since: ago(MINUTE) }, 'pending', 'first pass'],
      [
        'added long ago, and never reached',
        'a',
        seen,
        { since: ago(HOUR), dueAt: NOW },
        'failing',
        'is the schedule running?',
      ],
      ['that does not answer', 'a', silent, { checkedAt: ago(DAY), dueAt: NOW }, 'failing', 'no answer'],
      [
        'that may be offline, and is being tried',
        'roaming',
        silent,
        { checkedAt: ago(DAY), dueAt: NOW },
        'offline',
        'no answer',
      ],
      [
        'that may be offline, and is not being tried',
        'roaming',
        silent,
        { dueAt: ago(HOUR) },
        'failing',
        'is the schedule running?',
      ],
    ].map(([title, name, record, schedule, state, reason]) => ({ title, name, record, schedule, state, reason })),
  )('$title is $state', ({ name, record, schedule, state, reason }) => {
    expect(clusterStandingOf(fleet, name, { record }, { schedule, now: NOW })).toMatchObject({
      state,
      reason: reason && containing(reason),
    });
  });
});

const READY = { name: 'a', state: 'ready', settle: MINUTE };
const current = { generation: 'new', number: 2, arn: 'arn', issuedAt: ago(HOUR), expiresAt: NOW + HOUR };
const slotRecord = (more) => ({ declared: 'd', replaced: [], condemned: [], current, ...more });
const waiting = (since, limit) => ({ waiting: { reason: 'a finalizer', since: ago(since), limit } });
const certificate = (life, left) => ({
  current: { ...current, expiresAt: NOW + left, certificate: { from: NOW + left - life, to: NOW + left } },
});

describe('a slot', () => {
  const expired = { current: { ...current, expiresAt: NOW } };
  test.each([
    ['with a working value', {}, { state: 'ready', generation: 'new', atRisk: undefined }],
    ['that has waited 10 minutes', waiting(10 * MINUTE), { state: 'pending' }],
    [
      'that has waited 11 minutes',
      waiting(11 * MINUTE),
      { state: 'failing', reason: containing('after 10m: a finalizer') },
    ],
    ['that has waited 11 minutes of its own 30', waiting(11 * MINUTE, 30 * MINUTE), { state: 'pending' }],
    [
      'that expired while it waited',
      { ...expired, ...waiting(MINUTE) },
      { state: 'failing', reason: containing('expired') },
    ],
    [
      'that expired while it was paused',
      { ...expired, paused: 'paused' },
      { state: 'failing', reason: containing('resume') },
    ],
    ['being revoked', { paused: 'revoked', purge: {} }, { state: 'pending', reason: 'revoking', generation: 'new' }],
    [
      'that is revoked',
      { paused: 'revoked', refused: ['new'], renewAt: NOW },
      {
        state: 'paused',
        reason: containing('revoked'),
        generation: undefined,
        expiresAt: undefined,
        renewAt: undefined,
      },
    ],
    ['resumed, and not yet minted again', { refused: ['new'] }, { state: 'pending', expiresAt: undefined }],
    ["whose value is a former cluster's", { current: { ...current, former: 'a@1' } }, { state: 'pending' }],
    [
      'whose 90-day certificate has 15 days left',
      certificate(90 * DAY, 15 * DAY),
      { warning: undefined, atRisk: undefined },
    ],
    [
      'whose 90-day certificate has 5 days left',
      certificate(90 * DAY, 5 * DAY),
      { state: 'ready', warning: containing('certificate expires'), atRisk: true },
    ],
    [
      'whose 10-day certificate has 5 days left',
      certificate(10 * DAY, 5 * DAY),
      { warning: undefined, atRisk: undefined },
    ],
    [
      'whose 10-day certificate has 2 days left',
      certificate(10 * DAY, 2 * DAY),
      { warning: containing('certificate expires'), atRisk: true },
    ],
  ])('%s', (_title, record, status) => {
    expect(
      slotStatusOf(READY, 'ci', { declared: 'd', declaration: {}, source: kinds.access }, slotRecord(record), NOW),
    ).toMatchObject(status);
  });
});

describe('a delivery', () => {
  const stamp = { arn: 'arn', number: 2, generation: 'new' };
  const behind = { holds: { arn: 'arn', number: 1, generation: 'old' }, ...waiting(MINUTE) };
  const empty = (since) => [{ tried: undefined, holds: undefined, newSince: ago(since) }, { current: undefined }];
  test.each([
    ['that holds the working value', {}, {}, { state: 'ready' }],
    [
      'that holds an expired value',
      {},
      { current: { ...current, expiresAt: NOW } },
      { state: 'failing', reason: containing('expired') },
    ],
    [
      'that holds a revoked value',
      {},
      { paused: 'revoked', refused: ['new'] },
      { state: 'failing', reason: containing('revoked') },
    ],
    ['that is behind', behind, {}, { state: 'pending' }],
    [
      'that is behind, on a revoked value',
      behind,
      { refused: ['old'] },
      { state: 'failing', reason: containing('revoked') },
    ],
    [
      'that is behind, on an expired value',
      { ...behind, contains: { generation: 'old', expiresAt: NOW } },
      {},
      { state: 'failing' },
    ],
    [
      'that has the new value, and is rolling out',
      { ...behind, contains: { generation: 'new' } },
      { refused: ['old'] },
      { state: 'pending' },
    ],
    [
      'whose pods still have a value that is ending',
      { ...behind, contains: { generation: 'new' } },
      { replaced: [{ generation: 'old', issuedAt: ago(2 * HOUR), expiresAt: NOW + MINUTE }] },
      { state: 'pending', atRisk: true, expiresAt: timestamp(NOW + MINUTE) },
    ],
    [
      'that has waited too long',
      waiting(2 * MINUTE, MINUTE),
      {},
      { state: 'failing', reason: containing('a finalizer') },
    ],
    ['whose slot has no value yet', ...empty(MINUTE), { state: 'pending' }],
    ['whose slot has had no value for an hour', ...empty(HOUR), { state: 'failing' }],
    [
      'whose certificate is ending',
      {},
      certificate(90 * DAY, 5 * DAY),
      { state: 'ready', warning: containing('certificate expires') },
    ],
  ])('%s', (_title, record, source, status) => {
    const wanted = { declared: 'd', from: { cluster: 'a', credential: 'ci' }, kind: { section: 'secrets' }, place: {} };
    const stored = { declared: 'd', tried: stamp, holds: stamp, ...record };
    expect(deliveryStatusOf(READY, wanted, stored, { record: slotRecord(source) }, NOW)).toMatchObject(status);
  });
});

const config = {
  credentials: { deployer: deployer() },
  secrets: { copy: { from: 'deployer', metadata: { name: 'copy' } } },
};
const statesIn = ({ clusters, slots, deliveries }) =>
  new Set([...clusters, ...slots, ...deliveries].map(({ state }) => state));

test('everything is failing after 7 hours with no pass, and ready after the next', async () => {
  const fleet = await inMemory(config);
  await fleet.run();
  fleet.deps.clock.advance(7 * HOUR);
  expect(statesIn(await loadStatus(fleet.deps))).toEqual(new Set(['failing']));
  expect(statesIn(await fleet.run())).toEqual(new Set(['ready']));
});

test('a pass that cannot record its work fails its cluster and is counted, until one can', async () => {
  const fleet = await inMemory(config);
  const { deps } = fleet;
  await fleet.run();
  const put = deps.table.put.bind(deps.table);
  deps.table.put = (row, expected) =>
    row.partition === 'state' ? Promise.reject(new Error('Item size has exceeded')) : put(row, expected);
  deps.clock.advance(20 * HOUR);
  await wake(deps, ['a']);
  const counts = [];
  const invocation = { ports: deps, remaining: () => MINUTE, count: (...metric) => counts.push(metric) };
  await reconcileFunction.work({ Records: [{ messageId: '1', body: '{"cluster":"a"}' }] }, invocation);
  expect(counts).toEqual([['FailingClusters', 1]]);
  expect((await loadStatus(deps)).clusters).toContainEqual(
    expect.objectContaining({ name: 'a', state: 'failing', reason: containing('Item size') }),
  );
  deps.table.put = put;
  expect(statesIn(await fleet.after('1m'))).toEqual(new Set(['ready']));
});

test('revoke is done though it leaves the delivery failing', async () => {
  const fleet = await inMemory(config);
  await fleet.run();
  expect(await revoke(fleet.context, { credential: 'deployer' })).toMatchObject({
    state: 'done',
    deliveries: [{ state: 'failing' }],
  });
});

describe('what is owed', () => {
  test('is retried at every tick for a day, and raises the alarm meanwhile', async () => {
    const fleet = await inMemory({ credentials: { deployer: deployer({ ttl: '72h' }) } });
    await fleet.run();
    fleet.clusters.a.down = true;
    expect((await rotate(fleet.context, { credential: 'deployer', revokeNow: true })).outcomes).toMatchObject([
      { outcome: 'owed' },
    ]);
    const dueAfterAMinute = async (wait) => {
      for (let round = 0; round < 6; round++) await fleet.after(wait);
      fleet.deps.clock.advance(MINUTE);
      return (await dispatch(fleet.deps)).includes('a');
    };
    expect(await dueAfterAMinute('1h')).toBe(true);
    expect((await loadStatus(fleet.deps)).owed).toMatchObject([{ state: 'failing' }]);
    expect(await dueAfterAMinute('4h')).toBe(false);
  });

  /** `a` has tokenwheel's own access and a token, and its name then moves to `b`. */
  async function moved(ttl = '30d') {
    const fleet = await inMemory({ ...config, credentials: { deployer: deployer({ ttl }) } }, { names: [] });
    const [a, b] = ['a', 'b'].map((name) => fleet.deps.addCluster(name));
    const add = (cluster) => addCluster(fleet.context, 'a', parseKubeconfig(cluster.kubeconfig), {});
    await add(a);
    await fleet.run();
    const working = () => [...a.tokens.keys()].filter((token) => a.userOf(token)).length;
    const { former } = await add(b);
    await fleet.run();
    const events = async (action) =>
      (await history(fleet.deps))
        .filter((event) => event.action === action)
        .map(({ credential }) => credential)
        .sort();
    return {
      ...fleet,
      a,
      b,
      add,
      working,
      former: former.name,
      events,
      copy: (cluster) => cluster.objects.peek(SECRET, { namespace: 'default', name: 'copy' }),
    };
  }

  test('by a former cluster waits for removeAfter and the sweep, and then all of it goes', async () => {
    const fleet = await moved();
    await sweep(fleet.context);
    expect([fleet.working(), fleet.copy(fleet.a) !== undefined]).toEqual([2, true]);
    await fleet.after('61m');
    const { status } = await sweep(fleet.context);
    expect([fleet.working(), fleet.copy(fleet.a), status.owed, needsAttention(status)]).toEqual([
      0,
      undefined,
      [],
      false,
    ]);
    expect(await secretsStored({ ...fleet, name: 'tokenwheel' })).toEqual(['credentials/deployer/a', 'logins/a']);
  });

  test('by a former cluster is handed back when the name is, and the other is cleaned up instead', async () => {
    const fleet = await moved();
    await fleet.add(fleet.a);
    await fleet.run();
    await fleet.after('61m');
    const { status } = await sweep(fleet.context);
    expect([statesIn(status), status.owed]).toEqual([new Set(['ready']), []]);
    expect([fleet.copy(fleet.a) !== undefined, fleet.copy(fleet.b)]).toEqual([true, undefined]);
    expect(fleet.a.userOf((await fleet.mirror()).token)).toBeDefined();
  });

  test('by a former cluster is ended by rotating the one credential', async () => {
    const fleet = await moved();
    expect((await rotate(fleet.context, { credential: 'deployer', revokeNow: true })).state).toBe('done');
    expect((await loadStatus(fleet.deps)).owed).toMatchObject([{ credential: '@access' }]);
    expect(fleet.working()).toBe(1);
  });

  test('by a former cluster is found again after a lost table', async () => {
    const fleet = await moved();
    await fleet.loseTable();
    await fleet.configure({ credentials: { deployer: deployer({ ttl: '30d' }) } });
    expect((await fleet.run()).owed).toMatchObject([{ credential: '@access', server: 'https://a.invalid' }]);
    expect(await rotateAll(fleet.context, { revokeNow: true })).toMatchObject({ state: 'done', notYet: [] });
    expect(fleet.working()).toBe(0);
  });

  test('by a cluster that is gone is listed until --abandon, which history records', async () => {
    const fleet = await moved();
    fleet.a.down = true;
    const confirm = async () => true;
    expect((await removeCluster(fleet.context, fleet.former, { confirm })).state).toBe('unfinished');
    expect((await loadStatus(fleet.deps)).owed).toHaveLength(2);
    expect((await removeCluster(fleet.context, fleet.former, { confirm, abandon: true })).state).toBe('done');
    expect([(await loadStatus(fleet.deps)).owed, await fleet.events('abandoned')]).toEqual([
      [],
      ['@access', 'deployer'],
    ]);
  });

  test('by a cluster that is gone is listed until it expires, or for seven days', async () => {
    const fleet = await moved('48h');
    fleet.a.down = true;
    await fleet.after('2h');
    await sweep(fleet.context);
    expect((await fleet.after('3d')).owed).toMatchObject([{ credential: '@access', state: 'failing' }]);
    expect([(await fleet.after('5d')).owed, await fleet.events('abandoned')]).toEqual([[], ['@access']]);
  });

  test('is not forgotten when a cluster leaves together with its login', async () => {
    const fleet = await inMemory(config);
    await fleet.run();
    const { generation } = await fleet.mirror();
    await fleet.deps.secrets.remove('tokenwheel/clusters/a');
    await fleet.after('10m');
    await fleet.after('61m');
    const { status } = await sweep(fleet.context);
    expect(status).toMatchObject({ clusters: [], slots: [], deliveries: [], owed: [{ generation, state: 'offline' }] });
    expect((await rotateAll(fleet.context, { revokeNow: true })).notYet).toMatchObject([{ credential: 'deployer' }]);
    expect((await fleet.after('24h')).owed).toEqual([]);
  });
});

test('a renamed credential stays until the new one is ready, and then until its delivery has moved', async () => {
  const settings = { removeAfter: '0s' };
  const fleet = await inMemory({ settings, ...config });
  await fleet.run();
  const { token } = await fleet.mirror();
  const rename = async (namespace, data) => {
    const credentials = { renamed: deployer({ serviceAccountToken: { namespace, name: 'deployer', create: true } }) };
    await fleet.configure({
      settings,
      credentials,
      secrets: { copy: { from: 'renamed', metadata: { name: 'copy' }, data } },
    });
    return (await sweep(fleet.context, { confirm: true })).waiting.map(({ reason }) => reason);
  };
  expect(await rename('defualt')).toEqual([containing('the credential renamed')]);
  expect(await rename('default', { key: '{{labels.missing}}' })).toEqual([containing('the delivery copy')]);
  expect(fleet.works(token)).toBe(true);
  expect([await rename('default'), fleet.works(token)]).toEqual([[], false]);
});

test('an edited selector that selects nothing waits for --confirm, and a label that takes little away does not', async () => {
  const settings = { removeAfter: '0s' };
  const declare = (clusters) => ({ settings, credentials: { deployer: deployer({ clusters }), other: deployer() } });
  const fleet = await inMemory(declare('!retired'));
  await fleet.run();
  await fleet.configure(declare('retired'));
  expect((await sweep(fleet.context)).held).toMatchObject([{ reason: containing('selects no cluster') }]);
  await fleet.configure(declare('!retired'));
  await fleet.run();
  await fleet.deps.secrets.tag('tokenwheel/clusters/a', { 'label:retired': 'yes' });
  await fleet.after('10m');
  expect((await sweep(fleet.context)).removed).toHaveLength(1);
});
