import { describe, expect, test } from '@jest/globals';
import { MemoryGarage } from '../../../lab/integrations/garage/memory.ts';
import { checkConfig } from '../../../shared/config/load.ts';
import { loadState } from '../../../shared/core/members/states.ts';
import { pageOf } from '../../../shared/core/store/ledger.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { history } from '../../../shared/features/history/history.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { garageAdminToken } from '../../../shared/integrations/garage/admin-token.ts';
import {
  GARAGE_ADMIN_TOKEN,
  GARAGE_CLUSTER,
  OPERATOR_FINALIZER,
} from '../../../shared/integrations/garage/resources.ts';
import { HOUR, timestamp } from '../../../shared/model/duration.ts';
import { SECRET, secretFields } from '../../../shared/model/kube.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { inMemory, stopServing } from '../../support/memory.ts';
import { byName, secretManifest } from '../../support/objects.ts';

const namespace = 'default';

async function withGarage() {
  const fleet = await inMemory({});
  const garage = new MemoryGarage(fleet.deps);
  fleet.deps.http = garage.http;
  const source = garage.sourceIn(fleet.clusters.a);
  /** Answers some endpoint in Garage's place, wherever `answer` gives a reply. */
  const intercept = (endpoint, answer) => {
    fleet.deps.http = async (request) => (request.url.includes(endpoint) && answer(request)) || garage.http(request);
  };
  return { ...fleet, garage, source, intercept, objects: fleet.clusters.a.objects };
}

function fault(status, code, message) {
  return { status, body: JSON.stringify({ code, message }) };
}

describe('the source', () => {
  async function minting(keys = {}) {
    const fleet = await withGarage();
    await fleet.configure({ credentials: { storage: { clusters: '*', garageAdminToken: fleet.source, ...keys } } });
    return { ...fleet, token: async () => (await fleet.mirror('storage')).token };
  }

  test('renews before the token expires, and a lost table mints nothing', async () => {
    const fleet = await minting({ ttl: '3h' });
    await fleet.run();
    const first = await fleet.token();
    await fleet.after('2h');
    const second = await fleet.token();
    expect([second === first, fleet.garage.accepts(first), fleet.garage.accepts(second)]).toEqual([false, true, true]);
    await fleet.loseTable();
    await fleet.configure({ credentials: { storage: { clusters: '*', garageAdminToken: fleet.source, ttl: '3h' } } });
    await fleet.run();
    expect([await fleet.token(), fleet.garage.tokens.size]).toEqual([second, 2]);
  });

  test('a Garage that is down is no reason to replace or revoke anything', async () => {
    const fleet = await minting();
    await fleet.run();
    const first = await fleet.token();
    fleet.garage.down = true;
    expect((await sweep(fleet.context)).status.slots).toMatchObject([{ state: 'failing' }]);
    fleet.garage.down = false;
    expect((await fleet.after('10m')).slots).toMatchObject([{ state: 'ready' }]);
    expect([await fleet.token(), fleet.garage.tokens.size]).toEqual([first, 1]);
  });

  test('gives a new token time to reach the node that is asked', async () => {
    const fleet = await minting();
    let refusals = 2;
    fleet.intercept('GetCurrentAdminTokenInfo', () => refusals-- > 0 && fault(403, 'AccessDenied', 'Invalid token'));
    expect((await fleet.run()).slots).toMatchObject([{ state: 'ready' }]);
    expect(fleet.garage.tokens.size).toBe(1);
  });

  test('works with a Garage that has no GetCurrentAdminTokenInfo', async () => {
    const fleet = await minting();
    fleet.intercept('GetCurrentAdminTokenInfo', () => fault(400, 'InvalidRequest', 'Unknown API endpoint'));
    await fleet.run();
    const first = await fleet.token();
    expect((await rotate(fleet.context, { credential: 'storage', revokeNow: true })).state).toBe('done');
    expect([fleet.garage.accepts(first), fleet.garage.accepts(await fleet.token())]).toEqual([false, true]);
  });

  test.each([
    [404, '404 page not found\n'],
    [200, '<html>Sign in</html>'],
    [200, '{}'],
    [204, ''],
  ])("a proxy's %d with %j does not pass for a revocation", async (status, body) => {
    const fleet = await minting();
    await fleet.run();
    fleet.intercept('DeleteAdminToken', () => ({ status, body }));
    expect((await rotate(fleet.context, { credential: 'storage', revokeNow: true })).state).toBe('failing');
    fleet.deps.http = fleet.garage.http;
    await fleet.after('1m');
    expect(fleet.garage.tokens.size).toBe(1);
  });

  test("a proxy's 403 does not pass for Garage's rejection of a token", async () => {
    const fleet = await minting();
    fleet.intercept('GetCurrentAdminTokenInfo', () => ({ status: 403, body: '<html>Forbidden</html>' }));
    expect((await fleet.run()).slots).toMatchObject([
      { state: 'failing', reason: expect.stringMatching(/admin port/) },
    ]);
  });

  test.each(['ListAdminTokens', 'GetCurrentAdminTokenInfo'])('a token that %s echoes is not kept', async (endpoint) => {
    const fleet = await minting();
    let echoed;
    fleet.intercept(endpoint, ({ headers }) => {
      echoed = headers.authorization.split(/[ .]/).at(-1);
      return fault(500, 'InternalError', `cannot handle ${echoed}`);
    });
    const status = await fleet.run();
    expect(status.slots[0].reason).toContain('cannot handle [redacted]');
    expect(JSON.stringify([status, await history(fleet.deps, {})])).not.toContain(echoed);
  });

  test('knows its tokens by their shape', async () => {
    const fleet = await minting();
    await fleet.run();
    const { token, tokenId } = await fleet.mirror('storage');
    expect(garageAdminToken.identify(`Bearer ${token}\n`)).toEqual({ fields: { token }, jti: tokenId });
    expect(garageAdminToken.identify(tokenId)).toBeUndefined();
  });
});

