import { CreateSecretCommand, PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { mirrorReader } from '../../../library/index.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { WORKLOADS } from '../../../shared/integrations/kubernetes/secrets/rollout.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../../shared/model/kube.ts';
import { BRISK, deliveryIn, dyingAfter, recording, resync, secretsIn } from '../../support/deliveries.ts';
import { deployment, describeLab, eventually } from '../../support/lab.ts';

const POD = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
const BYTES = Buffer.from([0xff, 0xfe, 0, 0x80, 10, 13]);
const AWKWARD = '\ufeff "quoted" \'twice\'\r\n{{fields.password}} {{ $& \\n é 雪\n';

/** A Secret `origin` in edge, read as the credential of that name, to be delivered to hub. */
async function fromEdge(data = { password: 'one' }) {
  const wheel = await deployment({ register: ['hub', 'edge'] });
  const { namespace, clusters } = wheel;
  const [hub, edge] = [secretsIn(clusters.hub.kube, namespace), secretsIn(clusters.edge.kube, namespace)];
  await edge.create('origin', data);
  const sync = (deps = wheel.deps) => resync(deps, 'edge', 'hub');
  const declare = (secrets) =>
    wheel.configure({
      settings: BRISK,
      credentials: { origin: { clusters: ['edge'], kubernetesSecret: { namespace, name: 'origin' } } },
      secrets: Object.fromEntries(
        Object.entries(secrets).map(([name, { metadata = { name }, ...spec }]) => [
          name,
          { from: 'origin', clusters: ['hub'], metadata: { namespace, ...metadata }, ...spec },
        ]),
      ),
    });
  return {
    ...wheel,
    hub,
    edge,
    sync,
    declare,
    deliver: async (secrets) => (await declare(secrets), sync()),
    change: async (next) => (await edge.edit('origin', next), sync()),
  };
}

describeLab('delivered Secrets', () => {
  test('bytes and awkward text arrive as they are, from both read sources', async () => {
    const values = { bytes: BYTES, text: AWKWARD, generation: 'theirs', empty: '', coded: BYTES.toString('base64') };
    const wheel = await fromEdge(values);
    const { hub, namespace } = wheel;
    await wheel.deliver({
      whole: {},
      picked: {
        metadata: { name: 'picked', literalAnnotations: { note: AWKWARD } },
        data: { bytes: '{{fields.bytes}}', text: '<{{fields.text}}> in {{cluster}}' },
        binaryData: { decoded: '{{fields.coded}}', fixed: BYTES.toString('base64') },
      },
    });
    expect((await hub.get('whole')).fields).toEqual(values);
    const picked = await hub.get('picked');
    expect(picked.fields).toEqual({ bytes: BYTES, text: `<${AWKWARD}> in hub`, decoded: BYTES, fixed: BYTES });
    expect(picked.metadata.annotations.note).toBe(AWKWARD);

    const client = new SecretsManagerClient(wheel.aws);
    const stored = {
      json: { SecretString: JSON.stringify({ text: AWKWARD, port: 5432, auths: { a: [true] } }) },
      plain: { SecretString: AWKWARD },
      binary: { SecretBinary: BYTES },
    };
    const each = (make) => Object.fromEntries(Object.keys(stored).map((name) => [name, make(name)]));
    for (const [name, value] of Object.entries(stored)) {
      await client.send(new CreateSecretCommand({ Name: `${wheel.name}-${name}`, ...value }));
    }
    await wheel.configure({
      credentials: each((name) => ({ secretsManager: { name: `${wheel.name}-${name}` } })),
      secrets: each((name) => ({ from: name, clusters: ['hub'], metadata: { namespace, name } })),
    });
    await wheel.run();
    expect((await hub.get('json')).fields).toEqual({ text: AWKWARD, port: '5432', auths: '{"a":[true]}' });
    expect((await hub.get('plain')).fields).toEqual({ value: AWKWARD });
    expect((await hub.get('binary')).fields).toEqual({ value: BYTES });

    await client.send(new PutSecretValueCommand({ SecretId: `${wheel.name}-json`, SecretString: '{"port":"1"}' }));
    await wheel.run({ resync: true });
    expect((await hub.get('json')).fields).toEqual({ port: '1' });
  });

  test("a JSON source's members keep their names and their text, in get, the library and the Secret", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { name, namespace, aws } = wheel;
    const members = Object.entries({
      version: '1.10',
      10: '1e3',
      2: '-0',
      ['__proto__']: '12345678901234567890123',
      constructor: '{ "b": 1.0, "1": [ 2.50 ] }',
      generation: 'null',
      expiresAt: '0.10',
    });
    const all = [...members, ['a:text', '2.0']];
    const SecretString = `{${all.map(([key, text]) => `"${key}": ${text}`).join(',\n')}}`;
    const client = new SecretsManagerClient(aws);
    await client.send(new CreateSecretCommand({ Name: `${name}-all`, SecretString }));
    const valid = SecretString.replace(',\n"a:text": 2.0', '');
    await client.send(new CreateSecretCommand({ Name: `${name}-valid`, SecretString: valid }));
    const to = (from, rest) => ({ from, clusters: ['hub'], metadata: { namespace, name: from }, ...rest });
    await wheel.configure({
      credentials: {
        all: { secretsManager: { name: `${name}-all` } },
        valid: { secretsManager: { name: `${name}-valid` } },
      },
      secrets: { valid: to('valid'), all: to('all', { data: { a: '{{fields.a:text}} {{fields.__proto__}}' } }) },
    });
    await wheel.run();
    const hub = secretsIn(wheel.clusters.hub.kube, namespace);
    expect(Object.entries((await hub.get('valid')).fields).sort()).toEqual(members.sort());
    expect((await hub.get('all')).fields).toEqual({ a: '2.0 12345678901234567890123' });
    expect((await plan(wheel.deps)).steps).toEqual([]);
    const { fields } = await mirrorReader({ name, aws, credential: 'all' }).get();
    expect(Object.entries(fields).sort()).toEqual(all.sort());
    expect((await wheel.cli(['get', 'all'])).stdout).toContain('"__proto__": "12345678901234567890123"');
  });

  test('one that `kubectl replace` has stripped is repaired and removed, and one made anew is not ours', async () => {
    const wheel = await fromEdge();
    const { hub, clusters, namespace } = wheel;
    const replace = (name) =>
      clusters.hub.kubectl(
        ['replace', '-f', '-'],
        JSON.stringify({
          apiVersion: 'v1',
          kind: 'Secret',
          metadata: { namespace, name },
          stringData: { extra: 'theirs' },
        }),
      );
    await wheel.deliver({ replaced: {}, remade: {}, held: {} });
    await replace('replaced');
    await hub.delete('remade');
    const theirs = await hub.create('remade', {});
    const status = await wheel.sync();
    expect((await hub.get('replaced')).fields).toEqual({ password: 'one', extra: 'theirs' });
    expect(deliveryIn(status, 'replaced').state).toBe('ready');
    expect(deliveryIn(status, 'remade').reason).toContain('is not ours');

    await replace('replaced');
    await hub.edit('held', {}, { finalizers: ['example.com/hold'] });
    await wheel.configure({ settings: { ...BRISK, removeAfter: '1ms' } });
    await wheel.sync();
    await eventually(async () => (await sweep(wheel.context), 'deletionTimestamp' in (await hub.get('held')).metadata));
    expect((await wheel.sync()).deliveries).toMatchObject([{ name: 'held' }]);
    await hub.edit('held', {}, { finalizers: null });
    expect((await wheel.sync()).deliveries).toEqual([]);
    expect(await hub.names()).toEqual(['remade']);
    expect((await hub.get('remade')).metadata.resourceVersion).toBe(theirs.metadata.resourceVersion);
  });

  test('a rollout that GitOps undoes is not started again, and is ready only once the pods are new', async () => {
    const wheel = await fromEdge();
    const { namespace } = wheel;
    const { kube, kubectl } = wheel.clusters.hub;
    const [web, labels] = [{ namespace, name: 'web' }, { app: 'web' }];
    const spec = { containers: [{ name: 'app', image: 'app' }], terminationGracePeriodSeconds: 0 };
    const manifest = {
      metadata: web,
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    };
    await kube.create(WORKLOADS.deployment, manifest);
    const startPods = async () => {
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      for (const pod of await kube.list(POD, { namespace })) await kube.patch(POD, pod.metadata, { status }, 'status');
    };
    const app = async () => deliveryIn(await resync(wheel.deps, 'hub'), 'app');
    await eventually(
      async () => (await startPods(), (await kube.get(WORKLOADS.deployment, web)).status.availableReplicas === 1),
    );
    const [old] = await kube.list(POD, { namespace });

    await wheel.deliver({ app: { restart: ['deployment/web'] } });
    await kubectl(['replace', '-f', '-'], JSON.stringify({ apiVersion: 'apps/v1', kind: 'Deployment', ...manifest }));
    await eventually(async () =>
      expect(await app()).toMatchObject({ state: 'pending', reason: expect.stringContaining(old.metadata.name) }),
    );
    await eventually(async () => {
      // One made within the second of the restart cannot be told from an earlier one.
      const { state, reason } = await app();
      const pod = (await kube.list(POD, { namespace })).find(({ metadata }) => reason?.includes(metadata.name));
      await (pod ? kube.delete(POD, pod.metadata) : startPods());
      return state === 'ready';
    });
    expect((await kube.get(WORKLOADS.deployment, web)).metadata.generation).toBe(3);
  });

  test('an edited or deleted one is repaired, and an idle resync lists once, writes nothing and reads no mirror', async () => {
    const wheel = await fromEdge();
    const { hub, clusters, namespace } = wheel;
    const labelled = { metadata: { name: 'labelled', labels: { team: 'web' } } };
    await wheel.deliver({ edited: {}, deleted: {}, disowned: {}, labelled });
    await clusters.hub.kubectl([
      '-n',
      namespace,
      'patch',
      'secret',
      'edited',
      '-p',
      '{"stringData":{"password":"x","extra":"theirs"}}',
    ]);
    await hub.delete('deleted');
    await hub.edit('disowned', {}, { labels: null });
    await hub.edit('labelled', {}, { labels: { team: 'other', tier: 'theirs' } });
    expect(Object.fromEntries((await plan(wheel.deps)).steps.map((step) => [step.delivery, step.reason]))).toEqual({
      edited: 'its data was edited',
      deleted: 'it is missing',
      disowned: 'its labels differ at app.kubernetes.io/managed-by',
      labelled: 'its labels differ at team',
    });

    await wheel.run({ resync: true });
    expect((await hub.get('edited')).fields).toEqual({ password: 'one', extra: 'theirs' });
    expect((await hub.get('deleted')).fields).toEqual({ password: 'one' });
    expect((await hub.get('labelled')).metadata.labels).toMatchObject({ team: 'web', tier: 'theirs' });
    expect(
      await clusters.hub.kubectl(['-n', namespace, 'get', 'secret/edited', '--show-managed-fields', '-o', 'yaml']),
    ).toMatch(/manager: tokenwheel\s+operation: Apply/);

    const { deps, calls } = recording(wheel.deps);
    const reads = [];
    const secrets = wheel.deps.secrets;
    const until = (signal) => {
      const store = secrets.until(signal);
      return Object.assign(Object.create(store), { read: (id, ...rest) => (reads.push(id), store.read(id, ...rest)) });
    };
    const status = await wheel.sync({ ...deps, secrets: Object.assign(Object.create(secrets), { until }) });
    expect(status.deliveries.map(({ state }) => state)).toEqual(['ready', 'ready', 'ready', 'ready']);
    expect(calls.filter((call) => !/^get (namespaces|configmaps)/.test(call)).sort()).toEqual([
      'get secrets',
      'list secrets',
    ]);
    expect(reads).toEqual([`${wheel.name}/clusters/edge`, `${wheel.name}/clusters/hub`]);
  });

  test("one that is not ours is left alone until it is imported, and then keeps other people's keys", async () => {
    const wheel = await fromEdge({ password: 'one', user: 'ci' });
    const { hub } = wheel;
    const theirs = await hub.create(
      'taken',
      { password: 'old', extra: 'theirs' },
      { metadata: { labels: { tier: 'db' } } },
    );
    await hub.create('typed', { password: 'old' }, { type: 'kubernetes.io/basic-auth' });
    await hub.create('rival', {}, { metadata: { labels: { 'tokenwheel.dev/owner': 'another' } } });
    const status = await wheel.deliver({ taken: {}, free: {}, typed: { import: true }, rival: { import: true } });
    expect(deliveryIn(status, 'taken')).toMatchObject({
      state: 'failing',
      reason: expect.stringContaining('import: true'),
    });
    expect(deliveryIn(status, 'typed').reason).toContain('kubernetes.io/basic-auth');
    expect(deliveryIn(status, 'rival').reason).toContain('another tokenwheel deployment');
    expect(deliveryIn(status, 'free').state).toBe('ready');
    expect((await hub.get('taken')).metadata.resourceVersion).toBe(theirs.metadata.resourceVersion);

    await wheel.deliver({ taken: { import: true, metadata: { name: 'taken', labels: { team: 'web' } } } });
    expect((await hub.get('taken')).fields).toEqual({ password: 'one', user: 'ci', extra: 'theirs' });
    await wheel.deliver({ taken: { data: { login: '{{fields.user}}' } }, free: { data: { login: 'fixed' } } });
    const taken = await hub.get('taken');
    expect([taken.fields, (await hub.get('free')).fields]).toEqual([
      { login: 'ci', extra: 'theirs' },
      { login: 'fixed' },
    ]);
    expect(taken.metadata).toMatchObject({ uid: theirs.metadata.uid, labels: { tier: 'db' } });
    expect(taken.metadata.labels.team).toBeUndefined();
  });

  test('a replacement loses nothing, whichever write it is interrupted after', async () => {
    const wheel = await fromEdge();
    const { hub, edge } = wheel;
    const metadata = { labels: { tier: 'db' }, annotations: { note: AWKWARD } };
    await hub.create('frozen', { extra: BYTES }, { metadata, immutable: true });
    await wheel.deliver({ frozen: { import: true, immutable: true } });
    const left = [];
    for (const writes of [1, 2, 3, 4]) {
      const password = randomUUID();
      await edge.edit('origin', { password });
      await wheel.sync(dyingAfter(wheel.deps, writes));
      left.push((await hub.names()).map((name) => name.replace(/-\w{16}$/, '')).join());
      expect(deliveryIn(await wheel.sync(), 'frozen').state).toBe('ready');
      expect(await hub.get('frozen')).toMatchObject({ immutable: true, metadata, fields: { password, extra: BYTES } });
      expect(await hub.names()).toEqual(['frozen']);
    }
    expect(left).toEqual(['frozen,tokenwheel-spare', 'tokenwheel-spare', 'frozen,tokenwheel-spare', 'frozen']);

    await wheel.deliver({ frozen: { type: 'kubernetes.io/basic-auth' } });
    const retyped = await hub.get('frozen');
    expect(retyped).toMatchObject({ type: 'kubernetes.io/basic-auth', metadata, fields: { extra: BYTES } });
    expect(retyped.immutable).toBeUndefined();

    const refused = await wheel.deliver({ frozen: { type: 'kubernetes.io/tls' } });
    expect(deliveryIn(refused, 'frozen')).toMatchObject({
      state: 'failing',
      reason: expect.stringContaining('tls.crt'),
    });
    expect(await hub.get('frozen')).toEqual(retyped);
  });

  test('a replacement waits for a finalizer', async () => {
    const wheel = await fromEdge();
    const { hub } = wheel;
    await wheel.deliver({ frozen: { immutable: true } });
    await hub.edit('frozen', {}, { finalizers: ['example.com/hold'], labels: { tier: 'db' } });
    expect(deliveryIn(await wheel.change({ password: 'two' }), 'frozen')).toMatchObject({
      state: 'pending',
      reason: expect.stringContaining('example.com/hold'),
    });
    await hub.edit('frozen', {}, { finalizers: null });
    await wheel.sync();
    expect(await hub.get('frozen')).toMatchObject({
      fields: { password: 'two' },
      metadata: { labels: { tier: 'db' } },
    });
  });

  test('write-only keys change with their revision alone, under a generated name that stays', async () => {
    const wheel = await fromEdge({ password: 'one', coded: 'AQ==' });
    const declared = (dataWoRevision, binaryDataWoRevision) => ({
      db: {
        metadata: { generateName: 'db-' },
        dataWo: { password: '{{fields.password}}' },
        dataWoRevision,
        binaryDataWo: { raw: '{{fields.coded}}' },
        binaryDataWoRevision,
      },
    });
    const [, name] = deliveryIn(await wheel.deliver(declared(1, 1)), 'db').id.split('/');
    const held = async () => (await wheel.hub.get(name)).fields;
    expect(name).toMatch(/^db-\w+$/);
    await wheel.change({ password: 'two', coded: 'Ag==' });
    expect(await held()).toEqual({ password: 'one', raw: '\x01' });
    await wheel.deliver(declared(2, 1));
    expect(await held()).toEqual({ password: 'two', raw: '\x01' });
    await wheel.deliver(declared(2, 2));
    expect(await held()).toEqual({ password: 'two', raw: '\x02' });
    expect(await wheel.hub.names()).toEqual([name]);
  });

  test("a service account's token Secret is ready once the cluster has filled it", async () => {
    const wheel = await fromEdge();
    const { namespace, clusters } = wheel;
    const metadata = { name: 'legacy', annotations: { 'kubernetes.io/service-account.name': 'robot' } };
    const missing = await wheel.deliver({
      legacy: { from: undefined, type: 'kubernetes.io/service-account-token', metadata },
    });
    expect(deliveryIn(missing, 'legacy').reason).toContain(`${namespace}/robot does not exist`);
    await clusters.hub.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'robot' } });
    expect(deliveryIn(await wheel.sync(), 'legacy').state).toBe('pending');
    await eventually(async () => deliveryIn(await wheel.sync(), 'legacy').state === 'ready');
    expect(await wheel.accepts((await wheel.hub.get('legacy')).fields.token, clusters.hub)).toBe(true);
  });

  test('workloads restart once for each new value, and the receipt waits for their rollout', async () => {
    const wheel = await fromEdge({ password: 'one', unused: 'a' });
    const { namespace, hub } = wheel;
    const { kube } = wheel.clusters.hub;
    for (const [kind, resource] of Object.entries(WORKLOADS)) {
      const labels = { app: kind };
      const spec = { containers: [{ name: 'app', image: 'app' }], terminationGracePeriodSeconds: 0 };
      await kube.create(resource, {
        metadata: { namespace, name: 'web' },
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
      });
    }
    const generations = () =>
      Promise.all(
        Object.values(WORKLOADS).map(
          async (resource) => (await kube.get(resource, { namespace, name: 'web' })).metadata.generation,
        ),
      );
    // The lab has no kubelet, so this stands in for one.
    const rollOut = () =>
      eventually(async () => {
        const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
        for (const pod of await kube.list(POD, { namespace }))
          await kube.patch(POD, pod.metadata, { status }, 'status');
        const delivery = deliveryIn(await resync(wheel.deps, 'hub'), 'app');
        return delivery.state === 'ready' && delivery;
      });
    const app = {
      data: { password: '{{fields.password}}' },
      restart: Object.keys(WORKLOADS).map((kind) => `${kind}/web`),
    };

    await wheel.deliver({ app });
    const first = await rollOut();
    expect(await generations()).toEqual([2, 2, 2]);

    await wheel.change({ password: 'two' });
    await eventually(async () =>
      expect(deliveryIn(await wheel.sync(), 'app')).toMatchObject({
        state: 'pending',
        reason: 'waiting for deployment/web: earlier pods are still running',
        generation: first.generation,
      }),
    );
    expect((await rollOut()).generation).not.toBe(first.generation);
    expect(await generations()).toEqual([3, 3, 3]);

    await hub.delete('app');
    await wheel.sync();
    await hub.edit('app', { password: 'edited' });
    await wheel.sync();
    await wheel.change({ unused: 'b' });
    const { deps, calls } = recording(wheel.deps);
    expect(deliveryIn(await resync(deps, 'hub'), 'app').state).toBe('ready');
    expect(calls.filter((call) => !/^get (namespaces|configmaps)/.test(call))).toEqual([`list ${SECRET.plural}`]);
    expect(await generations()).toEqual([3, 3, 3]);
  });
});
