import { describe, expect, test } from '@jest/globals';
import { sign } from '@octokit/webhooks-methods';
import { definition } from '../../functions/webhook.ts';
import { pause } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { DAY, MINUTE } from '../../shared/model/duration.ts';
import { newSigningKey, signed } from '../support/hooks.ts';
import { deployer, inMemory } from '../support/memory.ts';

const ROTATE = { action: 'rotate', credential: 'deployer', clusters: ['a'] };
const REVOKE_NOW = { ...ROTATE, revokeNow: true };
const credentials = {
  deployer: deployer(),
  other: deployer({ serviceAccountToken: { namespace: 'default', name: 'other', create: true } }),
};
const webhooks = {
  ci: { secret: 'key', allow: ['sync', 'rotate', 'revokeNow'] },
  narrow: { secret: 'key', allow: ['rotate'], credentials: ['deployer'], clusters: ['a'] },
  plain: { secret: 'key' },
  keyless: { secret: 'missing' },
  repo: { secret: 'key', scheme: 'github', events: ['push'], do: { action: 'sync', clusters: ['b'] } },
  anything: { secret: 'key', scheme: 'github', do: { action: 'sync' } },
};

async function hooked() {
  const fleet = await inMemory({ credentials, webhooks }, { names: ['a', 'b'] });
  await fleet.run();
  const { deps } = fleet;
  const keys = [newSigningKey()];
  const logged = [];
  const log = { info: (...line) => logged.push(line), warn: (...line) => logged.push(line) };
  const post = async (name, { headers, body }, ports = {}) => {
    const event = {
      pathParameters: { name },
      headers,
      body: Buffer.from(body).toString('base64'),
      isBase64Encoded: true,
    };
    const signingKeys = async (id) => (id === 'key' ? keys : []);
    const result = await definition.work(event, { ports: { ...deps, log, signingKeys, ...ports } });
    return { status: result.statusCode, ...JSON.parse(result.body), retryAfter: result.headers['retry-after'] };
  };
  const message = (content, options = {}) => signed(keys[0], content, { at: deps.clock.now(), ...options });
  return {
    ...fleet,
    keys,
    logged,
    post,
    message,
    send: (name, content, options) => post(name, message(content, options)),
    requests: async () =>
      (await deps.table.query('requests')).map(({ key, body }) => [key.split('#')[0], JSON.parse(body).credentials]),
    rotations: async () => (await history(deps, {})).filter(({ action }) => action === 'rotated'),
  };
}

test('a caller waits for its own rotation, which waits for minInterval; a replay starts nothing', async () => {
  const wheel = await hooked();
  const before = await wheel.mirror();
  const again = () => wheel.send('ci', ROTATE, { id: 'one' });
  const first = await again();
  expect(first).toMatchObject({ status: 202, state: 'pending', request: expect.any(String) });
  expect(await again()).toEqual(first);
  await wheel.after('14m');
  expect(await again()).toEqual(first);
  await wheel.after('1m');
  const { generation } = await wheel.mirror();
  expect(generation).not.toBe(before.generation);
  const done = { status: 200, request: first.request, state: 'done', slots: [{ cluster: 'a', generation }] };
  expect(await again()).toMatchObject(done);
  await wheel.after('1h');
  expect(await wheel.send('ci', REVOKE_NOW, { id: 'one' })).toMatchObject(done);
  expect(await wheel.requests()).toEqual([]);
  expect(await wheel.rotations()).toMatchObject([{ actor: 'webhook:ci' }]);
});

test('a rotation that cannot be done is failing, with the reason', async () => {
  const wheel = await hooked();
  await pause(wheel.context, { credential: 'deployer' });
  await wheel.send('ci', ROTATE, { id: 'one' });
  await wheel.run();
  expect(await wheel.send('ci', ROTATE, { id: 'one' })).toMatchObject({
    status: 200,
    state: 'failing',
    slots: [{ reason: expect.stringContaining('paused') }],
  });
});

test('copies that arrive at once record the request once', async () => {
  const wheel = await hooked();
  const sent = [];
  const queue = { send: async (clusters) => sent.push(clusters) };
  const message = wheel.message(REVOKE_NOW);
  const replies = await Promise.all(Array.from({ length: 8 }, () => wheel.post('ci', message, { queue })));
  expect(replies.map(({ status }) => status)).toEqual(Array(8).fill(202));
  expect(sent).toEqual([['a']]);
});

