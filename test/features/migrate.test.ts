import { describe, expect, test } from '@jest/globals';
import { addCluster, addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { history } from '../../shared/features/history/history.ts';
import { audit } from '../../shared/features/leaks/audit.ts';
import { migrate } from '../../shared/features/migrate/migrate.ts';
import { formatKubeconfig, parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET, secretFields, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { clusterSecret, legacyTokenSecret } from '../support/argo-cd.ts';
import { inMemory } from '../support/memory.ts';
import { secretManifest } from '../support/objects.ts';

const SETTINGS = { allowedServers: ['https://*.invalid'] };
const LEGACY = { namespace: 'kube-system', name: 'argocd-manager-token' };
const ACCOUNT = 'kube-system/argocd-manager';

function jwt(claims) {
  return [{ alg: 'none' }, claims, 'signature']
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
}

/** A stand-in for the API server's check of a legacy token: its Secret exists, and is not being deleted. */
function issueLegacy(cluster, name = LEGACY.name) {
  const { namespace } = LEGACY;
  const sub = `system:serviceaccount:${namespace}:argocd-manager`;
  const token = jwt({ sub, name, cluster: cluster.name });
  cluster.objects.apply(SERVICE_ACCOUNT, { metadata: { namespace, name: 'argocd-manager' } });
  cluster.objects.create(SECRET, legacyTokenSecret(namespace, 'argocd-manager', name, { token }));
  const userOf = cluster.userOf.bind(cluster);
  cluster.userOf = (given, audiences) => {
    if (given !== token) return userOf(given, audiences);
    const secret = cluster.objects.peek(SECRET, { namespace, name });
    return cluster.ignoresDeletion || (secret && !secret.metadata.deletionTimestamp) ? sub : undefined;
  };
  return token;
}

/** Argo CD runs in `hub`, in the namespace `default`, and manages `edge`, which is not in the fleet. */
async function estate({ config = {}, secret = {} } = {}) {
  let document = { settings: SETTINGS, ...config };
  const fleet = await inMemory(document, { names: ['hub'] });
  const { hub } = fleet.clusters;
  const edge = fleet.deps.addCluster('edge');
  const token = issueLegacy(edge);
  const keep = (name, login = {}, rest = {}, namespace = 'default') =>
    hub.objects.create(SECRET, clusterSecret(namespace, name, { name, server: edge.server, token, ...login }, rest));
  keep('edge', {}, secret);
  const step = (options = {}, context = fleet.context) =>
    migrate(context, { tool: 'argo-cd', cluster: 'hub', namespace: 'default', ...options });
  const merge = ({ credentials, secrets }) => {
    const merged = {
      credentials: { ...document.credentials, ...credentials },
      secrets: { ...document.secrets, ...secrets },
    };
    return fleet.configure((document = { ...document, ...merged }));
  };
  return {
    ...fleet,
    hub,
    edge,
    token,
    keep,
    step,
    merge,
    confirm: (options = {}) => step({ confirm: true, ...options }),
    /** Up to the step that deletes. */
    async rotate(options = {}) {
      await merge((await step({ confirm: true, ...options })).configuration);
      await fleet.run();
    },
    held: () =>
      JSON.parse(secretFields(hub.objects.get(SECRET, { namespace: 'default', name: 'edge' })).config).bearerToken,
    legacyWorks: () => edge.userOf(token) !== undefined,
    actions: async () => (await history(fleet.deps, { cluster: 'edge' })).map(({ action }) => action),
  };
}

const only = (next, reason = '') => ({ secrets: [{ next, reason: expect.stringContaining(reason) }] });

/** The same context, as a process that is killed just after its nth write to anything. */
function killedAtWrite(context, nth) {
  const life = { writes: 0, dead: false };
  const mortal = (target) =>
    new Proxy(target, {
      get(_target, key) {
        if (typeof target[key] !== 'function') return target[key];
        if (['until', 'as', 'dryRun'].includes(key)) return (...args) => mortal(target[key](...args));
        return async (...args) => {
          if (life.dead) throw new Error('killed');
          const result = await target[key](...args);
          if (/^(get|list|query|describe|read|ask|due)/.test(key) || ++life.writes !== nth) return result;
          life.dead = true;
          throw new Error('killed');
        };
      },
    });
  const { deps } = context;
  const dial = async (...args) => mortal(await deps.dial(...args));
  return [{ ...context, deps: { ...deps, table: mortal(deps.table), secrets: mortal(deps.secrets), dial } }, life];
}

test('without --confirm nothing is written, at any step', async () => {
  const world = await estate();
  const [watched, life] = killedAtWrite(world.context, Infinity);
  const next = async () => (await world.step({}, watched)).secrets[0].next;
  expect(await next()).toBe('takeOver');
  const { configuration } = await world.confirm();
  expect(await next()).toBe('configure');
  await world.merge(configuration);
  expect(await next()).toBe('wait');
  await world.run();
  expect(await next()).toBe('revoke');
  await world.confirm();
  expect([await next(), life.writes]).toEqual(['done', 0]);
  expect(await world.confirm()).toMatchObject({ taken: [], ...only('done') });
});

test.each(['takeOver', 'revoke'])('killed after each write of %s, it goes on from there', async (killed) => {
  let nth = 0;
  for (let died = true; died;) {
    const world = await estate();
    if (killed === 'revoke') await world.rotate();
    const [mortal, life] = killedAtWrite(world.context, ++nth);
    await world.step({ confirm: true }, mortal).catch((error) => expect(error.message).toBe('killed'));
    died = life.dead;
    expect(world.edge.userOf(world.held())).toBeDefined();
    if (killed === 'takeOver') await world.rotate();
    expect([nth, await world.confirm()]).toMatchObject([nth, only('done')]);
    expect([world.legacyWorks(), world.edge.objects.peek(SECRET, LEGACY)]).toEqual([false, undefined]);
    expect(world.edge.userOf(world.held())).toBeDefined();
    expect(await world.actions()).toEqual(expect.arrayContaining(['migrating', 'legacyTokenRefused']));
  }
  expect(nth).toBeGreaterThan(4);
});

test('a Secret whose note does not say that it was imported keeps its address and its authority', async () => {
  const world = await estate();
  const ref = { namespace: 'default', name: 'other' };
  world.keep(ref.name, { server: 'https://elsewhere.invalid', caCert: 'theirs' });
  const { credentials } = (await world.confirm()).configuration;
  const other = { from: 'argo-cd-edge', clusters: ['hub'], metadata: ref, format: 'argoCd', import: true };
  await world.merge({ credentials, secrets: { other } });
  await world.run();
  const before = world.hub.objects.get(SECRET, ref);
  const { imported, ...note } = JSON.parse(before.metadata.annotations['tokenwheel.dev/delivery']);
  expect(imported).toBe(true);
  const annotations = { 'tokenwheel.dev/delivery': JSON.stringify(note) };
  world.hub.objects.patch(SECRET, ref, { metadata: { annotations } });
  await world.after('25h');
  const [was, is] = [before, world.hub.objects.get(SECRET, ref)].map(secretFields);
  const { bearerToken } = JSON.parse(is.config);
  expect(is).toEqual({ ...was, config: JSON.stringify({ ...JSON.parse(was.config), bearerToken }) });
  expect(is.config).not.toBe(was.config);
});

describe('tokenwheel gets access of its own where it logs in with the legacy token', () => {
  test.each([
    ['discovered', { discover: [{ kind: 'argoCd', cluster: 'hub', namespaces: ['default'] }] }],
    ['added as it is', undefined],
  ])('%s', async (_how, config) => {
    const world = await estate({ config });
    if (!config)
      await addClusterAsIs(world.context, 'edge', { endpoint: { server: world.edge.server }, token: world.token }, {});
    await world.run();
    await world.rotate();
    expect(await world.confirm()).toMatchObject(only('done'));
    const { clusters, slots } = await world.after('20h', { resync: true });
    expect([...clusters, ...slots].map(({ state }) => state)).toEqual(['ready', 'ready', 'ready']);
  });

  test('one that the configuration reaches by that Secret is left for its owner to change', async () => {
    const clusters = { edge: { kubeconfigSecret: { cluster: 'hub', namespace: 'default', name: 'edge' } } };
    expect(await (await estate({ config: { clusters } })).confirm()).toMatchObject(
      only('blocked', 'itself reaches edge'),
    );
  });
});

describe('the legacy token stays', () => {
  async function stays(world, next, reason, options = {}) {
    expect(await world.confirm(options)).toMatchObject(only(next, reason));
    expect(world.legacyWorks()).toBe(true);
  }

  test('while another delivery of the slot has no receipt', async () => {
    const world = await estate();
    await world.rotate();
    await world.merge({ secrets: { copy: { from: 'argo-cd-edge', metadata: { namespace: 'absent', name: 'copy' } } } });
    await world.run();
    await stays(world, 'wait', '"copy" in edge is failing');
  });

  test('when it has been put back since the receipt', async () => {
    const world = await estate();
    const { data } = world.hub.objects.get(SECRET, { namespace: 'default', name: 'edge' });
    await world.rotate();
    const { sleep } = world.deps.clock;
    world.deps.clock.sleep = (time) => {
      world.hub.objects.patch(SECRET, { namespace: 'default', name: 'edge' }, { data });
      return sleep.call(world.deps.clock, time);
    };
    await world.confirm();
    await stays(world, 'wait', 'has not replaced its token');
  });

  test('when the new token is refused, or is for another account', async () => {
    const world = await estate();
    await world.rotate();
    world.edge.tokens.delete(world.held());
    await stays(world, 'blocked', 'refuses its new token');
    const serviceAccountToken = { namespace: 'default', name: 'other', create: true };
    await world.merge({ credentials: { 'argo-cd-edge': { clusters: ['edge'], serviceAccountToken } } });
    await world.after('10m');
    await stays(world, 'blocked', 'is for default/other');
  });

  test("while Flux's kubeconfig in the hub has it too", async () => {
    const world = await estate();
    const value = formatKubeconfig('edge', { endpoint: { server: world.edge.server }, token: world.token });
    world.hub.objects.create(SECRET, secretManifest('kube-system', 'flux', { value }));
    await world.rotate();
    await stays(world, 'wait', 'also in kube-system/flux');
  });

  test('until a second hub that held it has moved on', async () => {
    const world = await estate();
    const second = world.deps.addCluster('second');
    await addClusterAsIs(world.context, 'second', parseKubeconfig(second.kubeconfig), {});
    second.objects.create(
      SECRET,
      clusterSecret('default', 'edge', { name: 'edge', server: world.edge.server, token: world.token }),
    );
    await world.rotate();
    await world.confirm({ cluster: 'second' });
    await stays(world, 'wait', 'default/edge in second held the same token');
    await world.rotate({ cluster: 'second' });
    expect(await world.confirm({ cluster: 'second' })).toMatchObject(only('done'));
    expect([world.legacyWorks(), await world.step()]).toMatchObject([false, only('done')]);
  });

  test('if it was never seen in the Secret, and that is said', async () => {
    const world = await estate();
    const other = issueLegacy(world.edge, 'someone-elses');
    await world.rotate();
    const { secrets } = await world.confirm();
    expect(secrets).toMatchObject([{ next: 'done', warnings: [expect.stringContaining('kube-system/someone-elses')] }]);
    expect(world.edge.userOf(other)).toBeDefined();
  });
});

test('two Secrets with one token and one address are one cluster, and one deletion', async () => {
  const world = await estate();
  world.keep('edge-for-web');
  await world.rotate();
  const { secrets } = await world.confirm();
  expect(secrets).toMatchObject([1, 2].map(() => ({ cluster: 'edge', next: 'done' })));
  expect((await world.actions()).filter((action) => /^(registered|legacy)/.test(action))).toEqual([
    'registered',
    'legacyTokenDeleted',
    'legacyTokenRefused',
  ]);
});

test.each([
  ['list token Secrets', ['get']],
  ['set up access', ['get', 'list']],
])('a token that may not %s asks for an administrator, and goes on after one', async (_what, verbs) => {
  const world = await estate();
  Object.assign(world.edge, { enforcesRights: true, allows: (_user, { verb }) => verbs.includes(verb) });
  expect(JSON.stringify(await world.confirm())).toContain('Run `tokenwheel clusters add edge` with an administrator');
  world.edge.enforcesRights = false;
  await addCluster(world.context, 'edge', parseKubeconfig(world.edge.kubeconfig), {});
  expect(await world.confirm()).toMatchObject(only('configure'));
});

test('a token that the cluster goes on taking is never called refused', async () => {
  const world = await estate();
  await world.rotate();
  world.edge.ignoresDeletion = true;
  expect(await world.confirm()).toMatchObject({
    taken: [{ failed: true, outcome: expect.stringContaining('still takes its token') }],
    ...only('revoke'),
  });
  expect(await world.actions()).not.toContain('legacyTokenRefused');
  world.edge.ignoresDeletion = false;
  expect(await world.confirm()).toMatchObject(only('done'));
});

describe("a hub's Secret is not trusted, and its trouble is its own", () => {
  const forged = jwt({ sub: 'system:serviceaccount:kube-system:admin' });
  const owner = { apiVersion: 'external-secrets.io/v1', kind: 'ExternalSecret', name: 'odd', uid: '1' };

  test.each([
    [
      'an address that is not allowed',
      { server: 'https://other.example.com' },
      {},
      'blocked',
      'settings.allowedServers',
    ],
    [
      'a proxy that is not allowed',
      { server: 'https://x.invalid', config: { proxyUrl: 'http://p.example.com' } },
      {},
      'blocked',
      'settings.allowedServers',
    ],
    [
      'a made-up token for a cluster of the fleet',
      { server: 'https://hub.invalid', token: forged },
      {},
      'blocked',
      'no service-account token Secret in hub',
    ],
    [
      'a made-up token for the hub itself',
      { server: 'https://kubernetes.default.svc', token: forged },
      {},
      'blocked',
      'no service-account token Secret in hub',
    ],
    ['a token that is refused', { token: forged }, {}, 'blocked', 'locked out already'],
    ['a config of another shape', { config: { bearerToken: 7 } }, {}, 'blocked', 'not the JSON'],
    [
      'an owner that would undo it',
      {},
      { metadata: { ownerReferences: [owner] } },
      'blocked',
      'ExternalSecret odd owns it',
    ],
    ['an immutable one', {}, { immutable: true }, 'blocked', 'immutable'],
    ['an IAM login', { config: { awsAuthConfig: { clusterName: 'x' } } }, {}, 'skip', 'does not log in with a token'],
    ["Rancher's token", { token: 'kubeconfig-u-abc:secretsecret' }, {}, 'skip', "not a service account's"],
    ['a token that expires', { token: jwt({ exp: 2e9 }) }, {}, 'skip', 'expires at 2033'],
  ])('%s', async (_what, login, rest, next, reason) => {
    const world = await estate();
    world.keep('odd', login, rest);
    const dialled = [];
    const dial = (given, signal) => (dialled.push(given.endpoint.server), world.deps.dial(given, signal));
    const context = { ...world.context, deps: { ...world.deps, dial } };
    const expected = [{ next: 'takeOver' }, { next, reason: expect.stringContaining(reason) }];
    expect((await world.step({}, context)).secrets).toMatchObject(expected);
    const result = await world.step({ confirm: true }, context);
    expect([result.taken, Object.keys(result.configuration.secrets)]).toMatchObject([
      [{ secret: 'default/edge' }],
      ['argo-cd-edge'],
    ]);
    expect(new Set(dialled)).toEqual(new Set([world.hub.server, world.edge.server]));
    expect(JSON.stringify(result)).not.toMatch(/eyJ|secretsecret/);
  });

  test("it cannot take the name of a cluster of the fleet, or of another Secret's", async () => {
    const world = await estate();
    for (const name of ['hub', 'edge']) {
      const other = world.deps.addCluster(`not-${name}`);
      world.keep(`named-${name}`, { name, server: other.server, token: issueLegacy(other) });
    }
    const blocked = { next: 'blocked', reason: expect.stringContaining('its name is taken') };
    expect(await world.confirm()).toMatchObject({ taken: [], secrets: [blocked, blocked, blocked] });
  });

  test('no password, template or tracking label is printed, and each stays in the Secret', async () => {
    const world = await estate();
    await world.confirm();
    const [proxyUrl, labels] = ['https://me:hunter2@proxy.invalid', { 'app.kubernetes.io/instance': 'clusters' }];
    world.keep('odd', { name: '{{cluster}}', config: { proxyUrl } }, { metadata: { labels } });
    await world.confirm();
    expect(JSON.stringify((await world.step()).configuration)).not.toMatch(/hunter2|\{\{|instance|eyJ/);
    await world.rotate();
    const secret = world.hub.objects.get(SECRET, { namespace: 'default', name: 'odd' });
    const { name, config } = secretFields(secret);
    expect([name, JSON.parse(config), secret.metadata.labels]).toMatchObject(['{{cluster}}', { proxyUrl }, labels]);
    expect(JSON.parse(config).bearerToken).not.toBe(world.token);
  });

  test('it says what a new cluster would be given, and what may undo a rotation', async () => {
    const config = { secrets: { pull: { clusters: '*', metadata: { name: 'pull' }, data: { a: 'b' } } } };
    const world = await estate({
      config,
      secret: { metadata: { labels: { 'app.kubernetes.io/instance': 'clusters' } } },
    });
    expect((await world.step()).secrets[0].warnings).toEqual([
      'once in the fleet, edge is selected by pull.',
      expect.stringContaining('may put the legacy token back'),
    ]);
  });
});

test.each([
  [{ tool: 'argocd' }, 'Did you mean "argo-cd"?'],
  [{ cluster: 'hbu' }, 'Did you mean "hub"?'],
  [{ namespace: undefined }, 'no Argo CD cluster Secret in the namespace argocd'],
  [{ namespace: '' }, 'not a namespace name'],
])('%j is bad input', async (options, message) => {
  await expect((await estate()).confirm(options)).rejects.toMatchObject({
    name: 'InputError',
    message: expect.stringContaining(message),
  });
});

test("audit finds Argo CD's and Flux's Secrets whose token names no expiry, and shows no secret value", async () => {
  const world = await estate();
  const kubeconfig = (token, server = world.edge.server) => formatKubeconfig('edge', { endpoint: { server }, token });
  const secrets = {
    flux: { value: kubeconfig(world.token) },
    'flux-rancher': {
      'own.yaml': kubeconfig('kubeconfig-u-abc:hunter2', 'https://me:hunter2@rancher.invalid/?t=hunter2'),
    },
    expiring: { value: kubeconfig(jwt({ exp: 2e9 })) },
    prose: { value: 'users: [clusters, {token', other: 'users, clusters and a token' },
  };
  for (const [name, texts] of Object.entries(secrets))
    world.hub.objects.create(
      SECRET,
      secretManifest('default', name, texts, { type: name === 'flux' ? 'cluster.x-k8s.io/secret' : 'Opaque' }),
    );
  world.keep('iam', { token: undefined, config: { awsAuthConfig: { clusterName: 'x' } } });
  world.keep('malformed', { config: { bearerToken: 7 } });

  const result = await audit(world.deps);
  const legacy = { cluster: 'hub', server: world.edge.server, account: ACCOUNT, expires: 'never' };
  expect(result.clusterSecrets).toMatchObject([
    {
      ...legacy,
      name: 'edge',
      format: 'argo-cd',
      migrate: 'tokenwheel migrate argo-cd --cluster hub --namespace default',
    },
    { ...legacy, name: 'flux', format: 'kubeconfig', key: 'value', migrate: undefined },
    { name: 'flux-rancher', key: 'own.yaml', server: 'https://rancher.invalid/', expires: 'unknown' },
  ]);
  expect([result.unread, JSON.stringify(result)]).toEqual([[], expect.not.stringMatching(/eyJ|hunter2/)]);
});
