import { expect, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import { MemoryWorld } from '../../lab/memory/world.ts';
import { appendHistory, eventAt, loadHistory } from '../../shared/core/history/history.ts';
import { pageOf } from '../../shared/core/store/ledger.ts';
import { ClusterState, deleteState, readAllRows, readSlot, readState } from '../../shared/core/store/state.ts';
import { PassLost } from '../../shared/model/errors.ts';

const noise = (length) => randomBytes(length * 0.75).toString('base64');
const slot = (mirror) => ({ mirror, origins: [], inherited: { before: 0 }, replaced: [], condemned: [] });
const rowsIn = (deps) => deps.table.query('state');
const home = { key: 'a' };
const amongAll = async (deps) => new ClusterState(deps, home, (await readAllRows(deps)).get('a'));
const LARGE = 500_000;

async function save(deps, mirror, state = undefined) {
  state ??= await readState(deps, home);
  state.slots.set('c', slot(mirror));
  await state.commit();
  return mirror;
}

/** The same world, with some of its table's methods replaced. */
function through(deps, methods) {
  const bound = ['get', 'query', 'put', 'delete'].map((name) => [name, deps.table[name].bind(deps.table)]);
  return { newId: deps.newId, clock: deps.clock, table: { ...Object.fromEntries(bound), ...methods } };
}

test('5,000 found objects with 4 KB that does not compress fit, and leave no row behind', async () => {
  const deps = new MemoryWorld();
  const state = await readState(deps, home);
  for (let index = 0; index < 5000; index++) {
    const deliveries = [{ section: 'secrets', name: 'x', spec: { annotations: { a: noise(4096) } } }];
    state.found.set(`o${index}`, { finder: 'f', kind: 'K', namespace: 'n', name: `o${index}`, deliveries });
  }
  await state.commit();
  const { found } = await amongAll(deps);
  expect([found.size, found.get('o4999')]).toEqual([5000, state.found.get('o4999')]);
  await deleteState(deps, home);
  expect(await rowsIn(deps)).toEqual([]);
});

test('a page takes parts only while it needs them', async () => {
  const deps = new MemoryWorld();
  const state = await readState(deps, home);
  for (const mirror of [noise(LARGE), noise(LARGE)]) {
    await save(deps, mirror, state);
    expect([(await readSlot(deps, home, 'c')).mirror === mirror, (await rowsIn(deps)).length]).toEqual([true, 3]);
  }
  await save(deps, 'small');
  expect(await rowsIn(deps)).toMatchObject([
    { key: `a#slots#${pageOf('c')}`, body: JSON.stringify([['c', slot('small')]]) },
  ]);
});

test.each([
  ['readState', async (deps) => (await readState(deps, home)).slots.get('c')],
  ['readAllRows', async (deps) => (await amongAll(deps)).slots.get('c')],
])('%s follows a head that is swapped between two pages of a query, with Query alone', async (_name, load) => {
  const deps = new MemoryWorld();
  let mirror = await save(deps, noise(LARGE));
  let swaps = 2;
  const query = async (...args) => {
    const [head] = await deps.table.query(...args);
    if (swaps-- > 0) mirror = await save(deps, noise(LARGE));
    return [head, ...(await deps.table.query(...args)).slice(1)];
  };
  expect((await load(through(deps, { query, get: undefined }))).mirror === mirror).toBe(true);
});

test('readSlot follows a head that is swapped while it reads, with GetItem alone', async () => {
  const deps = new MemoryWorld();
  let mirror = await save(deps, noise(LARGE));
  let swaps = 2;
  const get = async (wanted) => {
    const row = await deps.table.get(wanted);
    if (row?.body.startsWith('{') && swaps-- > 0) mirror = await save(deps, noise(LARGE));
    return row;
  };
  expect((await readSlot(through(deps, { get, query: undefined }), home, 'c')).mirror === mirror).toBe(true);
});

test('a late worker changes nothing, and leaves no parts', async () => {
  const deps = new MemoryWorld();
  const late = await readState(deps, home);
  await save(deps, noise(LARGE));
  const before = await rowsIn(deps);
  await expect(save(deps, noise(LARGE), late)).rejects.toThrow(PassLost);
  expect(await rowsIn(deps)).toEqual(before);
});

test.each([
  ['a first write', undefined, 1],
  ['a later write', noise(LARGE), 3],
])('the parts of %s that broke off are ignored, and go with the next commit', async (_name, earlier, rows) => {
  const deps = new MemoryWorld();
  if (earlier) await save(deps, earlier);
  const put = (row, expected) => (expected ? Promise.reject(new Error('down')) : deps.table.put(row));
  await expect(save(through(deps, { put }), noise(LARGE))).rejects.toThrow(PassLost);
  await (await readState(deps, home)).commit();
  expect([(await readSlot(deps, home, 'c'))?.mirror === earlier, (await rowsIn(deps)).length]).toEqual([true, rows]);
});

test('a page whose parts were lost with a table is empty, and can be written again', async () => {
  const deps = new MemoryWorld();
  await save(deps, noise(LARGE));
  await deps.table.delete((await rowsIn(deps))[1]);
  expect(await readSlot(deps, home, 'c')).toBeUndefined();
  await save(deps, 'small');
  expect([(await readSlot(deps, home, 'c')).mirror, (await rowsIn(deps)).length]).toEqual(['small', 1]);
});

test('a page past its limit is refused, and what was there stays', async () => {
  const deps = new MemoryWorld();
  await save(deps, 'small');
  await expect(save(deps, 'x'.repeat(4 * 2 ** 20))).rejects.toThrow(/over the limit of 4 MiB/);
  expect((await readSlot(deps, home, 'c')).mirror).toBe('small');
});

test('history keeps long events in order, and clips one that no row could hold', async () => {
  const deps = new MemoryWorld();
  const events = [...Array(99).fill(8000), LARGE].map((length, index) =>
    eventAt(deps.clock.now(), { actor: 'test', action: `a${index}`, reason: noise(length) }),
  );
  await appendHistory(deps, events);
  const last = events.pop();
  expect(await loadHistory(deps, 0)).toEqual([...events, { ...last, reason: last.reason.slice(0, 4000) }]);
});