test.each(['before', 'after'])('a crash %s any write loses no request, and is never done early', async (when) => {
  let crashes = 0;
  for (let survived = 0; ; survived++) {
    const wheel = await hooked();
    const real = wheel.deps.table;
    const before = await Promise.all(['a', 'b'].map((cluster) => wheel.mirror('deployer', cluster)));
    const content = { ...REVOKE_NOW, clusters: '*' };
    let writes = 0;
    const table = Object.create(real);
    table.put = async (...args) => {
      const write = writes++;
      if (write < survived) return real.put(...args);
      if (write === survived && when === 'after') await real.put(...args);
      throw new Error('the function died');
    };
    const { status } = await wheel.post('ci', wheel.message(content, { id: 'one' }), { table });
    if (status === 202) break;
    expect(status).toBe(503);
    crashes++;
    expect((await wheel.send('ci', content, { id: 'one' })).status).toBe(202);
    await wheel.after('1s', { resync: true });
    expect(await wheel.send('ci', content, { id: 'one' })).toMatchObject({ state: 'done' });
    expect([wheel.works(before[0].token, 'a'), wheel.works(before[1].token, 'b')]).toEqual([false, false]);
    expect(await wheel.rotations()).toHaveLength(2);
  }
  expect(crashes).toBeGreaterThanOrEqual(9);
});

describe('signatures', () => {
  test('whatever is not believed gets one and the same 401, and writes nothing', async () => {
    const wheel = await hooked();
    const now = wheel.deps.clock.now();
    const good = wheel.message(ROTATE);
    const withHeader = (name, value) => ({ ...good, headers: { ...good.headers, [name]: value } });
    const attempts = [
      ['ci', signed(newSigningKey(), ROTATE, { at: now })],
      ['ci', wheel.message(ROTATE, { at: now - 6 * MINUTE })],
      ['ci', wheel.message(ROTATE, { at: now + 6 * MINUTE })],
      ['ci', wheel.message(ROTATE, { id: 'a.b' })],
      ['ci', { ...good, body: `${good.body} ` }],
      ['ci', withHeader('webhook-id', 'another')],
      ['ci', withHeader('webhook-timestamp', String(now / 1000 + 1))],
      ['ci', withHeader('webhook-signature', 'v1,')],
      ['ci', { ...good, headers: {} }],
      ['repo', good],
      ['keyless', good],
      ['unknown', good],
      ['__proto__', good],
    ];
    const replies = await Promise.all(attempts.map(([name, message]) => wheel.post(name, message)));
    expect(replies).toEqual(attempts.map(() => ({ status: 401, error: replies[0].error })));
    expect(await wheel.requests()).toEqual([]);
    expect(await wheel.deps.table.query('hooks')).toEqual([]);
    const log = JSON.stringify(wheel.logged);
    expect(log).toContain('the secret missing is missing');
    expect(log).not.toContain(wheel.keys[0].slice(6));
  });

  test('either key is good during a change, among several signatures, and with a newline after it', async () => {
    const wheel = await hooked();
    const old = wheel.message({ action: 'sync' });
    const next = newSigningKey();
    wheel.keys.unshift(`${next}\n`);
    const fresh = signed(next, { action: 'sync' }, { at: wheel.deps.clock.now() });
    fresh.headers['webhook-signature'] = `v1a,AAAA v1,AAAA ${fresh.headers['webhook-signature']}`;
    expect([(await wheel.post('ci', old)).status, (await wheel.post('ci', fresh)).status]).toEqual([202, 202]);
  });

  test('an empty key signs nothing', async () => {
    const wheel = await hooked();
    wheel.keys[0] = '\n';
    // HMAC pads its key with zeros, so this is the empty key's signature.
    const headers = { 'x-hub-signature-256': await sign('\0', '{}'), 'x-github-event': 'push' };
    expect((await wheel.post('repo', { headers, body: '{}' })).status).toBe(401);
  });

  test("GitHub's: the bytes count, the body's content does not, and its delivery id cannot make a replay new", async () => {
    const wheel = await hooked();
    const body = '{"action": "rotate", "by": "Zoë \ufffd"}';
    const signature = await sign(wheel.keys[0], body);
    const deliver = (name, event, delivery, bytes = body) =>
      wheel.post(name, {
        body: bytes,
        headers: { 'x-hub-signature-256': signature, 'x-github-event': event, 'x-github-delivery': delivery },
      });
    const sameAsText = Buffer.concat([Buffer.from(body.slice(0, -3)), Buffer.from([0xff]), Buffer.from('"}')]);
    expect(sameAsText.toString()).toBe(body);
    expect((await deliver('repo', 'push', '1', sameAsText)).status).toBe(401);
    expect(await deliver('repo', 'issues', '1')).toEqual({ status: 200, state: 'ignored' });
    expect(await deliver('anything', 'ping', '1')).toEqual({ status: 200, state: 'ignored' });
    expect(await wheel.requests()).toEqual([]);
    expect((await deliver('repo', 'push', '1')).status).toBe(202);
    expect(await wheel.requests()).toEqual([['b', undefined]]);
    await wheel.run();
    expect(await deliver('repo', 'push', '2')).toMatchObject({ status: 200, state: 'done' });
    expect(await wheel.requests()).toEqual([]);
    expect(await wheel.rotations()).toEqual([]);
  });
});