describe('the configuration', () => {
  const check = (config) => checkConfig({ version: 1, ...config }, 'test', kinds);
  const source = { adminTokenSecretRef: { namespace, name: 'root' }, scope: ['ListBuckets'] };
  const credential = (keys) => ({ credentials: { a: { clusters: '*', garageAdminToken: { ...source, ...keys } } } });
  const entry = (keys) => ({ adopt: [{ kind: 'GarageAdminToken', clusters: '*', ...keys }] });

  test.each([
    [credential({}), /either service or adminUrl/],
    [credential({ adminUrl: 'garage:3903' }), /not a plain URL/],
    [credential({ adminUrl: 'https://user:word@garage' }), /not a plain URL/],
    [credential({ adminUrl: 'https://{{fields.token}}' }), /not a variable here/],
    [credential({ adminUrl: 'https://garage', scope: ['list-buckets'] }), /not an endpoint/],
    [entry({ mode: 'manage' }), /scope.*missing/],
    [entry({ mode: 'manage', scope: ['*'], sweep: true }), /for mode: read/],
    [entry({ ttl: '1h' }), /for mode: manage/],
  ])('refuses %j', (config, message) => {
    expect(() => check(config)).toThrow(message);
  });

  test('warns of a scope that is root in disguise, and of a token sent in the clear', () => {
    const { warnings } = check(credential({ adminUrl: 'http://garage.{{cluster}}:3903', scope: ['UpdateAdminToken'] }));
    expect(JSON.stringify(warnings)).toMatch(/grant itself everything.*unencrypted/);
  });
});

