import { beforeAll, describe, expect, test } from '@jest/globals';
import { statusResult } from '../../cli/output/status.ts';
import { summaryOf } from '../../cli/output/tables.ts';
import { errorOf } from '../../shared/adapters/kube/errors.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { submitRequest } from '../../shared/features/commands/request.ts';
import { pause, resume, revoke } from '../../shared/features/credentials/orders.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { filterStatus } from '../../shared/features/monitor/filter.ts';
import { metricsText } from '../../shared/features/monitor/metrics.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { HOUR, MINUTE } from '../../shared/model/duration.ts';
import { InputError } from '../../shared/model/errors.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';
import { fannedOut, hubAway, watchedFleet, withStatus } from '../support/troubled.ts';

const linesOf = (snapshot, options) => statusResult(snapshot, options).text.map((line) => line.replace(/  +/g, ' | '));

let healthy, outage;
beforeAll(async () => {
  const fleet = await watchedFleet();
  healthy = await fleet.snapshot();
  fleet.clusters.b.down = true;
  await fleet.after('1h');
  outage = await fleet.snapshot();
});

describe('status', () => {
  test('of a healthy fleet says so, then lists it', () => {
    expect(linesOf(healthy).slice(0, 7)).toEqual([
      'Nothing needs attention.',
      ' | clusters | 2 ready',
      ' | slots | 4 ready',
      ' | deliveries | 2 ready',
      expect.stringMatching(/^Outage margin: /),
      '',
      expect.stringMatching(/^CLUSTER/),
    ]);
    expect(statusResult(healthy)).toMatchObject({ json: healthy.status, failing: false });
  });

  test("leads with what fails, and tells a cluster's trouble once", () => {
    const lines = linesOf(outage);
    expect(lines[0]).toBe('Failing: 1 cluster, 2 slots.');
    expect(lines.slice(6, 9)).toEqual([
      'NEEDS ATTENTION | CLUSTER | STATE | AFFECTS | REASON',
      'cluster b | b | failing | 2 slots | https://b.invalid refused the connection',
      '',
    ]);
    expect(lines.filter((line) => line.endsWith('its cluster is failing'))).toHaveLength(2);
    expect(statusResult(outage).failing).toBe(true);
  });

  test('says that passes have stopped long before any cluster counts as failing, and not while they are idle', async () => {
    const fleet = await watchedFleet();
    fleet.deps.clock.advance(8 * MINUTE);
    expect(linesOf(await fleet.snapshot())[0]).toBe('Nothing needs attention.');
    fleet.deps.clock.advance(8 * MINUTE);
    const stalled = await fleet.snapshot();
    expect(needsAttention(stalled.status)).toBe(false);
    expect(linesOf(stalled)[0]).toBe('Passes have stopped: nothing is being renewed.');
  });

  test('tells once that passes have stopped, keeps the last known causes, and counts only clusters as clusters', async () => {
    const lost = deployer({ clusters: ['a'], serviceAccountToken: { namespace: 'default', name: 'nobody' } });
    const secrets = { copy: { from: 'deployer', metadata: { name: 'copy' } } };
    const fleet = await inMemory({ credentials: { deployer: deployer(), lost }, secrets }, { names: ['a', 'b', 'c'] });
    await fleet.run();
    fleet.clusters.b.down = true;
    await fleet.after('1h');
    fleet.deps.clock.advance(30 * HOUR);
    const snapshot = await loadSnapshot(fleet.deps);
    const [summary, attention] = linesOf(snapshot).join('\n').split('\n\n');
    expect(summary).toContain('Failing: 3 clusters, 4 slots, 3 deliveries.');
    expect(attention.split('\n').slice(1)).toEqual([
      expect.stringMatching(
        /^passes \| - \| stopped \| 3 clusters, 4 slots, 3 deliveries \| no pass has .*tokenwheel run/,
      ),
      expect.stringMatching(/^cluster b .* last known: https:..b.invalid refused the connection$/),
      expect.stringMatching(/^slot lost .* last known: the service account default.nobody does not exist/),
    ]);
    expect(linesOf(snapshot).join() + metricsText(snapshot) + JSON.stringify(snapshot.status)).not.toContain('@aws');
  });

  test('fails when the work outside clusters does, and does not call that a cluster', async () => {
    const fleet = await watchedFleet();
    fleet.deps.clock.advance(11 * MINUTE);
    fleet.deps.secrets.list = () => Promise.reject(new Error('AccessDenied'));
    await reconcile(fleet.deps, '@aws', fleet.deps.clock.now() + MINUTE);
    const snapshot = await fleet.snapshot();
    expect(linesOf(snapshot).slice(0, 2)).toEqual(['The work outside clusters is failing.', ' | clusters | 2 ready']);
    expect(linesOf(snapshot)).toContain('work outside clusters | failing | AccessDenied');
    const fails = (filter) => needsAttention(filterStatus(snapshot, filter));
    expect([{}, { cluster: '@aws' }, { cluster: 'a' }].map(fails)).toEqual([true, true, false]);
  });

  test('calls what an offline hub holds at risk, and then expired, until the hub is back', async () => {
    const fleet = await hubAway();
    expect(linesOf(await fleet.snapshot())).toEqual(
      expect.arrayContaining([
        '3 deliveries hold a value that expires soon.',
        expect.stringMatching(/^delivery many \| hub \| at risk \| .*expires at .*refused the connection$/),
      ]),
    );
    await fleet.after('1h');
    expect(linesOf(await fleet.snapshot())[0]).toBe('3 deliveries hold a value that has expired.');
    fleet.clusters.hub.down = false;
    await fleet.run({ resync: true });
    expect(linesOf(await fleet.snapshot())[0]).toBe('Nothing needs attention.');
  });

  test('after a bare resume still has a slot revoked, though its revoke was only queued', async () => {
    const fleet = await watchedFleet();
    await pause(fleet.context, {});
    const order = { action: 'revoke', actor: 'test', reason: 'leaked' };
    await submitRequest(fleet.deps, { id: 'queued', scope: [['b', ['deployer']]] }, order);
    fleet.deps.clock.advance(MINUTE);
    const answer = await resume(fleet.context, {});
    expect(answer).toMatchObject({ state: 'done', stillRevoked: [{ credential: 'deployer', cluster: 'b' }] });
    expect((await fleet.run()).slots.map(({ state }) => state)).toEqual(['ready', 'ready', 'paused', 'ready']);
  });

  test('calls a slot revoked, at risk or expired when it is', async () => {
    const fleet = await watchedFleet();
    await revoke(fleet.context, { credential: 'deployer', cluster: 'a' });
    await pause(fleet.context, { credential: 'web-ci', cluster: 'b' });
    await fleet.after('8h');
    expect(linesOf(await fleet.snapshot())).toEqual(
      expect.arrayContaining([
        '1 delivery holds a value that expires soon.',
        '2 warnings.',
        expect.stringMatching(/^slot deployer \| a \| revoked \| /),
        expect.stringMatching(/^slot web-ci \| b \| at risk \| .*`tokenwheel resume web-ci --cluster b`/),
      ]),
    );
    fleet.deps.clock.advance(2 * HOUR);
    await fleet.run();
    expect(linesOf(await fleet.snapshot())).toEqual(
      expect.arrayContaining([
        '1 slot has expired.',
        expect.stringMatching(/^slot web-ci \| b \| expired \| /),
        expect.stringMatching(
          /^delivery web-copy \| a \| expired \| default\/from-b from b \| .*expired.*is paused.*resume web-ci --cluster b`/,
        ),
      ]),
    );
  });

  test('shows a delivery to many namespaces as one line and its exceptions, and counts each namespace once', () => {
    const snapshot = withStatus(healthy, { deliveries: fannedOut() });
    const lines = linesOf(snapshot);
    expect([lines[0], lines[3]]).toEqual(['Failing: 2 deliveries.', ' | deliveries | 2 failing, 298 ready']);
    expect(lines.slice(7, 10).map((line) => line.split(' | ')[3])).toEqual([
      '*/pull (2 failing, 298 ready)',
      'shop/pull',
      'till/pull',
    ]);
    expect(summaryOf(snapshot.status).at(-1)).toMatch(/298 of 300 deliveries\.$/);
  });

  test('counts the namespaces of a real fan-out, also while its cluster is offline', async () => {
    const fleet = await inMemory({
      settings: { mayBeOffline: '*' },
      credentials: { deployer: deployer() },
      secrets: { pull: { from: 'deployer', namespaces: ['shop-*'], metadata: { name: 'pull' } } },
    });
    for (const name of ['shop-1', 'shop-2', 'shop-3'])
      fleet.clusters.a.objects.create(NAMESPACE, { metadata: { name } });
    const row = async () => linesOf(await loadSnapshot(fleet.deps)).at(-1);
    await fleet.run();
    expect(await row()).toContain('pull | a | ready | */pull (3 ready)');
    fleet.clusters.a.down = true;
    await fleet.after('1h');
    expect(await row()).toContain('pull | a | offline | */pull (3 offline)');
  });

  test('warns of a slot that was revoked at a source that cannot revoke', () => {
    const reason = 'its values cannot be revoked, and work until they expire; none is minted until `tokenwheel resume`';
    const slots = [{ credential: 'ecr', cluster: '@aws', state: 'paused', reason }];
    expect(linesOf(withStatus(healthy, { slots }))[0]).toBe('1 warning.');
  });

  test('on a terminal, keeps the summary of a large fleet in sight and says what it leaves out', () => {
    const [slot] = healthy.status.slots;
    const slots = Array.from({ length: 500 }, (_, n) => ({ ...slot, credential: `c${n}`, state: 'failing' }));
    const lines = linesOf(withStatus(healthy, { slots }), { brief: true });
    expect(lines.length).toBeLessThan(30);
    expect(lines.slice(-3)).toEqual(['... and 482 more', '', expect.stringContaining('--all for all 504 rows')]);
  });
});

describe('its filters', () => {
  const shown = (filter, snapshot = outage) => {
    const { clusters, slots, deliveries } = filterStatus(snapshot, filter);
    return [
      ...clusters.map(({ name }) => name),
      ...slots.map(({ credential, cluster }) => `${credential}@${cluster}`),
      ...deliveries.map(({ id }) => id),
    ].join(' ');
  };

  test.each([
    [{ cluster: 'b' }, 'b deployer@b web-ci@b'],
    [{ credential: 'deployer' }, 'a b deployer@a deployer@b'],
    [{ team: 'web' }, 'a b web-ci@a web-ci@b default/from-a default/from-b'],
    [{ state: 'failing' }, 'b deployer@b web-ci@b'],
    [{ team: 'web', state: 'failing' }, 'b web-ci@b'],
    [{ cluster: 'a', state: 'failing' }, ''],
  ])('%j', (filter, expected) => {
    expect(shown(filter)).toBe(expected);
  });

  test('find a delivery by the state of any of its namespaces', () => {
    const snapshot = withStatus(healthy, { clusters: [], slots: [], deliveries: fannedOut() });
    expect([shown({ state: 'ready' }, snapshot), shown({ state: 'pending' }, snapshot)]).toEqual(['*/pull', '']);
  });

  test('are mentioned, so that a part is not taken for the fleet', () => {
    const part = (filter) => linesOf({ ...outage, status: filterStatus(outage, filter) }, { filtered: true });
    expect(part({ cluster: 'a' })[1]).toBe('This counts only what passes the filters.');
    expect(part({ state: 'paused' })).toEqual(['Nothing passes these filters.']);
  });

  test("leave others' trouble out of the exit code", () => {
    const held = withStatus(outage, { heldRemovals: 3 });
    expect(needsAttention(filterStatus(held, { cluster: 'a' }))).toBe(false);
    const removing = withStatus(held, { slots: [{ credential: 'old', cluster: 'a', state: 'removing' }] });
    expect(needsAttention(filterStatus(removing, { cluster: 'a' }))).toBe(true);
  });

  test.each([
    [{ cluster: 'bb' }, 'there is no cluster "bb". Did you mean "b"?'],
    [{ credential: 'deploy' }, 'there is no credential "deploy". Did you mean "deployer"?'],
    [{ team: 'wbe' }, 'there is no team "wbe". Did you mean "web"?'],
  ])('take %j for a typo, not for a healthy fleet', (filter, message) => {
    expect(() => filterStatus(outage, filter)).toThrow(new InputError(message));
  });
});

test.each([500, 503])("a cluster's %d comes with a next step", (status) => {
  const { message } = errorOf({ title: 'GET /api', status, ok: false, json: { message: 'etcd is down' }, sent: {} });
  expect(message).toMatch(new RegExp(`^GET /api got ${status}: etcd is down\\. Check .*kubectl get --raw /readyz`));
});