describe('limits', () => {
  test.each([
    ['plain', ROTATE, 403, /may not ask for rotate/],
    ['narrow', { action: 'sync' }, 403, /may not ask for sync/],
    ['narrow', REVOKE_NOW, 403, /may not ask for revokeNow/],
    ['narrow', { ...ROTATE, credential: 'other' }, 403, /may not touch "other"/],
    ['narrow', { ...ROTATE, clusters: ['a', 'b'] }, 403, /may not touch b/],
    ['narrow', { ...ROTATE, clusters: ['nowhere'] }, 403, /may not touch nowhere/],
    ['narrow', { ...ROTATE, clusters: 'env=dev' }, 403, /those clusters/],
    ['ci', { ...ROTATE, clusters: ['nowhere'] }, 400, /no cluster "nowhere"/],
    ['ci', { ...ROTATE, credential: 'nothing' }, 400, /no slot/],
    ['ci', { ...ROTATE, credential: '@access' }, 400, /credential/],
    ['ci', { ...ROTATE, cluster: 'a' }, 400, /cluster/],
    ['ci', { action: 'sync', revokeNow: true }, 400, /goes with action: rotate/],
    ['ci', 'rotate, please', 400, /Send JSON/],
  ])('%s refuses %j with %d', async (name, content, status, error) => {
    const wheel = await hooked();
    expect(await wheel.send(name, content)).toEqual({ status, error: expect.stringMatching(error) });
    expect(await wheel.requests()).toEqual([]);
  });

  test('an action is up to 64 KiB, and any body up to 1 MiB', async () => {
    const wheel = await hooked();
    const padded = (size) => JSON.stringify(ROTATE).padEnd(size);
    expect((await wheel.send('ci', padded(64 * 1024 + 1))).status).toBe(413);
    expect((await wheel.post('repo', { headers: {}, body: padded(2 ** 20 + 1) })).status).toBe(413);
    expect(await wheel.requests()).toEqual([]);
    expect((await wheel.send('ci', padded(64 * 1024))).status).toBe(202);
  });

  test('what a message leaves out is all that the hook may touch, and no more', async () => {
    const wheel = await hooked();
    await wheel.send('narrow', { action: 'rotate', clusters: '*' }, { id: 'one' });
    expect(await wheel.requests()).toEqual([['a', ['deployer']]]);
    await wheel.after('15m');
    const { slots } = await wheel.send('narrow', '', { id: 'one' });
    expect(slots).toMatchObject([{ credential: 'deployer', cluster: 'a' }]);
  });

  test('a slot takes four revokeNow a day, through whichever hook or selector', async () => {
    const wheel = await hooked();
    const revokeNow = async (content) => {
      const reply = await wheel.send('ci', content);
      await wheel.after('1m');
      return reply;
    };
    for (let turn = 0; turn < 4; turn++) expect((await revokeNow(REVOKE_NOW)).status).toBe(202);
    expect(await revokeNow(REVOKE_NOW)).toMatchObject({ status: 429, retryAfter: String((DAY - 4 * MINUTE) / 1000) });
    for (let turn = 0; turn < 4; turn++)
      expect((await revokeNow({ action: 'rotate', revokeNow: true })).status).toBe(429);
    expect(await wheel.rotations()).toHaveLength(4);
    expect((await revokeNow({ ...REVOKE_NOW, clusters: ['b'] })).status).toBe(202);
    await wheel.after('24h');
    expect((await revokeNow(REVOKE_NOW)).status).toBe(202);
  });

  test('a storm is cut off at 60 a minute and makes one version; asking after a request is not counted', async () => {
    const wheel = await hooked();
    const statuses = [];
    for (let id = 0; id < 62; id++) statuses.push((await wheel.send('ci', ROTATE, { id: `m${id}` })).status);
    expect(statuses).toEqual([...Array(60).fill(202), 429, 429]);
    expect((await wheel.send('ci', ROTATE, { id: 'm0' })).status).toBe(202);
    await wheel.after('15m');
    await wheel.after('15m');
    expect(await wheel.rotations()).toHaveLength(1);
    expect((await wheel.send('ci', ROTATE, { id: 'm61' })).status).toBe(202);
  });

  test('a hook whose own action it forbids is refused in the configuration', async () => {
    const hook = { secret: 'key', allow: ['sync'], do: { action: 'rotate' } };
    await expect(inMemory({ webhooks: { hook } })).rejects.toThrow(/forbids what `do` asks for/);
  });
});
