import { expect, test } from '@jest/globals';
import { MemoryBootstrapAuth } from '../../../lab/integrations/bootstrap-tokens/memory.ts';
import { checkConfig } from '../../../shared/config/load.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { trace } from '../../../shared/features/leaks/trace.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { idOf } from '../../../shared/integrations/bootstrap-tokens/token.ts';
import { redact } from '../../../shared/lib/redact.ts';
import { SECRET, secretFields } from '../../../shared/model/kube.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { inMemory } from '../../support/memory.ts';

const type = 'bootstrap.kubernetes.io/token';
const CONFIG = { credentials: { nodes: { clusters: '*', bootstrapToken: {}, ttl: '2h' } } };

async function declared() {
  const fleet = await inMemory(CONFIG);
  const { objects } = fleet.clusters.a;
  const auth = new MemoryBootstrapAuth(fleet.clusters.a, fleet.deps.clock);
  const secrets = () => objects.list(SECRET, { fieldSelector: `type=${type}` });
  return { ...fleet, objects, auth, secrets, token: async () => (await fleet.mirror('nodes')).token };
}

test('plan names the Secret and makes none', async () => {
  const fleet = await declared();
  expect((await plan(fleet.deps)).steps[0].objects).toMatchObject([
    { action: 'create', kind: 'Secret', name: 'kube-system/bootstrap-token-xxxxxx' },
    { action: 'create', kind: 'Mirror' },
  ]);
  expect(fleet.secrets()).toEqual([]);
});

test('it is renewed, outlives the table, and is swept once expired; a copy of its Secret is left alone', async () => {
  const fleet = await declared();
  await fleet.run();
  const first = await fleet.token();
  const [secret] = fleet.secrets();
  expect(secretFields(secret)['auth-extra-groups']).toBe('system:bootstrappers:kubeadm:default-node-token');
  const { namespace, labels, annotations } = secret.metadata;
  const metadata = { namespace, labels, annotations, name: 'bootstrap-token-copied' };
  fleet.objects.create(SECRET, { type, metadata, data: secret.data });

  await fleet.after('90m');
  const second = await fleet.token();
  expect([second === first, fleet.works(first), fleet.works(second)]).toEqual([false, true, true]);
  await fleet.loseTable();
  await fleet.configure(CONFIG);
  await fleet.after('1h', { resync: true });
  await sweep(fleet.context, {});
  const names = () => fleet.secrets().map((each) => each.metadata.name);
  expect(new Set(names())).toEqual(new Set([metadata.name, `bootstrap-token-${second.slice(0, 6)}`]));

  await fleet.configure({});
  await fleet.run();
  await fleet.after('2h');
  await sweep(fleet.context, {});
  expect(names()).toEqual([metadata.name]);
});

test('one that someone deletes is replaced', async () => {
  const fleet = await declared();
  await fleet.run();
  fleet.objects.delete(SECRET, fleet.secrets()[0].metadata);
  await fleet.run({ resync: true });
  expect(fleet.works(await fleet.token())).toBe(true);
});

test('a server that takes no bootstrap tokens is named as the cause, and keeps none of ours', async () => {
  const fleet = await declared();
  fleet.auth.enabled = false;
  await fleet.run();
  expect((await fleet.after('21s')).slots).toMatchObject([
    { state: 'failing', reason: expect.stringContaining('--enable-bootstrap-token-auth') },
  ]);
  await expect(fleet.token()).rejects.toThrow();
  fleet.auth.enabled = true;
  await fleet.after('1m');
  await fleet.after('10m');
  expect(fleet.secrets().map((each) => secretFields(each)['token-id'])).toEqual([(await fleet.token()).slice(0, 6)]);
});

test("an id that someone else's token has is not taken over", async () => {
  const fleet = await declared();
  const { newId } = fleet.deps;
  fleet.deps.newId = () => '0123456789abcdef';
  const metadata = { namespace: 'kube-system', name: `bootstrap-token-${idOf('0123456789abcdef')}` };
  const theirs = fleet.objects.create(SECRET, { type, metadata });
  expect((await fleet.run()).slots[0].reason).toMatch(/is another token's/);
  fleet.deps.newId = newId;
  await fleet.after('1m');
  expect([fleet.works(await fleet.token()), fleet.objects.get(SECRET, metadata)]).toEqual([true, theirs]);
});

test('trace knows it in a command, in user data and by its user, and tells a wrong one apart', async () => {
  const fleet = await declared();
  await fleet.run();
  const { token, generation } = await fleet.mirror('nodes');
  await rotate(fleet.context, { credential: 'nodes' });
  const [id, command] = [token.slice(0, 6), `kubeadm join 10.0.0.1:6443 --token=${token} --v=5`];
  for (const clue of [
    { value: command },
    { value: btoa(command) },
    { value: btoa(token) },
    { id: `system:bootstrap:${id}` },
  ])
    expect(await trace(fleet.context, clue)).toMatchObject({ generation, jti: id, accepted: true });
  expect(await trace(fleet.context, { value: `${id}.${'0'.repeat(16)}`, revoke: true })).toMatchObject({
    found: false,
  });
  await expect(trace(fleet.context, { id: token })).rejects.toThrow(/never as an argument/);
  expect(fleet.works(token)).toBe(true);
  expect(await trace(fleet.context, { value: command, revoke: true })).toMatchObject({ revoked: true });
  expect([fleet.works(token), fleet.works(await fleet.token())]).toEqual([false, true]);
  expect(redact(command)).toContain(`--token=${id}.[redacted] `);
});

test('a group that the API server would not take is refused', () => {
  const credentials = { nodes: { clusters: '*', bootstrapToken: { groups: ['system:masters'] } } };
  expect(() => checkConfig({ version: 1, credentials }, 'test', kinds)).toThrow(/Write system:bootstrappers:NAME/);
});
