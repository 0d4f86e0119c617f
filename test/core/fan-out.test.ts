import { loadInventory } from '../../shared/core/members/inventory.ts';
import { dispatch } from '../../shared/core/reconcile/dispatch.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { storeConfiguration } from '../../shared/features/apply/apply.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import { describe, expect, test } from '@jest/globals';
import { checkConfig } from '../../shared/config/load.ts';
import { loadHistory } from '../../shared/core/history/history.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { LacksRight, Refused } from '../../shared/model/errors.ts';
import { NAMESPACE, SECRET, secretFields, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { recording, resync } from '../support/deliveries.ts';
import { deployer, inMemory } from '../support/memory.ts';

const TEAMS = ['t1', 't2', 't3', 't4'];

function configWith(entry = {}, settings = {}) {
  const token = { from: 'deployer', clusters: ['b'], namespaces: 'team', metadata: { name: 'token' }, ...entry };
  return {
    settings,
    credentials: { deployer: deployer({ clusters: ['a'], overlap: '1m' }) },
    secrets: entry === null ? {} : { token },
  };
}

/** A token from the cluster a, for the labelled namespaces of b. `before` may prepare b. */
async function fannedOut(entry = {}, { before = (_cluster) => {}, settings = {} } = {}) {
  const wheel = await inMemory({}, { names: ['a', 'b'] });
  const { objects } = wheel.clusters.b;
  const add = (name, labels = { team: name }) => objects.create(NAMESPACE, { metadata: { name, labels } });
  for (const name of TEAMS) add(name);
  before(wheel.clusters.b);
  const declare = (next) => wheel.configure(configWith(next, settings));
  await declare(entry);
  const status = await wheel.run();
  return {
    ...wheel,
    objects,
    status,
    add,
    declare,
    label: (name, labels) => objects.patch(NAMESPACE, { name }, { metadata: { labels } }),
    holders: (name = 'token') =>
      objects.list(SECRET, { fieldSelector: `metadata.name=${name}` }).map(({ metadata }) => metadata.namespace),
    tokenIn: (namespace) => secretFields(objects.get(SECRET, { namespace, name: 'token' })).token,
    sweepAfter: async (duration, options = {}) => (await wheel.after(duration), sweep(wheel.context, options)),
    /** Renews the token, and waits until the earlier one may be revoked. Gives whether it still works. */
    async earlierSurvivesRenewal() {
      const { token } = await wheel.mirror();
      await wheel.after('17h');
      expect((await wheel.mirror()).token).not.toBe(token);
      await wheel.after('11m');
      await wheel.after('11m');
      return wheel.works(token);
    },
  };
}

function intercept(cluster, verb, around) {
  const open = cluster.kube.bind(cluster);
  cluster.kube = (...login) => {
    const kube = open(...login);
    return { ...kube, [verb]: (...call) => around(() => kube[verb](...call), ...call) };
  };
}

function refuseWritesIn(cluster, namespace, verb) {
  intercept(cluster, verb, (call, _resource, { metadata }) =>
    metadata.namespace === namespace ? Promise.reject(new Refused(403, `exceeded quota in ${namespace}`)) : call(),
  );
}

describe('the choice of namespaces', () => {
  test.each([
    [{ namespaces: 'team' }, TEAMS],
    [{ namespaces: 'team in (t1,t3)' }, ['t1', 't3']],
    [{ namespaces: '!team' }, ['default', 'kube-system']],
    [{ namespaces: ['t1', 'def*'] }, ['default', 't1']],
    [{ namespaces: '*', exceptNamespaces: ['kube-*', 't2'] }, ['default', 't1', 't3', 't4']],
    [{ namespaces: ['t*'], exceptNamespaces: 'team=t4' }, ['t1', 't2', 't3']],
  ])('%j', async (entry, expected) => {
    const { holders, status } = await fannedOut(entry);
    expect(holders()).toEqual(expected);
    const counts = { total: expected.length, ready: expected.length, pending: 0, failing: 0, removing: 0 };
    expect(status.deliveries).toEqual([expect.objectContaining({ id: '*/token', state: 'ready', namespaces: counts })]);
  });

  test('templates name the namespace', async () => {
    const { objects } = await fannedOut({ metadata: { name: 'token-{{namespace}}' }, data: { in: '{{namespace}}' } });
    for (const namespace of TEAMS)
      expect(secretFields(objects.get(SECRET, { namespace, name: `token-${namespace}` }))).toEqual({ in: namespace });
  });

  test('a new namespace gets it with one write, a terminating one is skipped, and an idle resync writes nothing', async () => {
    const { add, objects, deps, holders } = await fannedOut();
    add('t5');
    const ending = objects.create(NAMESPACE, { metadata: { name: 't6', labels: { team: 'x' }, finalizers: ['a/b'] } });
    objects.delete(NAMESPACE, ending.metadata);
    const [first, second] = [recording(deps), recording(deps)];
    await resync(first.deps, 'b');
    await resync(second.deps, 'b');
    expect(holders()).toEqual([...TEAMS, 't5']);
    expect(first.calls.filter((call) => !/^(get|list)/.test(call))).toEqual(['create secrets']);
    expect(second.calls).toEqual(['get namespaces', 'list namespaces', 'list secrets', 'list secrets']);
  });

  test('history hears of it once, with a count', async () => {
    const { deps } = await fannedOut();
    const delivered = (await loadHistory(deps, 0)).filter(({ action }) => action === 'delivered');
    expect(delivered.map(({ reason }) => reason)).toEqual(['in 4 namespaces: it is missing']);
  });

  test.each([
    [{ metadata: { namespace: 'web', name: 'x' } }, /metadata.namespace: `namespaces` says where/],
    [{ namespaces: undefined, exceptNamespaces: ['a'] }, /no `namespaces` to leave these out of/],
    [{ namespaces: undefined, data: { a: '{{namespace}}' } }, /is for a Secret with `namespaces`/],
    [{ namespaces: ['Web'] }, /"Web" is not a namespace's name or a glob/],
    [{ namespaces: 'web-*' }, /is not a selector/],
    [{ serviceAccounts: ['default'] }, /pulls only with a Secret of type/],
    [{ format: 'dockerConfig' }, /gives no registry login/],
  ])('validate refuses %j', (entry, message) => {
    expect(() => checkConfig({ version: 1, ...configWith(entry) }, 'test', kinds)).toThrow(message);
  });
});

describe('the receipt', () => {
  const squat = ({ objects }) => objects.create(SECRET, { metadata: { namespace: 't2', name: 'token' } });

  test('is given when every namespace has moved', async () => {
    const wheel = await fannedOut();
    expect(await wheel.earlierSurvivesRenewal()).toBe(false);
    for (const namespace of TEAMS) expect(wheel.works(wheel.tokenIn(namespace))).toBe(true);
  });

  test.each([
    ['a conflict', squat, /t2\/token exists and is not ours/],
    ['a quota', (cluster) => refuseWritesIn(cluster, 't2', 'create'), /exceeded quota/],
  ])('does not wait for a namespace that %s has kept empty, which fails alone', async (_cause, before, reason) => {
    const wheel = await fannedOut({}, { before });
    expect(wheel.status.deliveries).toMatchObject([
      { id: '*/token', state: 'failing', namespaces: { total: 4, ready: 3, failing: 1 } },
      { id: 't2/token', namespace: 't2', state: 'failing', reason: expect.stringMatching(reason) },
    ]);
    expect(await wheel.earlierSurvivesRenewal()).toBe(false);
  });

  test('does not wait when no namespace is picked', async () => {
    expect(await (await fannedOut({ namespaces: 'nobody' })).earlierSurvivesRenewal()).toBe(false);
  });

  test('waits for a namespace that is stuck on the earlier value, until it is deleted', async () => {
    const wheel = await fannedOut();
    const { token } = await wheel.mirror();
    refuseWritesIn(wheel.clusters.b, 't2', 'apply');
    expect(await wheel.earlierSurvivesRenewal()).toBe(true);
    expect((await loadStatus(wheel.deps)).slots[0].heldBy).toEqual(['token in b']);
    wheel.objects.delete(NAMESPACE, wheel.objects.get(NAMESPACE, { name: 't2' }).metadata);
    await wheel.after('11m');
    expect(wheel.works(token)).toBe(false);
  });

  test.each([
    ['a namespace that is no longer picked', (wheel) => wheel.label('t2', { team: null })],
    ['an entry that was dropped', (wheel) => wheel.declare(null)],
  ])('waits for %s, until its Secret is removed', async (_what, drop) => {
    const wheel = await fannedOut();
    const { token } = await wheel.mirror();
    await drop(wheel);
    expect(await wheel.earlierSurvivesRenewal()).toBe(true);
    await wheel.sweepAfter('1h');
    await wheel.after('11m');
    expect(wheel.holders()).not.toContain('t2');
    expect(wheel.works(token)).toBe(false);
  });

  test('passes from a single Secret to the fan-out that takes it in, and back', async () => {
    const single = { namespaces: undefined, metadata: { namespace: 't1', name: 'token' } };
    const wheel = await fannedOut(single);
    await wheel.declare({});
    expect(await wheel.earlierSurvivesRenewal()).toBe(false);
    await wheel.declare(single);
    await wheel.run();
    const { status } = await wheel.sweepAfter('2h');
    expect(status.deliveries).toMatchObject([{ id: 't1/token', state: 'ready' }]);
    expect(await wheel.earlierSurvivesRenewal()).toBe(false);
    expect(await wheel.deps.table.query('receipts')).toHaveLength(1);
  });
});

describe('removal', () => {
  test('each namespace counts against the brake', async () => {
    const wheel = await fannedOut({}, { settings: { maxRemovals: 3 } });
    for (const name of TEAMS) wheel.label(name, { team: null });
    await wheel.after('11m');
    const { held, status } = await wheel.sweepAfter('2h');
    expect([held.length, wheel.holders()]).toEqual([4, TEAMS]);
    expect(status.deliveries).toMatchObject([{ state: 'removing', namespaces: { total: 4, removing: 4 } }]);
    await wheel.sweepAfter('1m', { confirm: true });
    expect(wheel.holders()).toEqual([]);
  });

  test('a deleted namespace is no removal', async () => {
    const wheel = await fannedOut({}, { settings: { maxRemovals: 0 } });
    wheel.objects.delete(NAMESPACE, wheel.objects.get(NAMESPACE, { name: 't1' }).metadata);
    expect((await plan(wheel.deps)).steps).toEqual([]);
    const { held, waiting, removed, status } = await wheel.sweepAfter('11m');
    expect([held, waiting, removed]).toEqual([[], [], []]);
    expect(status.deliveries).toMatchObject([{ state: 'ready', namespaces: { total: 3 } }]);
  });

  test('a namespace that fails holds up no other', async () => {
    const wheel = await fannedOut({}, { before: (cluster) => refuseWritesIn(cluster, 't2', 'create') });
    wheel.label('t1', { team: null });
    await wheel.after('11m');
    await wheel.sweepAfter('2h');
    expect(wheel.holders()).toEqual(['t3', 't4']);
  });

  test.each([
    ['short', async (call) => (await call()).slice(0, 3), []],
    [
      'refused',
      () => Promise.reject(new LacksRight('cannot list namespaces')),
      [expect.stringMatching(/list namespaces.*clusters add b/)],
    ],
  ])(
    'a list of namespaces that is %s removes nothing, and the Secrets are still renewed',
    async (_how, list, found) => {
      const wheel = await fannedOut();
      intercept(wheel.clusters.b, 'list', (call, resource) => (resource === NAMESPACE ? list(call) : call()));
      await wheel.after('17h');
      const { status } = await wheel.sweepAfter('2h');
      expect(TEAMS.map(wheel.tokenIn)).toEqual(Array(4).fill((await wheel.mirror()).token));
      expect(status.findings.map(({ reason }) => reason)).toEqual(found);
    },
  );

  test.each([
    ['taem', /selects no namespace/],
    ['t1', /"t1" is read as a label. To name the namespace, write \[t1\]/],
    [['t1', 't2', 't3', 't44'], /names the namespace "t44", which does not exist. Did you mean "t4"/],
  ])('the typo %j is told by plan, and its removals wait to be confirmed', async (namespaces, reason) => {
    const wheel = await fannedOut();
    const { document } = checkConfig({ version: 1, ...configWith({ namespaces }) }, 'test', kinds);
    expect((await plan(wheel.deps, document)).warnings).toEqual([
      { cluster: 'b', reason: expect.stringMatching(reason) },
    ]);
    await wheel.declare({ namespaces });
    await wheel.run();
    expect((await wheel.sweepAfter('2h')).held.length).toBeGreaterThan(0);
    expect(wheel.holders()).toEqual(TEAMS);
  });

  test('a new name replaces the old one namespace by namespace', async () => {
    const wheel = await fannedOut();
    refuseWritesIn(wheel.clusters.b, 't2', 'create');
    await wheel.declare({ metadata: { name: 'next' } });
    await wheel.run();
    await wheel.sweepAfter('2h');
    expect([wheel.holders(), wheel.holders('next')]).toEqual([['t2'], ['t1', 't3', 't4']]);
  });

  test('a dropped entry leaves no record and no receipt', async () => {
    const wheel = await fannedOut();
    await wheel.declare(null);
    await wheel.run();
    const { status, removed } = await wheel.sweepAfter('2h');
    expect([removed.length, status.deliveries, await wheel.deps.table.query('receipts')]).toEqual([4, [], []]);
  });
});

test('plan gives one step for all the namespaces that fare alike', async () => {
  const wheel = await fannedOut(null);
  const { document } = checkConfig({ version: 1, ...configWith() }, 'test', kinds);
  const { steps, totals } = await plan(wheel.deps, document);
  expect(steps.map(({ action, objects }) => [action, objects.map(({ name }) => name)])).toEqual([
    ['deliver', TEAMS.map((namespace) => `${namespace}/token`)],
  ]);
  expect([totals.deliveries, wheel.holders()]).toEqual([4, []]);
});

describe('pull secrets', () => {
  async function pulling() {
    const wheel = await fannedOut(null);
    const login = { username: 'AWS', password: 'p:w', registry: 'one.example, two.example' };
    await wheel.deps.secrets.create({
      name: 'login',
      text: JSON.stringify(login),
      versionId: 'v'.repeat(32),
      tags: {},
    });
    const given = { t1: [{ name: 'theirs' }], t2: [{ name: 'pull' }], t3: undefined };
    for (const [namespace, imagePullSecrets] of Object.entries(given))
      wheel.objects.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'default' }, imagePullSecrets });
    const pull = { from: 'login', clusters: ['b'], namespaces: Object.keys(given), metadata: { name: 'pull' } };
    const declare = async (entry) => {
      const secrets = entry
        ? { pull: { ...pull, format: 'dockerConfig', serviceAccounts: ['default'], ...entry } }
        : {};
      await wheel.configure({ credentials: { login: { secretsManager: { name: 'login' } } }, secrets });
      return wheel.run();
    };
    await declare({});
    const accounts = () => wheel.objects.list(SERVICE_ACCOUNT, { fieldSelector: 'metadata.name=default' });
    const entries = () => accounts().map(({ imagePullSecrets = [] }) => imagePullSecrets.map(({ name }) => name));
    return { ...wheel, declare, accounts, entries };
  }

  test("are laid out for the kubelet, and join other people's entries", async () => {
    const { objects, entries } = await pulling();
    const secret = objects.get(SECRET, { namespace: 't1', name: 'pull' });
    const login = { username: 'AWS', password: 'p:w', auth: btoa('AWS:p:w') };
    expect(secret.type).toBe('kubernetes.io/dockerconfigjson');
    expect(JSON.parse(secretFields(secret)['.dockerconfigjson'])).toEqual({
      auths: { 'one.example': login, 'two.example': login },
    });
    expect(entries()).toEqual([['theirs', 'pull'], ['pull'], ['pull']]);
  });

  test.each([
    ['the account is no longer named', { serviceAccounts: undefined }, [['theirs'], ['pull'], []]],
    ['the entry is dropped', null, [['theirs'], ['pull'], []]],
  ])('only our own entries go when %s', async (_when, entry, expected) => {
    const wheel = await pulling();
    await wheel.declare(entry);
    await wheel.sweepAfter('2h');
    expect(wheel.entries()).toEqual(expected);
    expect(wheel.accounts().flatMap(({ metadata }) => Object.keys(metadata.annotations ?? {}))).toEqual([]);
  });

  test('an account that does not exist is waited for, and then fails', async () => {
    const wheel = await pulling();
    await wheel.declare({ namespaces: 'team' });
    const { deliveries } = await wheel.after('2m');
    expect(deliveries[1]).toMatchObject({
      namespace: 't4',
      state: 'failing',
      reason: expect.stringMatching(/t4\/default/),
    });
  });
});

