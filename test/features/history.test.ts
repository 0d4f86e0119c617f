import { describe, expect, test } from '@jest/globals';
import { csv } from '../../cli/output/csv.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { CONFIGURATION } from '../../shared/core/members/inventory.ts';
import { drain } from '../../shared/core/reconcile/drain.ts';
import { deleteDocument } from '../../shared/core/store/documents.ts';
import { storeConfiguration } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { history, note, whyCutOff } from '../../shared/features/history/history.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { DAY, HOUR, SECOND } from '../../shared/model/duration.ts';
import { deployer, inMemory } from '../support/memory.ts';

const credentials = { deployer: deployer() };

async function eventsOf(deps, action, filter = {}) {
  return (await history(deps, filter)).filter((event) => event.action === action);
}

describe('historyRetention', () => {
  async function keeping(historyRetention) {
    const fleet = await inMemory({ settings: { historyRetention }, credentials });
    const { deps } = fleet;
    await fleet.run();
    return {
      ...fleet,
      set: async (next) => (await fleet.configure({ settings: { historyRetention: next }, credentials }), fleet.run()),
      /** Moves the clock, and drops the rows that DynamoDB then may. */
      wait(days) {
        deps.clock.advance(days * DAY);
        const rows = deps.table.partitions.get('history');
        for (const [key, { discardAt }] of rows) if (discardAt <= deps.clock.now()) rows.delete(key);
      },
      hasFirst: async () => (await eventsOf(deps, 'minted')).length === 1,
    };
  }

  test.each([
    [undefined, 400],
    ['7d', 7],
    ['3650d', 3650],
  ])('%s keeps an event for %d days, in the table and in the answer', async (retention, days) => {
    const { wait, hasFirst, deps } = await keeping(retention);
    wait(days - 1);
    expect(await hasFirst()).toBe(true);
    wait(2);
    expect(await hasFirst()).toBe(false);
    expect(JSON.stringify(await deps.table.query('history'))).not.toContain('minted');
  });

  test('raising it keeps the stored events longer too', async () => {
    const { wait, set, hasFirst } = await keeping('90d');
    wait(89);
    await set('400d');
    wait(310);
    expect(await hasFirst()).toBe(true);
    wait(2);
    expect(await hasFirst()).toBe(false);
  });

  test('lowering it hides older events and destroys none, so a typo can be undone', async () => {
    const { wait, set, hasFirst } = await keeping('365d');
    wait(200);
    await set('36d');
    wait(1);
    expect(await hasFirst()).toBe(false);
    await set('730d');
    wait(500);
    expect(await hasFirst()).toBe(true);
  });

  test('more rows than one pass has time for are extended over several, oldest first', async () => {
    const fleet = await keeping('90d');
    const { deps } = fleet;
    for (let day = 0; day < 30; day++) {
      deps.clock.advance(DAY);
      await note(fleet.context, { action: 'noted', reason: String(day) });
    }
    const put = deps.table.put.bind(deps.table);
    deps.table.put = (row, expected) => (row.partition === 'history' && deps.clock.advance(SECOND), put(row, expected));
    const extended = async () =>
      (await deps.table.query('history'))
        .filter(({ body }) => body.includes('noted'))
        .map(({ discardAt }) => discardAt > deps.clock.now() + 300 * DAY);
    await fleet.set('400d');
    expect([(await extended())[0], (await extended()).at(-1)]).toEqual([true, false]);
    for (let passes = 0; passes < 4; passes++) await fleet.after('16m');
    expect(await extended()).toEqual(Array(30).fill(true));
    expect((await deps.table.query('retention'))[0].body).not.toContain('extending');
  });

  test('history keeps its length once the configuration is gone', async () => {
    const { wait, hasFirst, deps } = await keeping('400d');
    wait(200);
    await deleteDocument(deps, CONFIGURATION);
    expect(await hasFirst()).toBe(true);
  });

  test('asking for more than is kept says where history begins', async () => {
    const { deps } = await keeping('30d');
    const ago = (days) => deps.clock.now() - days * DAY;
    expect(await whyCutOff(deps, { since: ago(31) })).toMatch(/^nothing before \d{4}-.*historyRetention is 30d/);
    expect([await whyCutOff(deps, { since: ago(30) }), await whyCutOff(deps, {})]).toEqual([undefined, undefined]);
  });
});

