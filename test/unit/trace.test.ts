import { expect, test } from '@jest/globals';
import { MemoryTable } from '../../lab/memory/table.ts';
import { rotateAll } from '../../shared/commands/emergency.ts';
import { labelCluster } from '../../shared/commands/registered.ts';
import { pause, revoke, rotate } from '../../shared/commands/slots.ts';
import { trace } from '../../shared/commands/trace.ts';
import { deployer, inMemory } from '../support/memory.ts';

const credential = 'deployer';
const config = { credentials: { deployer: deployer() } };

async function running() {
  const fleet = await inMemory(config, { names: ['a', 'b'] });
  await fleet.run();
  const shown = [];
  const { dial } = fleet.world;
  fleet.world.dial = async (login, signal) => {
    const kube = await dial(login, signal);
    return { ...kube, as: (token) => (shown.push([login.endpoint.server, token]), kube.as(token)) };
  };
  return { ...fleet, shown, first: await fleet.mirror() };
}

function withClaims(token, change) {
  const [header, payload, signature] = token.split('.');
  const claims = { ...JSON.parse(Buffer.from(payload, 'base64url').toString()), ...change };
  return [header, Buffer.from(JSON.stringify(claims)).toString('base64url'), signature].join('.');
}

test('a value goes to its own source alone, and an unknown or forged one goes nowhere and revokes nothing', async () => {
  const { context, shown, first, clusters, works } = await running();
  const foreign = withClaims(first.token, { 'kubernetes.io': { secret: { name: `tokenwheel-${'0'.repeat(16)}` } } });
  for (const [value, reason] of [
    ['hunter2', /no value of a kind/],
    [foreign, /no record, history or source/],
    [withClaims(first.token, { jti: 'another' }), /forged/],
  ])
    expect(await trace(context, { value, revoke: true })).toMatchObject({
      found: false,
      reason: expect.stringMatching(reason),
    });
  expect(shown).toEqual([]);
  expect(await trace(context, { value: JSON.stringify(first) })).toMatchObject({ cluster: 'a', accepted: true });
  expect(shown).toEqual([[clusters.a.server, first.token]]);

  const damaged = await trace(context, { value: first.token.slice(0, -2), revoke: true });
  expect(damaged).toMatchObject({ found: false, reason: expect.stringContaining(`--id ${first.generation}`) });
  expect(works(first.token)).toBe(true);
});

test('finds our value among others, and will not choose between two of ours', async () => {
  const { context, first, mirror } = await running();
  const foreign = withClaims(first.token, { 'kubernetes.io': {} });
  expect(await trace(context, { value: `${foreign}\n${first.token}` })).toMatchObject({ generation: first.generation });
  const value = `${first.token} ${(await mirror(credential, 'b')).token}`;
  await expect(trace(context, { value, revoke: true })).rejects.toThrow(/2 values of ours/);
  await expect(trace(context, { id: first.token })).rejects.toThrow(/never as an argument/);
});

test('finds and revokes an earlier value after the table was lost', async () => {
  const fleet = await running();
  await rotate(fleet.context, { credential });
  fleet.world.table = new MemoryTable();
  await fleet.configure(config);
  await fleet.run();
  const traced = await trace(fleet.context, { value: fleet.first.token, revoke: true });
  expect(traced).toMatchObject({ credential, cluster: 'a', current: false, revoked: true });
  expect([fleet.works(fleet.first.token), fleet.works((await fleet.mirror()).token)]).toEqual([false, true]);
});

test("revokes the value of a slot that is no longer wanted, and says why it cannot a paused slot's", async () => {
  const fleet = await running();
  await pause(fleet.context, { credential });
  const order = { value: fleet.first.token, revoke: true };
  expect(await trace(fleet.context, order)).toMatchObject({
    accepted: true,
    revoked: false,
    reason: expect.stringMatching(/paused/),
  });
  await fleet.configure({});
  expect(await trace(fleet.context, order)).toMatchObject({ revoked: true });
  expect(fleet.works(fleet.first.token)).toBe(false);
});

test('the emergency keeps to its selector, and counts revoked slots as dead and unwanted ones as not', async () => {
  const credentials = { ...config.credentials, ended: deployer(), dropped: deployer() };
  const fleet = await inMemory({ credentials }, { names: ['a', 'b'] });
  await labelCluster(fleet.context, 'a', { env: 'prod' }, []);
  await fleet.run();
  const [inside, outside] = [await fleet.mirror(), await fleet.mirror(credential, 'b')];
  await revoke(fleet.context, { credential: 'ended' });
  await fleet.configure({ credentials: { ...credentials, dropped: deployer({ clusters: ['b'] }) } });
  expect(await rotateAll(fleet.context, { clusters: 'env=prod', revokeNow: true })).toMatchObject({
    state: 'failing',
    dead: [{ credential, cluster: 'a', generations: [inside.generation] }, { credential: 'ended' }],
    notYet: [{ credential: 'dropped', reason: expect.stringMatching(/no longer wanted/) }],
  });
  expect([fleet.works(inside.token), fleet.works(outside.token, 'b')]).toEqual([false, true]);
});
