import { expect, test } from '@jest/globals';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { claim, markDue } from '../../shared/core/store/schedule.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { MINUTE, SECOND } from '../../shared/model/duration.ts';
import { deployer, inMemory } from '../support/memory.ts';

/** Another worker has this cluster, and is held up as it connects. One that is `frozen` gives no sign of life either. */
async function withWorker(cluster, { frozen, busy = false }) {
  const copy = { from: 'deployer', clusters: ['b'], metadata: { name: 'copy' } };
  const config = { credentials: { deployer: deployer({ clusters: ['a'] }) }, secrets: { copy } };
  const world = await inMemory(config, { names: ['a', 'b'] });
  await world.run();
  const { deps } = world;
  let thaw;
  const thawed = new Promise((resolve) => (thaw = resolve));
  const never = () => new AbortController().signal;
  const writes = [];
  const watched = (kube) => ({ ...kube, create: (...call) => (writes.push(call[0].kind), kube.create(...call)) });
  const theirs = {
    ...deps,
    table: Object.create(deps.table),
    clock: frozen
      ? { now: () => deps.clock.now(), sleep: (time) => deps.clock.sleep(time), timeout: never }
      : deps.clock,
    dial: (...call) => thawed.then(async () => watched(await deps.dial(...call))),
  };
  if (busy) await rotate({ ...world.context, awaitPasses: async () => undefined }, { credential: 'deployer' });
  await markDue(deps, [cluster]);
  const pass = reconcile(theirs, cluster, deps.clock.now() + 3 * MINUTE).catch((error) => error);
  await deps.clock.sleep(SECOND);
  const [start, told] = [deps.clock.now(), []];
  const context = { ...world.context, onStall: (text) => told.push([deps.clock.now() - start, text]) };
  const ask = async (revokeNow) => {
    const { state } = await rotate(context, { credential: 'deployer', revokeNow });
    return { state, seconds: (deps.clock.now() - start) / SECOND };
  };
  return { ...world, ask, told, thaw, pass, writes };
}

test.each(['a', 'b'])(
  'a revocation takes %s from a worker that has stopped, which then changes nothing',
  async (cluster) => {
    const { ask, mirror, works, thaw, pass, anchors, run } = await withWorker(cluster, { frozen: true });
    const before = await mirror();
    const { state, seconds } = await ask(true);
    expect([state, works(before.token)]).toEqual(['done', false]);
    expect(seconds).toBeLessThan(10);
    const after = await mirror();
    thaw();
    await pass;
    expect((await run()).deliveries).toMatchObject([{ state: 'ready', generation: after.generation }]);
    expect([works(after.token), anchors().length]).toEqual([true, 1]);
  },
);

test('a worker that thaws with a rotation still to do writes nothing to the cluster', async () => {
  const { ask, thaw, pass, writes } = await withWorker('a', { frozen: true, busy: true });
  await ask(true);
  thaw();
  await pass;
  expect(writes).toEqual([]);
});

test('a worker that a fast clock took for stopped writes nothing once it has noticed', async () => {
  const { deps, thaw, pass, writes } = await withWorker('a', { frozen: false, busy: true });
  const fast = { ...deps, clock: { now: () => deps.clock.now() + 30 * SECOND } };
  await markDue(fast, ['a'], { urgent: true });
  expect(await claim(fast, 'a', deps.clock.now() + 3 * MINUTE)).toBeDefined();
  await deps.clock.sleep(2 * SECOND);
  thaw();
  await pass;
  expect(writes).toEqual([]);
});

test('anything else waits for the lease to end, and says so within half a minute', async () => {
  const { ask, told } = await withWorker('a', { frozen: true });
  const { state, seconds } = await ask(false);
  expect([state, seconds > 180]).toEqual(['done', true]);
  expect(told).toEqual([[expect.any(Number), expect.stringMatching(/^the worker that had a has stopped/)]]);
  expect(told[0][0]).toBeLessThan(30 * SECOND);
});

test('a revocation waits for a worker that is only slow', async () => {
  const { deps, ask, told, thaw } = await withWorker('a', { frozen: false });
  void deps.clock.sleep(40 * SECOND).then(thaw);
  const { state, seconds } = await ask(true);
  expect([state, seconds >= 40 && seconds < 45, told]).toEqual(['done', true, []]);
});