describe('a new namespace', () => {
  test.each([
    ['by default', {}, 60],
    ['as set', { namespaceResync: '20s' }, 20],
  ])(
    'gets its Secret at the next check, %s, and a check that finds none reads no Secret',
    async (_how, settings, seconds) => {
      const { deps, add, holders } = await fannedOut({}, { settings });
      const { deps: watched, calls } = recording(deps);
      const tick = async () => {
        deps.clock.advance(seconds * 1000);
        for (const cluster of await dispatch(deps)) await reconcile(watched, cluster, deps.clock.now() + 60_000);
      };
      await tick();
      expect(calls).toEqual(['get namespaces', 'list namespaces']);
      add('t5');
      await tick();
      expect(holders()).toContain('t5');
    },
  );

  test.each([1, 20, 59])("is seen by a stack's tick within 75 s of a pass at second %i", async (second) => {
    const { deps, add, holders } = await fannedOut();
    await storeConfiguration(deps, { ...(await loadInventory(deps)).applied, by: 'stack' }, 'test');
    await reconcile(deps, 'b', deps.clock.now() + 60_000);
    add('t5');
    for (let waited = 60 - second, step = waited; waited <= 75; waited += step = 60) {
      deps.clock.advance(step * 1000);
      for (const cluster of await dispatch(deps)) await reconcile(deps, cluster, deps.clock.now() + 60_000);
    }
    expect(holders()).toContain('t5');
  });
});

