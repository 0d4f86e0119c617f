import { expect, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { MemoryWorld } from '../../lab/memory/world.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { callJob, workOnJob } from '../../shared/features/remote/jobs.ts';
import { awaitPasses, remotely } from '../../shared/features/remote/remote.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { InputError } from '../../shared/model/errors.ts';
import { deployer, inMemory } from '../support/memory.ts';

const echo = { name: 'echo', args: z.string(), result: z.string(), run: async ({ actor }, text) => actor + text };

/** A caller whose every message reaches two workers, as a queue may deliver it twice. */
function withWorkers(jobs) {
  const deps = new MemoryWorld();
  const work = (key) => void workOnJob(deps, jobs, key, deps.clock.now() + MINUTE);
  const queue = { send: async ([key]) => [key, key].forEach(work) };
  return { deps: { ...deps, queue }, actor: 'me:' };
}

test('a job runs once, its arguments and result may outgrow a row, and nothing is left of it', async () => {
  let runs = 0;
  const caller = withWorkers([{ ...echo, run: (...args) => (runs++, echo.run(...args)) }]);
  const large = randomBytes(600_000).toString('base64');
  expect((await callJob(caller, echo, large)) === `me:${large}`).toBe(true);
  expect(runs).toBe(1);
  expect(await caller.deps.table.query('jobs#echo')).toEqual([]);
});

test.each([
  ['bad input stays bad input', () => Promise.reject(new InputError('no such slot')), 'InputError', /no such slot/],
  ['a token is masked', () => Promise.reject(new Error(`Bearer ${'x'.repeat(30)}`)), 'Error', /^Bearer \[redacted]$/],
  ['one that never ends is cut off', () => new Promise(() => undefined), 'Error', /ran out of time/],
])("a job's error reaches its caller: %s", async (_title, run, name, message) => {
  await expect(callJob(withWorkers([{ ...echo, run }]), echo, '')).rejects.toMatchObject({
    name,
    message: expect.stringMatching(message),
  });
});

test('a worker that does not know the job says so', async () => {
  await expect(callJob(withWorkers([]), echo, '')).rejects.toThrow(/too old/);
});

test('a worker that dies with a job is noticed', async () => {
  const caller = withWorkers([echo]);
  const { table } = caller.deps;
  const put = table.put.bind(table);
  let dead = false;
  table.put = (row, expected) => {
    dead ||= row.key.includes('#outcome');
    return dead ? new Promise(() => undefined) : put(row, expected);
  };
  const start = caller.deps.clock.now();
  await expect(callJob(caller, echo, '')).rejects.toThrow(/broke off/);
  expect(caller.deps.clock.now() - start).toBeLessThan(MINUTE / 2);
});

test('a job that is only slow is waited for', async () => {
  const slow = { ...echo, run: ({ deps }, text) => deps.clock.sleep(0.9 * MINUTE).then(() => text) };
  expect(await callJob(withWorkers([slow]), slow, 'late')).toBe('late');
});

test('with no worker, the job is withdrawn and the error says what to start', async () => {
  const deps = new MemoryWorld();
  await expect(remotely({ deps, actor: 'me' })).rejects.toThrow(/no worker answered within 15s.*tokenwheel serve/);
  expect(await deps.table.query('jobs#ping')).toEqual([]);
});

test('a job whose caller has long gone is dropped, not done', async () => {
  const deps = new MemoryWorld();
  const queue = { send: () => Promise.reject(new Error('the caller died')) };
  await expect(callJob({ deps: { ...deps, queue }, actor: 'me' }, echo, '')).rejects.toThrow(/died/);
  deps.clock.advance(10 * MINUTE);
  const [{ key }] = await deps.table.due(deps.clock.now());
  await workOnJob(deps, [echo], key, deps.clock.now() + MINUTE);
  expect(await deps.table.query('jobs#echo')).toEqual([]);
});

test('a worker that stops after a request was recorded is noticed, and the request is kept', async () => {
  const fleet = await inMemory({ credentials: { deployer: deployer() } });
  await fleet.run();
  const before = await fleet.mirror();
  const context = { ...fleet.context, awaitPasses: (options) => awaitPasses(fleet.deps, options) };
  await expect(rotate(context, { credential: 'deployer' })).rejects.toThrow(/no worker has done anything/);
  await fleet.run();
  expect((await fleet.mirror()).generation).not.toBe(before.generation);
});