describe('managed GarageAdminTokens', () => {
  async function managing(keys = {}) {
    const fleet = await withGarage();
    const { objects } = fleet;
    const admin = { adminTokenSecretRef: { name: 'garage-admin', key: 'admin-token' } };
    objects.create(GARAGE_CLUSTER, { metadata: { namespace, name: 'garage' }, spec: { admin } });
    const entry = { kind: 'GarageAdminToken', clusters: '*', mode: 'manage', scope: ['ListBuckets'], ttl: '3h' };
    const config = { adopt: [{ ...entry, adminUrl: fleet.garage.url, ...keys }] };
    await fleet.configure(config);
    const token = (name) => {
      const secret = objects.get(SECRET, { namespace, name });
      return secret && secretFields(secret)['admin-token'];
    };
    return {
      ...fleet,
      config,
      token,
      add: (name, spec = {}, metadata = {}) =>
        objects.create(GARAGE_ADMIN_TOKEN, {
          metadata: { namespace, name, ...metadata },
          spec: { clusterRef: { name: 'garage' }, ...spec },
        }),
      edit: (name, patch) => objects.patch(GARAGE_ADMIN_TOKEN, { namespace, name }, patch),
      remove: (name) => objects.delete(GARAGE_ADMIN_TOKEN, { namespace, name }),
      object: (name) => objects.get(GARAGE_ADMIN_TOKEN, { namespace, name }),
      resync: () => fleet.run({ resync: true }),
    };
  }

  test('are served although their annotations outgrow the row that they share', async () => {
    const fleet = await managing();
    fleet.add('first');
    await fleet.run();
    const [[key]] = (await loadState(fleet.deps, 'a')).found.entries();
    const names = Array.from({ length: 5000 }, (_, index) => `app${index}`)
      .filter((name) => pageOf(key.replace(/first$/, name)) === 0)
      .slice(0, 100);
    for (const name of names) fleet.add(name, { secretTemplate: { annotations: { note: 'x'.repeat(4000) } } });
    expect((await fleet.resync()).slots).toMatchObject(Array(101).fill({ state: 'ready' }));
    expect(await fleet.deps.table.query('state', { prefix: 'a#found#0#' })).not.toEqual([]);
  });

  test.each(['expiration', 'expiresAt'])('rotate until their %s, and die exactly then', async (key) => {
    const fleet = await managing();
    const endsAt = fleet.deps.clock.now() + 6 * HOUR;
    fleet.add('app', { [key]: timestamp(endsAt) });
    await fleet.run();
    const seen = new Set();
    for (let hour = 1; hour < 6; hour++) {
      await fleet.after('1h');
      expect([fleet.object('app').status.phase, fleet.garage.accepts(fleet.token('app'))]).toEqual(['Ready', true]);
      seen.add(fleet.token('app'));
    }
    expect(seen.size).toBe(3);
    expect(Math.max(...[...fleet.garage.tokens.values()].map(({ expiresAt }) => expiresAt))).toBe(endsAt);
    await fleet.after('59m');
    expect(fleet.object('app').status.phase).toBe('Ready');
    await fleet.after('1m');
    expect([fleet.object('app').status.phase, fleet.garage.tokens.size]).toEqual(['Expired', 0]);
  });

  test('one that has expired from the start gets no token, and waits for nothing', async () => {
    const fleet = await managing();
    fleet.add('late', { expiration: '2020-01-01T00:00:00+02:00' });
    expect(await fleet.run()).toMatchObject({ slots: [{ state: 'paused' }], deliveries: [] });
    expect([fleet.object('late').status.phase, fleet.garage.tokens.size]).toEqual(['Expired', 0]);
  });

  test('an edit that cannot be understood keeps the token alive, and does not stop a deletion', async () => {
    const fleet = await managing();
    fleet.add('app');
    await fleet.run();
    fleet.edit('app', { spec: { expiration: 'soon' } });
    await fleet.after('2h');
    await fleet.after('2h');
    await sweep(fleet.context);
    expect([fleet.object('app').status.phase, fleet.garage.accepts(fleet.token('app'))]).toEqual(['Error', true]);
    fleet.remove('app');
    await fleet.resync();
    expect([fleet.object('app'), fleet.token('app'), fleet.garage.tokens.size]).toEqual([undefined, undefined, 0]);
  });

  test('a deletion waits for Garage, and survives a lost table', async () => {
    const fleet = await managing();
    fleet.add('app', { neverExpires: true });
    await fleet.run();
    fleet.garage.down = true;
    fleet.remove('app');
    await fleet.resync();
    expect(fleet.object('app').status).toMatchObject({
      phase: 'Deleting',
      conditions: [{ message: expect.stringContaining('refused the connection') }],
    });
    await fleet.loseTable();
    await fleet.configure(fleet.config);
    fleet.garage.down = false;
    await fleet.run();
    expect([fleet.object('app'), fleet.garage.tokens.size]).toEqual([undefined, 0]);
  });

  test('one can be deleted after its GarageCluster', async () => {
    const fleet = await managing();
    fleet.add('app');
    await fleet.run();
    fleet.objects.delete(GARAGE_CLUSTER, { namespace, name: 'garage' });
    fleet.remove('app');
    expect(await fleet.resync()).toMatchObject({ slots: [], deliveries: [] });
    expect(fleet.object('app')).toBeUndefined();
  });

  test('one that is no longer adopted loses its token, our finalizer and its status', async () => {
    const fleet = await managing();
    fleet.add('app', {}, { finalizers: ['example.com/other'] });
    await fleet.run();
    await fleet.configure({});
    await fleet.run();
    expect(fleet.garage.tokens.size).toBe(1);
    await fleet.after('1h');
    await sweep(fleet.context);
    const { metadata, status } = fleet.object('app');
    expect([metadata.finalizers, status, fleet.garage.tokens.size]).toEqual([['example.com/other'], undefined, 0]);
  });

  test("none can take another's Secret, an anchor, or another deployment's object", async () => {
    const fleet = await managing();
    fleet.add('a-elder');
    await fleet.after('1m');
    fleet.add('holder');
    await fleet.resync();
    const held = fleet.token('holder');
    fleet.edit('a-elder', { spec: { secretTemplate: { name: 'holder' } } });
    fleet.add('a-newcomer', { secretTemplate: { name: 'holder' } });
    fleet.add('anchor', { secretTemplate: { name: 'tokenwheel-0123456789abcdef' } });
    fleet.add('rival', {}, { finalizers: ['tokenwheel.dev/revoke-0123456789abcdef'] });
    const reasons = Object.fromEntries((await fleet.resync()).findings.map(({ name, reason }) => [name, reason]));
    expect(reasons).toEqual({
      'a-elder': expect.stringContaining('belongs to the GarageAdminToken default/holder'),
      'a-newcomer': expect.stringContaining('belongs to the GarageAdminToken default/holder'),
      anchor: expect.stringContaining('reserved'),
      rival: expect.stringContaining('another tokenwheel deployment'),
    });
    expect([fleet.token('holder'), fleet.object('rival').status]).toEqual([held, undefined]);
  });

  test("a name cannot pass for another slot's mark", async () => {
    const fleet = await managing();
    fleet.add('app');
    await fleet.run();
    const [{ name }] = fleet.garage.tokens.values();
    fleet.add('forger', { name });
    await fleet.resync();
    fleet.remove('app');
    await fleet.resync();
    expect([fleet.garage.accepts(fleet.token('forger')), fleet.garage.tokens.size]).toEqual([true, 1]);
  });
});

