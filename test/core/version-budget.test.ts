import { expect, test } from '@jest/globals';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { CURRENT_STAGE, VERSIONS_A_DAY } from '../../shared/model/aws/secrets.ts';
import { DAY, HOUR, MINUTE } from '../../shared/model/duration.ts';
import { deployer, inMemory } from '../support/memory.ts';

/** When each version was put in a mirror. The twin refuses more than 100 in a day, as Secrets Manager does. */
function watchVersions({ secrets, clock }) {
  const times = [];
  const put = secrets.put.bind(secrets);
  secrets.put = (id, version) => (id.includes('/credentials/') && times.push(clock.now()), put(id, version));
  return times;
}

const busiestDay = (times) =>
  Math.max(...times.map((from) => times.filter((at) => at >= from && at < from + DAY).length));

test('a script that rotates without end leaves room for every renewal, and for an emergency', async () => {
  const { deps, context, run, after, mirror, works } = await inMemory({
    credentials: { deployer: deployer({ ttl: '1h' }) },
  });
  await run();
  const versions = watchVersions(deps);
  const reasons = new Set();
  for (const end = deps.clock.now() + 26 * HOUR; deps.clock.now() < end;) {
    reasons.add((await rotate(context, { credential: 'deployer' })).slots[0].reason);
    await after('5m');
    expect(works((await mirror()).token)).toBe(true);
  }
  expect([...reasons]).toContainEqual(
    expect.stringMatching(/^asked to rotate, but it has changed too often: .*100 versions a day/),
  );

  const leaked = (await mirror()).token;
  expect((await rotateAll(context, { revokeNow: true })).state).toBe('done');
  expect([works(leaked), works((await mirror()).token)]).toEqual([false, true]);
  expect(busiestDay(versions)).toBeLessThan(VERSIONS_A_DAY);
});

test('a source that changes every five minutes is followed all day, at most 32 minutes behind', async () => {
  const { deps, after, mirror } = await inMemory({ credentials: { copied: { secretsManager: { name: 'source' } } } });
  const version = () => ({ text: `at ${deps.clock.now()}`, versionId: deps.newId().repeat(2) });
  const { secrets } = deps;
  await secrets.create({ name: 'source', ...version(), tags: {} });
  const versions = watchVersions(deps);
  let lag = 0;
  for (let step = 0; step < 26 * 12; step++) {
    // Its owner has a limit of their own, which is not the one under test.
    await secrets.destroy('source');
    await secrets.create({ name: 'source', ...version(), tags: {} });
    const { slots } = await after('5m', { resync: true });
    expect(slots[0].state).not.toBe('failing');
    lag = Math.max(lag, deps.clock.now() - (versions.at(-1) ?? deps.clock.now()));
  }
  expect(lag).toBeLessThanOrEqual(32 * MINUTE);
  expect(busiestDay(versions)).toBeLessThanOrEqual(90);

  const last = version();
  await secrets.put('source', { ...last, stage: CURRENT_STAGE });
  await after('35m', { resync: true });
  expect((await mirror('copied', '@aws')).value).toBe(last.text);
});
