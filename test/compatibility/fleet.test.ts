import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { migrate } from '../../shared/core/members/membership.ts';
import { FORMAT } from '../../shared/core/store/rows.ts';
import { storeConfiguration } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { secretsStored } from '../support/inventory.ts';
import { FIXTURES } from './folders.ts';
import { dump, load, readingsOf } from './stored.ts';

// Made by the release that wrote format 2. `hub` has tokenwheel's own access, `edge` was added with --as-is, and `joined`
// joined. The names `shop` (own access) and `lab` (--as-is) have moved to the clusters `shop-2` and `lab-2`.
const open = () => load(join(FIXTURES, 'fleet-in-format-2'));

const issued = ({ clusters }) => Object.values(clusters).map(({ tokens }) => [...tokens.keys()]);
const working = (cluster) => [...cluster.tokens.keys()].filter((token) => cluster.userOf(token)).length;

test('reads as it did, and a resync replaces no token', async () => {
  const stage = await open();
  const { readings } = stage.saved;
  const before = issued(stage);
  expect(await readingsOf(stage)).toMatchObject(readings);
  await run(stage.context, { resync: true });
  expect(await readingsOf(stage)).toMatchObject({ status: readings.status, values: readings.values });
  expect(issued(stage)).toEqual(before);
});

test('its former clusters are cleaned up by the sweep, and no secret of theirs stays', async () => {
  const stage = await open();
  const { shop, lab } = stage.clusters;
  expect([shop, lab].map(working)).toEqual([2, 1]);
  await run(stage.context);
  stage.deps.clock.advance(2 * HOUR);
  await run(stage.context);
  const { status } = await sweep(stage.context);
  expect([[shop, lab].map(working), status.owed]).toEqual([[0, 0], []]);
  expect((await readingsOf(stage)).values).toEqual(stage.saved.readings.values);
  expect(
    (await secretsStored({ ...stage, name: 'tokenwheel' })).filter((name) => !name.startsWith('credentials/')),
  ).toEqual(['clusters/edge', 'clusters/lab', 'logins/hub', 'logins/joined', 'logins/shop']);
});

test('an emergency, as the first command, ends every token that the earlier release minted', async () => {
  const stage = await open();
  const before = issued(stage);
  expect(await rotateAll(stage.context, { revokeNow: true })).toMatchObject({ state: 'done', notYet: [] });
  expect(
    Object.values(stage.clusters).flatMap((cluster, index) => before[index].filter((token) => cluster.userOf(token))),
  ).toEqual([]);
});

test("under a stack, nothing is written in the new format before the deploy's last step", async () => {
  const stage = await open();
  const { deps, context } = stage;
  const { applied } = await loadInventory(deps);
  await storeConfiguration(deps, { ...applied, by: 'stack' }, 'stack');
  const formats = () => Math.max(...dump(stage).table.map(({ format }) => format));
  const { secrets, clusters } = dump(stage);
  deps.clock.advance(2 * HOUR);
  for (const command of [() => run(context), () => sweep(context), () => labelCluster(context, 'hub', { a: 'b' }, [])])
    await expect(command()).rejects.toThrow('the stack has not finished its upgrade');
  expect([formats(), dump(stage).secrets, dump(stage).clusters]).toEqual([2, secrets, clusters]);

  await migrate(deps);
  expect(formats()).toBe(FORMAT);
  expect((await run(context, { resync: true })).slots.map(({ state }) => state)).toEqual(Array(5).fill('ready'));
});