describe('GarageAdminTokens that are only read', () => {
  async function reading() {
    const fleet = await inMemory({ adopt: [{ kind: 'GarageAdminToken', clusters: '*', sweep: true }] });
    const { objects } = fleet.clusters.a;
    const add = (name, spec = {}, status = {}) => {
      const labels = { 'garage.rajsingh.info/admintoken': name };
      objects.create(
        SECRET,
        secretManifest(namespace, name, { 'admin-token': `value of ${name}` }, { metadata: { labels } }),
      );
      objects.create(GARAGE_ADMIN_TOKEN, {
        metadata: { namespace, name, finalizers: [OPERATOR_FINALIZER] },
        spec: { clusterRef: { name: 'garage' }, ...spec },
        status: { phase: 'Ready', secretRef: { namespace, name }, ...status },
      });
    };
    const kept = () => objects.list(GARAGE_ADMIN_TOKEN).filter(({ metadata }) => !metadata.deletionTimestamp);
    return { ...fleet, objects, add, kept: () => kept().map(({ metadata }) => metadata.name) };
  }

  test('the sweep goes by the spec, and spares whatever a GarageCluster refers to', async () => {
    const fleet = await reading();
    const past = { expiration: '2020-01-01T00:00:00Z' };
    fleet.add('extended', { expiration: '2099-01-01T00:00:00Z' }, { phase: 'Expired', expired: true });
    fleet.add('unreadable', { expiration: '2020-01-01' });
    for (const name of ['gateway', 'metrics', 'remote', 'spent']) fleet.add(name, past);
    const uses = (name) => ({ adminTokenSecretRef: { name, key: 'admin-token' } });
    fleet.objects.create(GARAGE_CLUSTER, {
      metadata: { namespace, name: 'another' },
      spec: {
        admin: { metricsTokenSecretRef: { name: 'metrics', key: 'admin-token' } },
        connectTo: uses('gateway'),
        remoteClusters: [{ connection: uses('remote') }],
      },
    });
    await sweep(fleet.context);
    expect(fleet.kept()).toEqual(['extended', 'gateway', 'metrics', 'remote', 'unreadable']);
  });

  test('the sweep spares an expired one while GarageClusters cannot be listed', async () => {
    const fleet = await reading();
    fleet.add('app', { expiration: '2020-01-01T00:00:00Z' });
    stopServing(fleet.clusters.a, GARAGE_CLUSTER);
    const { findings } = (await sweep(fleet.context)).status;
    expect(fleet.kept()).toEqual(['app']);
    expect(findings).toMatchObject([{ state: 'failing', reason: expect.stringContaining('may still use it') }]);
  });

  test('an object cannot have some other Secret mirrored', async () => {
    const fleet = await reading();
    fleet.objects.create(SECRET, secretManifest(namespace, 'private', { key: 'value' }));
    fleet.add('near', {}, { secretRef: { namespace, name: 'private' } });
    fleet.add('far', {}, { secretRef: { namespace: 'kube-system', name: 'private' } });
    const { slots, findings } = await fleet.run();
    expect(slots).toEqual([]);
    expect(byName(findings)).toMatchObject({
      near: { state: 'failing', reason: expect.stringContaining('did not write') },
      far: { state: 'failing', reason: expect.stringContaining('allowNamespaces') },
    });
  });

  test('a deletion that hangs removes the mirror once', async () => {
    const fleet = await reading();
    fleet.add('app');
    await fleet.run();
    fleet.objects.delete(GARAGE_ADMIN_TOKEN, { namespace, name: 'app' });
    for (let round = 0; round < 4; round++) expect((await fleet.after('10m')).slots).toEqual([]);
    expect((await history(fleet.deps, {})).filter(({ action }) => action === 'removed')).toHaveLength(1);
  });
});
