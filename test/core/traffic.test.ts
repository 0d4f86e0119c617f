import { expect, test } from '@jest/globals';
import { MemoryQueue } from '../../lab/memory/queue.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { dispatch } from '../../shared/core/reconcile/dispatch.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { loadSchedule, markDue } from '../../shared/core/store/schedule.ts';
import { run } from '../../shared/features/apply/run.ts';
import { statesOf } from '../../shared/features/commands/request-records.ts';
import { submitRequest } from '../../shared/features/commands/request.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { together } from '../../shared/lib/together.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployer, inMemory } from '../support/memory.ts';

/** Every cluster delivers its token to the first, which is `c0`. */
async function hubOf(size: number) {
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  const copy = { from: 'deployer', clusters: ['c0'], metadata: { name: 'copy-{{sourceCluster}}' } };
  const world = await inMemory({ credentials: { deployer: deployer() }, secrets: { copy } }, { names });
  await world.run();
  const { deps, clusters } = world;
  const pass = (cluster) => reconcile(deps, cluster, deps.clock.now() + MINUTE);
  return {
    ...world,
    names,
    pass,
    /** Rotates in that cluster's own pass, and leaves the hub to be served. */
    async rotateIn(cluster) {
      const spec = { action: 'rotate', urgent: true, actor: 'test', reason: 'test' };
      await submitRequest(deps, { id: deps.newId(), scope: [[cluster, ['deployer']]] }, spec);
      await pass(cluster);
    },
    async holdsCurrent(cluster) {
      const { data } = clusters.c0.objects.peek(SECRET, { namespace: 'default', name: `copy-${cluster}` });
      return atob(data.token) === (await world.mirror('deployer', cluster)).token;
    },
  };
}

async function callsTo(table, methods, work) {
  const calls = [];
  for (const method of methods) {
    const original = table[method].bind(table);
    table[method] = (key, ...rest) => (calls.push(key.partition ?? key), original(key, ...rest));
  }
  await work();
  return [...calls];
}

test('a rotation that lands in a hub makes the same table calls however many clusters feed it', async () => {
  const counts = [];
  for (const size of [3, 40]) {
    const { deps, context, holdsCurrent } = await hubOf(size);
    const work = () => rotate(context, { credential: 'deployer', cluster: 'c1' });
    counts.push((await callsTo(deps.table, ['get', 'query', 'put', 'delete'], work)).length);
    expect(await holdsCurrent('c1')).toBe(true);
  }
  expect(counts[1]).toBe(counts[0]);
});

test.each([2, 25])(
  'a hub delivers all %i values that came while it waited, and reports none as failing',
  async (count) => {
    const { deps, names, pass, rotateIn, holdsCurrent } = await hubOf(30);
    const rotated = names.slice(1, 1 + count);
    for (const cluster of rotated) await rotateIn(cluster);
    expect((await loadSchedule(deps, 'c0')).news).toEqual(count === 2 ? rotated : undefined);
    const { status } = await pass('c0');
    expect(new Set(status.deliveries.map(({ state }) => state))).toEqual(new Set(['ready']));
    for (const cluster of rotated) expect([cluster, await holdsCurrent(cluster)]).toEqual([cluster, true]);
  },
);

test('a value whose wake-up was lost shows as pending, and lands at the next resync', async () => {
  const { deps, pass, rotateIn, holdsCurrent, after } = await hubOf(3);
  const before = await deps.table.get({ partition: 'schedule', key: 'c0' });
  await rotateIn('c1');
  await deps.table.put(before);
  await rotateIn('c2');
  await pass('c0');
  expect([await holdsCurrent('c1'), await holdsCurrent('c2')]).toEqual([false, true]);
  expect((await loadStatus(deps)).deliveries.map(({ state }) => state)).toEqual(['ready', 'pending', 'ready']);
  await after('1h');
  expect(await holdsCurrent('c1')).toBe(true);
});

test('an idle resync reads the table a few times, however many slots of another cluster it delivers', async () => {
  const names = Array.from({ length: 200 }, (_, index) => `ci-${index}`);
  const each = (entry) => Object.fromEntries(names.map((name) => [name, entry(name)]));
  const credentials = each(() => deployer({ clusters: ['a'] }));
  const secrets = each((from) => ({ from, clusters: ['b'], metadata: { name: from } }));
  const { deps, run } = await inMemory({ credentials, secrets }, { names: ['a', 'b'] });
  await run();
  deps.clock.advance(11 * MINUTE);
  let result;
  const pass = async () => (result = await reconcile(deps, 'b', deps.clock.now() + MINUTE));
  expect((await callsTo(deps.table, ['get', 'query'], pass)).length).toBeLessThan(10);
  expect(result.status.deliveries.filter(({ state }) => state === 'ready')).toHaveLength(200);
});

test('a resync of a fleet writes each schedule three times, and reads none by itself', async () => {
  const { deps, context, names } = await hubOf(40);
  const calls = await callsTo(deps.table, ['get', 'put'], () => run(context, { resync: true }));
  expect(calls.filter((partition) => partition === 'schedule')).toHaveLength(3 * (names.length + 1));
});

test('ticks during a backlog of half an hour add a message every five minutes, not every minute', async () => {
  const { deps } = await hubOf(1);
  const queue = (deps.queue = new MemoryQueue(deps.clock));
  await markDue(deps, ['c0']);
  for (let minute = 0; minute < 30; minute++) {
    deps.clock.advance(MINUTE);
    expect(await dispatch(deps)).toContain('c0');
  }
  expect([...queue.messages].filter(({ group }) => group === 'c0')).toHaveLength(2 + 7);
});

test('callers that come during shared work are served by the next, whether or not it failed', async () => {
  const started = [];
  const join = together((items) => new Promise((resolve, reject) => started.push({ items, resolve, reject })));
  const [first, second, third] = [join('a'), join('b'), join('c')];
  started[0].reject(new Error('lost'));
  await expect(first).rejects.toThrow('lost');
  const fourth = join('d');
  await new Promise(setImmediate);
  for (const [index, { resolve }] of started.entries()) resolve(index);
  expect([await second, await third]).toEqual([1, 1]);
  await new Promise(setImmediate);
  started.at(-1).resolve(2);
  await fourth;
  void join('e');
  expect(started.flatMap(({ items }) => items)).toEqual(['a', 'b', 'c', 'd', 'e']);
  expect(started.at(-1).items).toEqual(['e']);
});

test("a request's answer reads only its own page of a large hub's deliveries, and is the same", async () => {
  const copy = (index) => [
    `copy-${index}`,
    { from: index ? 'other' : 'deployer', clusters: ['hub'], metadata: { name: `copy-${index}` } },
  ];
  const credentials = { deployer: deployer({ clusters: ['a'] }), other: deployer({ clusters: ['hub'] }) };
  const secrets = Object.fromEntries(Array.from({ length: 1001 }, (_, index) => copy(index)));
  const { deps, context, run } = await inMemory({ credentials, secrets }, { names: ['a', 'hub'] });
  await run();
  const { state, deliveries } = await rotate(context, { credential: 'deployer' });
  expect([state, deliveries]).toEqual([
    'done',
    (await loadStatus(deps)).deliveries.filter(({ name }) => name === 'copy-0'),
  ]);
  const states = await statesOf(deps, await loadInventory(deps), new Map([['a', null]]), ['a', 'hub']);
  expect(states.get('hub').deliveries.size).toBeLessThan(100);
});