describe('an apply', () => {
  const copy = (password) => ({ from: 'deployer', metadata: { name: 'copy' }, data: { password } });
  const first = { credentials: { ...credentials, old: deployer() }, secrets: { copy: copy('one') } };
  const second = {
    settings: { maxRemovals: 3, historyRetention: '400d' },
    credentials: { deployer: deployer({ ttl: '2h', mirror: { tags: { team: 'ci' } } }), fresh: deployer() },
    secrets: { copy: copy('two') },
    discover: [{ kind: 'clusterApi', cluster: 'a', namespaces: ['capi'] }],
  };
  const STACK = 'arn:aws:cloudformation:us-east-1:123456789012:stack/wheel/1';
  const byStack = ({ deps }, config) =>
    storeConfiguration(
      deps,
      { document: checkConfig({ version: 1, ...config }, 'test', deps.kinds).document, by: 'stack' },
      STACK,
    );

  test.each([
    ['test', (fleet, config) => fleet.configure(config)],
    [STACK, byStack],
  ])('by %s names all that it changes, once, and no value of a Secret', async (actor, applyIt) => {
    const fleet = await inMemory(first);
    fleet.deps.clock.advance(HOUR);
    const since = fleet.deps.clock.now();
    await applyIt(fleet, second);
    await applyIt(fleet, second);
    const events = await history(fleet.deps, { since });
    expect(new Set(events.map((event) => event.actor))).toEqual(new Set([actor]));
    expect(events[0]).toMatchObject({
      action: 'applied',
      reason: expect.stringMatching(/^configuration \w{16}: 2 added, 4 changed, 1 removed$/),
    });
    expect(
      events
        .slice(1)
        .map(({ reason }) => reason)
        .sort(),
    ).toEqual([
      'credentials.deployer was changed: ttl, mirror.tags',
      'credentials.fresh was added',
      'credentials.old was removed',
      'discover[0] (clusterApi) was added',
      'secrets.copy was changed: data.password',
      'settings.historyRetention was changed from its default to 400d',
      'settings.maxRemovals was changed from 10 to 3',
    ]);
    expect(await history(fleet.deps, { since, credential: 'deployer' })).toMatchObject([{}, { delivery: 'copy' }]);
  });

  test('that is the first names what it declares, and no default', async () => {
    expect((await eventsOf((await inMemory(first)).deps, 'configured')).map(({ reason }) => reason)).toEqual([
      'credentials.deployer was added',
      'credentials.old was added',
      'secrets.copy was added',
    ]);
  });
});

describe('the actor', () => {
  const config = { credentials, secrets: { copy: { from: 'deployer', metadata: { name: 'copy' } } } };
  const told = async (deps, since) =>
    (await history(deps, { since })).map(({ action, actor }) => `${action} by ${actor}`);

  async function started() {
    const fleet = await inMemory(config);
    fleet.deps.clock.advance(SECOND);
    return {
      ...fleet,
      since: fleet.deps.clock.now(),
      remote: { deps: fleet.deps, actor: 'ops', awaitPasses: (options) => drain(fleet.deps, options) },
    };
  }

  test('of a manual run is the person, and of the next renewal the schedule', async () => {
    const { deps, since } = await started();
    await run({ deps, actor: 'ops' });
    deps.clock.advance(20 * HOUR);
    await drain(deps);
    expect(await told(deps, since)).toEqual([
      'minted by ops',
      'delivered by ops',
      'rotated by schedule',
      'delivered by schedule',
    ]);
  });

  test('of a remote run is on record, and also on what a resync does', async () => {
    const [plain, resync] = [await started(), await started()];
    await run(plain.remote);
    await run(resync.remote, { resync: true });
    expect(await told(plain.deps, plain.since)).toEqual(['ran by ops', 'minted by schedule', 'delivered by schedule']);
    expect(await told(resync.deps, resync.since)).toEqual(['ran by ops', 'minted by ops', 'delivered by ops']);
  });
});

describe('a revocation', () => {
  async function revoked(prepare = () => undefined) {
    const fleet = await inMemory({ credentials });
    await fleet.run();
    const { generation, token } = await fleet.mirror();
    await rotate(fleet.context, { credential: 'deployer' });
    prepare(fleet);
    await rotate({ deps: fleet.deps, actor: 'oncall' }, { credential: 'deployer', revokeNow: true });
    await fleet.after('1h');
    expect(fleet.works(token)).toBe(false);
    return (await history(fleet.deps)).filter((event) => event.generation === generation).slice(1);
  }

  test('that was ordered is followed by its refusal, once', async () => {
    const about = { actor: 'oncall', credential: 'deployer', cluster: 'a', jti: expect.any(String) };
    expect(await revoked()).toMatchObject([
      { ...about, action: 'revoked' },
      { ...about, action: 'refused' },
    ]);
  });

  test('that a removal makes is confirmed too', async () => {
    const fleet = await inMemory({ credentials });
    await fleet.run();
    const { generation } = await fleet.mirror();
    await fleet.configure({});
    await fleet.run();
    await fleet.after('2h');
    await sweep(fleet.context);
    expect(await eventsOf(fleet.deps, 'refused')).toMatchObject([{ generation }]);
  });

  test('of a value that could not be tried is not called a refusal', async () => {
    const prune = ({ deps }) => {
      const { values } = deps.secrets.secrets.get('tokenwheel/credentials/deployer/a');
      values.delete([...values.keys()][0]);
    };
    expect(await revoked(prune)).toMatchObject([{ action: 'revoked' }, { action: 'gone' }]);
  });
});

test.each([
  ['plain', 'plain'],
  ['=1+1', "'=1+1"],
  ['+1', "'+1"],
  ['-1', "'-1"],
  ['@SUM(A1)', "'@SUM(A1)"],
  ['＝1+1', "'＝1+1"],
  ['\t\r =1+1', "'=1+1"],
  ['one\n=1+1', 'one =1+1'],
  ['one;=1+1', "one;'=1+1"],
  ['one;"=1+1', `"one;'""=1+1"`],
  ['one,=1+1', '"one,=1+1"'],
  ['",=1+1,"', '""",=1+1,"""'],
  ['müller; 東京', 'müller; 東京'],
])('CSV writes %j as %s', (reason, cell) => {
  expect(csv([{ reason }], ['reason', 'actor']).toString()).toBe(`\uFEFFreason,actor\r\n${cell},\r\n`);
});
