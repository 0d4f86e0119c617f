import { expect, test } from '@jest/globals';
import { startSweep } from '../../shared/core/cleanup/sweep.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { dispatch } from '../../shared/core/reconcile/dispatch.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { estimateCost, monthlyCalls } from '../../shared/features/plan/cost.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { deployer, inMemory } from '../support/memory.ts';

/** Counts as AWS bills: a write unit for each KB, a read unit for each 4 KB. */
function metered(deps) {
  const used = { secretCalls: 0, writeUnits: 0, readUnits: 0, passes: 0 };
  const units = (rows, size) =>
    Math.max(1, Math.ceil([rows ?? []].flat().reduce((sum, row) => sum + (row.body?.length ?? 0) + 80, 0) / size));
  const watch = (target, names, note) => {
    for (const name of names) {
      const original = target[name].bind(target);
      target[name] = async (...args) => {
        const result = await original(...args);
        note(args[0], result);
        return result;
      };
    }
  };
  watch(deps.secrets, ['list', 'describe', 'read', 'create', 'put', 'promote', 'tag'], () => used.secretCalls++);
  watch(deps.table, ['get', 'query'], (_key, rows) => (used.readUnits += units(rows, 4096)));
  watch(deps.table, ['put', 'delete'], (row) => (used.writeUnits += units(row, 1024)));
  return used;
}

test("a deployment with nothing to do still pays for Lambda's polling of the queue", async () => {
  const { deps } = await inMemory({}, { names: [] });
  // Five pollers, each asking every 20 s for 30 days, at $0.50 a million.
  const polling = (5 * 3 * 60 * 24 * 30 * 0.5) / 1e6;
  const { functions } = estimateCost(deps, await loadInventory(deps)).parts;
  expect(functions).toBeGreaterThan(polling);
  expect(functions).toBeLessThan(polling + 0.1);
});

test.each([
  ['idle', '90d', {}],
  [
    'watching for namespaces',
    '90d',
    { secrets: { pull: { from: 'c0', namespaces: '*', metadata: { name: 'pull' } } } },
  ],
  ['busy', '3h', { secrets: { copy: { from: 'c0', clusters: ['a'], metadata: { name: 'copy-{{sourceCluster}}' } } } }],
])('the estimate is within a quarter of the calls of a simulated day: %s', async (_name, ttl, rest) => {
  const credentials = Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`c${index}`, deployer({ ttl })]));
  const { deps, run } = await inMemory({ credentials, ...rest }, { names: ['a', 'b', 'c'] });
  await run();
  const used = metered(deps);
  for (let minute = 1; minute <= 24 * 60; minute++) {
    deps.clock.advance(MINUTE);
    if (minute % 60 === 0) await startSweep(deps, { actor: 'test', confirm: false });
    for (const cluster of await dispatch(deps))
      if (await reconcile(deps, cluster, deps.clock.now() + MINUTE)) used.passes++;
  }
  const estimate = monthlyCalls(deps, await loadInventory(deps));
  const errors = Object.keys(used).map((key) => [key, estimate[key] / 30 / used[key] - 1]);
  expect(errors.filter(([, error]) => Math.abs(error) > 0.25)).toEqual([]);
  expect(estimateCost(deps, await loadInventory(deps)).parts.secrets).toBe(10.8);
});