test('uninstall takes two calls for each namespace whose account pulls with the Secret', async () => {
  const wheel = await inMemory({});
  const { objects } = wheel.clusters.a;
  for (let index = 0; index < 1000; index++) {
    const name = `shop-${index}`;
    objects.create(NAMESPACE, { metadata: { name } });
    if (!objects.peek(SERVICE_ACCOUNT, { namespace: name, name: 'default' }))
      objects.create(SERVICE_ACCOUNT, { metadata: { namespace: name, name: 'default' } });
  }
  const data = { '.dockerconfigjson': '{"auths":{}}' };
  const pull = {
    clusters: '*',
    namespaces: ['shop-*'],
    metadata: { name: 'pull' },
    data,
    serviceAccounts: ['default'],
  };
  await wheel.configure({ secrets: { pull } });
  await wheel.run();
  const left = () => [
    objects.list(SECRET, { fieldSelector: 'metadata.name=pull' }).length,
    objects.list(SERVICE_ACCOUNT, {}).filter(({ imagePullSecrets = [] }) => imagePullSecrets.length > 0).length,
  ];
  expect(left()).toEqual([1000, 1000]);
  const { deps, calls } = recording(wheel.deps);
  expect((await uninstall({ ...wheel.context, deps }, { confirm: async () => true })).state).toBe('done');
  expect(left()).toEqual([0, 0]);
  expect(calls.length).toBeLessThan(2030);
});
