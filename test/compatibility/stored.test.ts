import { describe, expect, test } from '@jest/globals';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { loadJob, loadPayload } from '../../shared/core/requests/job-store.ts';
import { FORMAT } from '../../shared/core/store/rows.ts';
import { run } from '../../shared/features/apply/run.ts';
import { getValue } from '../../shared/features/credentials/get.ts';
import { rollback, rotate } from '../../shared/features/credentials/orders.ts';
import { admitOffers } from '../../shared/features/join/admit.ts';
import { workOnJob } from '../../shared/features/remote/jobs.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { jobs } from '../../shared/wire/jobs.ts';
import { FIXTURES } from './folders.ts';
import { makeSample } from './sample.ts';
import { dump, load, readingsOf, sendHook } from './stored.ts';

const formats = readdirSync(FIXTURES).filter((name) => name.startsWith('format-'));
const valueOf = async ({ deps }, credential, cluster) => (await getValue(deps, { credential, cluster })).stored;

test("today's format has a sample, with every partition that the sample deployment now writes", async () => {
  const partitionsOf = ({ table }) => [...new Set(table.map(({ partition }) => partition))].sort();
  const { saved } = await load(join(FIXTURES, `format-${FORMAT}`));
  expect(partitionsOf(saved)).toEqual(partitionsOf(dump(await makeSample())));
});

describe.each(formats)('what %s stored', (format) => {
  const open = () => load(join(FIXTURES, format));

  test('reads as it did: status, values, history and join tokens', async () => {
    const stage = await open();
    expect(await readingsOf(stage)).toMatchObject(stage.saved.readings);
  });

  test('is left as it is by a resync and a sweep, but for where our own logins are kept', async () => {
    const stage = await open();
    const { clusters, garage } = stage.saved;
    // Without the waiting offer, which would be admitted.
    const secrets = stage.saved.secrets.filter(({ name }) => !name.includes('/inbox/'));
    for (const { arn } of await stage.deps.secrets.list({ prefix: 'tokenwheel/inbox/' }))
      await stage.deps.secrets.destroy(arn);
    stage.deps.table.partitions.delete('offers');
    await run(stage.context, { resync: true });
    await sweep(stage.context);
    const after = dump(stage);
    const isOwnLogin = ({ tags }) => tags['tokenwheel.dev/credential'] === '@access';
    const logins = (all) =>
      all
        .filter((secret) => isOwnLogin(secret) && !secret.deleted)
        .map(({ values, stages }) => values[stages.AWSCURRENT])
        .sort();
    const others = (all) => all.filter((secret) => !isOwnLogin(secret));
    expect({ ...after, secrets: others(after.secrets), table: undefined }).toEqual({
      secrets: others(secrets),
      clusters,
      garage,
    });
    expect(logins(after.secrets)).toEqual(logins(secrets));
    expect(await readingsOf(stage)).toMatchObject(stage.saved.readings);
  });

  test('is rotated and delivered, and its marks are still recognised and revoked', async () => {
    const stage = await open();
    const { hub } = stage.clusters;
    const works = {
      deployer: (token) => hub.userOf(token) !== undefined,
      fleet: (token) => hub.userOf(token) !== undefined,
      storage: (token) => stage.garage.accepts(token),
      'GarageAdminToken/default/backup': (token) => stage.garage.accepts(token),
    };
    for (const [credential, accepts] of Object.entries(works)) {
      const before = await valueOf(stage, credential, 'hub');
      expect([credential, accepts(before.token)]).toEqual([credential, true]);
      const answer = await rotate(stage.context, { credential, cluster: 'hub', revokeNow: true });
      const after = await valueOf(stage, credential, 'hub');
      expect([credential, answer.state, accepts(before.token), accepts(after.token)]).toEqual([
        credential,
        'done',
        false,
        true,
      ]);
    }
    const { deliveries } = await run(stage.context);
    expect(deliveries.find(({ id }) => id === 'default/cluster-hub')).toMatchObject({
      state: 'ready',
      generation: (await valueOf(stage, 'deployer', 'hub')).generation,
    });
  });

  test('has an earlier generation that can be put back, and is otherwise revoked on time', async () => {
    const [first, second] = [await open(), await open()];
    const slot = { credential: 'deployer', cluster: 'edge' };
    await rollback(first.context, slot);
    const { token, generation } = await valueOf(first, 'deployer', 'edge');
    expect(first.saved.readings.status.slots).toContainEqual(
      expect.objectContaining({ ...slot, earlier: [expect.objectContaining({ generation })] }),
    );
    expect(second.clusters.edge.userOf(token)).toBeDefined();
    second.deps.clock.advance(5 * HOUR);
    await run(second.context);
    expect(second.clusters.edge.userOf(token)).toBeUndefined();
  });

  test('has webhook messages that are remembered, and a request that is finished', async () => {
    const stage = await open();
    const before = await valueOf(stage, 'deployer', 'away');
    expect(await sendHook(stage, 'done', {})).toMatchObject({ status: 200, body: { state: 'done' } });
    stage.clusters.away.down = false;
    await run(stage.context, { resync: true });
    expect(await sendHook(stage, 'waiting', {})).toMatchObject({ status: 200, body: { state: 'done' } });
    expect(stage.clusters.away.userOf(before.token)).toBeUndefined();
  });

  test('has an offer that is admitted, and a job that is done', async () => {
    const { deps, context, saved } = await open();
    const { key } = saved.table.find(({ partition, dueAt }) => partition === 'jobs#ping' && dueAt);
    await workOnJob(deps, jobs, key, deps.clock.now() + HOUR);
    expect(await loadPayload(deps, await loadJob(deps, key), 'outcome')).toEqual({ result: null });
    await admitOffers(deps);
    const joining = (await run(context)).clusters.find(({ name }) => name === 'joining');
    expect(joining).toMatchObject({ state: 'ready', labels: { env: 'test' } });
  });
});
