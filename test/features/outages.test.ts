import { expect, test } from '@jest/globals';
import { MemoryWorld } from '../../lab/memory/world.ts';
import { statusResult } from '../../cli/output/status.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { history, whyCutOff } from '../../shared/features/history/history.ts';
import { filterStatus } from '../../shared/features/monitor/filter.ts';
import { metricsText } from '../../shared/features/monitor/metrics.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { DAY, HOUR, SECOND } from '../../shared/model/duration.ts';
import { deployer, inMemory } from '../support/memory.ts';

const lasting = deployer({ ttl: '7d', renewAt: '24h', overlap: '1h' });

test.each([
  ['daily', { lasting, daily: deployer() }, 8 * HOUR],
  ['lasting', { lasting }, 6 * DAY],
])('with no pass, every token works for the margin, and %s expires just after', async (named, credentials, atLeast) => {
  const { deps, run, mirror, works } = await inMemory({ credentials }, { names: ['a', 'b'] });
  const { outageMargin, slots } = await run();
  const { seconds, credential, cluster } = outageMargin;
  expect([credential, seconds * SECOND >= atLeast, seconds * SECOND < atLeast + 2 * HOUR]).toEqual([named, true, true]);
  const tokens = await Promise.all(
    slots.map(async (slot) => ({ ...slot, ...(await mirror(slot.credential, slot.cluster)) })),
  );
  const dead = () =>
    tokens.filter((each) => !works(each.token, each.cluster)).map((each) => [each.credential, each.cluster]);
  // The outage begins just as that renewal comes due.
  const { renewAt } = slots.find((slot) => slot.credential === credential && slot.cluster === cluster);
  deps.clock.advance(Date.parse(renewAt) - deps.clock.now() + (seconds - 2) * SECOND);
  expect(dead()).toEqual([]);
  expect((await loadStatus(deps)).outageMargin.seconds).toBeLessThanOrEqual(3);
  deps.clock.advance(4 * SECOND);
  expect(dead()).toContainEqual([credential, cluster]);
});

test('status, its filters, the metrics and plan give the margin, and a paused slot has none', async () => {
  const { deps, run } = await inMemory({ credentials: { lasting, daily: deployer() } });
  await run();
  const snapshot = await loadSnapshot(deps);
  expect(statusResult(snapshot).text.join('\n')).toMatch(
    /Outage margin: 8h\d*m?\. If renewals stop for longer, daily in a may expire\./,
  );
  expect(filterStatus(snapshot, { credential: 'lasting' }).outageMargin.credential).toBe('lasting');
  expect(metricsText(snapshot)).toContain(
    `tokenwheel_outage_margin_seconds{credential="daily",cluster="a"} ${snapshot.status.outageMargin.seconds}\n`,
  );
  const { document } = checkConfig({ version: 1, credentials: { lasting, daily: lasting } }, 'test', deps.kinds);
  expect((await plan(deps, document)).outageMargin.seconds).toBe((6 * DAY) / SECOND);
  const slots = snapshot.status.slots.map((slot) => ({ ...slot, state: 'paused' }));
  expect(
    filterStatus({ ...snapshot, status: { ...snapshot.status, slots } }, { cluster: 'a' }).outageMargin,
  ).toBeUndefined();
});

test("a period's history says by itself what each value granted, where it went and when it expired", async () => {
  const serviceAccountToken = {
    ...deployer().serviceAccountToken,
    bindings: [{ clusterRole: 'edit', namespaces: ['default'] }],
  };
  const readers = ['arn:aws:iam::123456789012:role/ci'];
  const copy = {
    from: 'ci',
    metadata: { namespace: 'default', name: 'ci' },
    data: { token: '{{fields.token}}', word: 'hunter2' },
  };
  const { deps, run, after, mirror } = await inMemory({
    credentials: { ci: deployer({ serviceAccountToken, mirror: { readers } }) },
    secrets: { copy },
  });
  await run();
  const grants =
    'serviceAccountToken: {namespace: default, name: deployer, create: true, bindings: [{clusterRole: edit, namespaces: [default]}]}';
  expect((await history(deps)).filter(({ action }) => action === 'configured')).toMatchObject([
    {
      credential: 'ci',
      grants: expect.stringContaining(grants),
      goesTo: `clusters: *, mirror: {readers: [${readers}]}`,
    },
    { delivery: 'copy', goesTo: 'namespace: default, name: ci' },
  ]);
  const since = deps.clock.now() + HOUR;
  await after('20h');
  const events = await history(deps, { since });
  const { expiresAt } = await mirror('ci');
  expect(events.filter(({ action }) => ['rotated', 'delivered'].includes(action))).toMatchObject([
    { grants, expiresAt, goesTo: `mirror: ${deps.deployment.name}/credentials/ci/a, readers: [${readers}]` },
    { cluster: 'a', goesTo: 'Secret: default/ci' },
  ]);
  expect(JSON.stringify(await history(deps))).not.toContain('hunter2');
});

test('status and history say that the table is new, before and after its clusters are recovered', async () => {
  const said = async (deps) => [statusResult(await loadSnapshot(deps)).text.join('\n'), await whyCutOff(deps, {})];
  const fresh = await said(new MemoryWorld());
  expect(fresh).toEqual([expect.stringMatching(/^The table is new\./), expect.stringMatching(/^the table is new\./)]);

  const config = { credentials: { lasting } };
  const { deps, run, loseTable, configure } = await inMemory(config);
  await run();
  expect(await said(deps)).toEqual([expect.not.stringContaining('is new'), undefined]);
  deps.clock.advance(HOUR);
  await loseTable();
  expect(await said(deps)).toEqual([
    expect.not.stringContaining('no clusters yet'),
    expect.stringContaining('the table is new since'),
  ]);
  await configure(config);
  await run();
  expect(await said(deps)).toEqual([
    expect.not.stringContaining('is new'),
    expect.stringContaining('the table is new since'),
  ]);
  expect(await whyCutOff(deps, { since: deps.clock.now() })).toBeUndefined();
});
