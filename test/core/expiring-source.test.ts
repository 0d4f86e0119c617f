import { expect, test } from '@jest/globals';
import * as z from 'zod';
import { checkConfig } from '../../shared/config/load.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { inMemory } from '../support/memory.ts';

/** A source like a registry's login: it keeps no list, and takes nothing back. */
async function withLogins() {
  const expiries = new Map<string, number>();
  const source = {
    kind: 'login',
    schema: z.strictObject({}),
    clusterless: true,
    fields: ['password'],
    secretFields: ['password'],
    permissions: () => [],
    identify: () => undefined,
    async mint(site, _slot, { generation, ttl }) {
      const [password, expiresAt] = [`password-${generation}`, site.now() + ttl];
      expiries.set(password, expiresAt);
      return { fields: { password }, expiresAt };
    },
    async verify(site, _slot, { password }) {
      const expiresAt = expiries.get(password) ?? 0;
      return site.now() < expiresAt ? { accepted: true, expiresAt } : { accepted: false, reason: 'it has expired' };
    },
  };
  const credentials = { login: { login: {}, ttl: '12h' } };
  const fleet = await inMemory({ credentials }, { kinds: { ...kinds, sources: [...kinds.sources, source] } });
  await fleet.run();
  return { fleet, expiries, owed: async () => (await loadStatus(fleet.deps)).owed };
}

test('it is renewed by expiry alone: not by a resync, nor by the loss of the table', async () => {
  const { fleet, expiries } = await withLogins();
  await fleet.after('1h', { resync: true });
  await fleet.loseTable();
  await fleet.configure({ credentials: { login: { login: {}, ttl: '12h' } } });
  await fleet.after('1h', { resync: true });
  expect(expiries.size).toBe(1);
  await fleet.after('9h');
  expect(expiries.size).toBe(2);
  expect((await fleet.mirror('login', '@aws')).password).toBe([...expiries.keys()][1]);
});

test('an order to revoke stays owed until the value expires, and says why', async () => {
  const { fleet, expiries, owed } = await withLogins();
  const { outcomes } = await rotate(fleet.context, { credential: 'login', revokeNow: true });
  expect(expiries.size).toBe(2);
  expect(outcomes).toMatchObject([{ outcome: 'owed', reason: expect.stringMatching(/works until it expires at 20/) }]);
  await fleet.after('7h');
  expect(await owed()).toHaveLength(1);
  await fleet.after('6h');
  expect(await owed()).toEqual([]);
});

test('a value that outlives its credential is owed until it expires', async () => {
  const { fleet, owed } = await withLogins();
  await fleet.configure({});
  await fleet.run();
  await fleet.after('2h');
  await sweep(fleet.context, { confirm: true });
  expect(await owed()).toMatchObject([{ credential: 'login', reason: expect.stringMatching(/cannot revoke it/) }]);
  await fleet.after('11h');
  expect(await loadStatus(fleet.deps)).toMatchObject({ owed: [], slots: [] });
});

test('overlap is refused, since nothing could end it', async () => {
  const { fleet } = await withLogins();
  const config = { version: 1, credentials: { login: { login: {}, overlap: '1h' } } };
  expect(() => checkConfig(config, 'test', fleet.deps.kinds)).toThrow(/cannot be revoked/);
});
