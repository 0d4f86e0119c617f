import { expect, test } from '@jest/globals';
import { checkConfig } from '../../../shared/config/load.ts';
import { examineDelivery, inspectorFor } from '../../../shared/core/deliveries/examine.ts';
import { loadState } from '../../../shared/core/members/states.ts';
import { visit } from '../../../shared/features/commands/visit.ts';
import { resume, rollback } from '../../../shared/features/credentials/orders.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { CERTIFICATE } from '../../../shared/integrations/config-connector/resources.ts';
import { KEY_ANNOTATION } from '../../../shared/integrations/kubernetes/objects/own-objects.ts';
import { WORKLOADS } from '../../../shared/integrations/kubernetes/secrets/rollout.ts';
import { digest } from '../../../shared/lib/hash.ts';
import { HOUR, MINUTE } from '../../../shared/model/duration.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { ownerLabels } from '../../../shared/model/marks.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { deliveryIn, dyingAfter, resync, secretsIn } from '../../support/deliveries.ts';
import { deployer, inMemory, stopServing } from '../../support/memory.ts';
import { secretManifest } from '../../support/objects.ts';

const credentials = { origin: { clusters: '*', kubernetesSecret: { namespace: 'default', name: 'origin' } } };
const configOf = (app) => ({ credentials, secrets: { app: { from: 'origin', metadata: { name: 'app' }, ...app } } });
const web = { namespace: 'default', name: 'web' };

async function delivering(app = {}, data = { password: 'one' }) {
  const fleet = await inMemory(configOf(app));
  const kube = fleet.clusters.a.kube(fleet.clusters.a.adminToken);
  const secrets = secretsIn(kube, 'default');
  await secrets.create('origin', data);
  return { ...fleet, kube, secrets, pass: async (deps = fleet.deps) => deliveryIn(await resync(deps, 'a'), 'app') };
}

/** A Deployment whose controller is always done, or never. */
function addDeployment(kube, updatedReplicas) {
  const status = { observedGeneration: 99, replicas: 1, updatedReplicas, availableReplicas: 1 };
  return kube.create(WORKLOADS.deployment, { metadata: web, spec: { template: {} }, status });
}

test('a lost table changes the seals, so metadata alone confirms no guess, and it restarts nothing', async () => {
  const app = { restart: ['deployment/web'] };
  const fleet = await delivering(app);
  await addDeployment(fleet.kube, 1);
  const seal = async () =>
    JSON.parse((await fleet.secrets.get('app')).metadata.annotations['tokenwheel.dev/delivery']).seal;
  await fleet.run();
  const before = await seal();
  await fleet.loseTable();
  await fleet.configure(configOf(app));
  expect(deliveryIn(await fleet.run(), 'app').state).toBe('ready');
  expect(await seal()).not.toBe(before);
  expect((await fleet.kube.get(WORKLOADS.deployment, web)).metadata.generation).toBe(2);
});

test('a missing or stuck workload fails the delivery, and does not hold the others back', async () => {
  const fleet = await delivering({ restart: ['statefulset/db', 'deployment/web'] });
  await addDeployment(fleet.kube, 0);
  expect((await fleet.pass()).reason).toContain('statefulset/db does not exist in default');
  expect((await fleet.kube.get(WORKLOADS.deployment, web)).metadata.generation).toBe(2);
  await fleet.configure(configOf({ restart: ['deployment/web'] }));
  expect(await fleet.pass()).toMatchObject({
    state: 'pending',
    reason: expect.stringContaining('0 of 1 pods are new'),
  });
  fleet.deps.clock.advance(11 * MINUTE);
  expect(await fleet.pass()).toMatchObject({ state: 'failing', reason: expect.stringContaining('timeouts.rollout') });
  await fleet.kube.patch(WORKLOADS.deployment, web, { status: { updatedReplicas: 1 } }, 'status');
  expect((await fleet.pass()).state).toBe('ready');
});

const UNANNOTATED = { spec: { template: { metadata: null } } };
const STRIPPED = { labels: null, annotations: null };

test('a workload that loses our annotation is not restarted again while another is missing, or after a repair', async () => {
  const fleet = await delivering({ restart: ['deployment/web', 'statefulset/db'] });
  await addDeployment(fleet.kube, 1);
  const restarted = async () => {
    const { spec } = await fleet.kube.get(WORKLOADS.deployment, web);
    await fleet.kube.patch(WORKLOADS.deployment, web, UNANNOTATED);
    return spec.template.metadata !== undefined;
  };
  const seen = [];
  const look = async () => seen.push([(await fleet.pass()).state, await restarted()]);
  await look();
  await look();
  await fleet.configure(configOf({ restart: ['deployment/web'] }));
  await look();
  await fleet.secrets.edit('app', { password: '' }, STRIPPED);
  await look();
  await fleet.secrets.delete('app');
  await look();
  fleet.deps.clock.advance(HOUR);
  await fleet.secrets.edit('origin', { password: 'two' });
  await look();
  expect(seen).toEqual([
    ['failing', true],
    ['failing', false],
    ['ready', false],
    ['ready', false],
    ['ready', false],
    ['pending', true],
  ]);
});

test('the earlier note of a finished restart still counts, and the table gets no seal of a value', async () => {
  const fleet = await delivering();
  await addDeployment(fleet.kube, 1);
  await fleet.pass();
  const { edition: _edition, ...state } = JSON.parse(
    (await fleet.secrets.get('app')).metadata.annotations['tokenwheel.dev/delivery'],
  );
  const annotations = {
    'tokenwheel.dev/delivery': JSON.stringify(state),
    'tokenwheel.dev/restarted': digest([state.value, [{ kind: 'deployment', name: 'web' }]]),
  };
  await fleet.secrets.edit('app', {}, { annotations });
  await fleet.configure(configOf({ restart: ['deployment/web'] }));
  await fleet.pass();
  await fleet.secrets.edit('app', { password: '' }, STRIPPED);
  expect((await fleet.pass()).state).toBe('ready');
  expect((await fleet.kube.get(WORKLOADS.deployment, web)).metadata.generation).toBe(1);
  const stored = JSON.stringify((await loadState(fleet.deps, 'a')).deliveries.values());
  expect([state.recipe, state.seal, state.value].map((text) => stored.includes(text))).toEqual([true, false, false]);
});

test('write-only keys outlast the loss of our marks, and are written anew only if they went too', async () => {
  const fleet = await delivering({ dataWo: { password: '{{fields.password}}' }, dataWoRevision: 1 });
  await fleet.pass();
  await fleet.secrets.edit('origin', { password: 'two' });
  const held = [];
  for (const data of [{}, { password: '' }]) {
    await fleet.secrets.edit('app', data, STRIPPED);
    await fleet.pass();
    held.push((await fleet.secrets.get('app')).fields.password);
  }
  expect(held).toEqual(['one', 'two']);
});

test('a Secret that is to be kept survives a removal that meets its replacement', async () => {
  const fleet = await delivering({ immutable: true, onRemove: 'keep' });
  await fleet.pass();
  await fleet.secrets.edit('app', {}, { finalizers: ['example.com/hold'] });
  await fleet.secrets.edit('origin', { password: 'two' });
  await fleet.pass();
  await fleet.configure({ credentials });
  await fleet.run();
  fleet.deps.clock.advance(2 * HOUR);
  expect(deliveryIn((await sweep(fleet.context)).status, 'app').state).not.toBe('ready');
  await fleet.secrets.edit('app', {}, { finalizers: null });
  expect(await fleet.pass()).toBeUndefined();
  expect((await fleet.secrets.get('app')).fields).toEqual({ password: 'two' });
});

test('a finalizer that holds a replacement up is waited for until timeouts.create', async () => {
  const fleet = await delivering({ immutable: true, timeouts: { create: '7m' } });
  await fleet.pass();
  await fleet.secrets.edit('app', {}, { finalizers: ['example.com/hold'] });
  const pass = await visit(fleet.deps, 'a');
  const [delivery] = pass.wanted.deliveries.values();
  const { holds, seen } = (await examineDelivery(pass, delivery, inspectorFor(pass, [delivery]))).inspection;
  const written = delivery.kind.write(pass.context, delivery, seen, { stamp: holds, fields: { password: 'two' } });
  await expect(written).rejects.toMatchObject({
    name: 'Pending',
    limit: 7 * MINUTE,
    message: expect.stringMatching(/example.com\/hold.*take them out/),
  });
});

test('a token that never comes fails after timeouts.create, unless it is not waited for', async () => {
  const metadata = { name: 'app', annotations: { 'kubernetes.io/service-account.name': 'robot' } };
  const app = { from: undefined, clusters: '*', type: 'kubernetes.io/service-account-token', metadata };
  const fleet = await delivering(app);
  await fleet.kube.create(
    { apiVersion: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts' },
    { metadata: { ...web, name: 'robot' } },
  );
  expect((await fleet.pass()).state).toBe('pending');
  fleet.deps.clock.advance(2 * MINUTE);
  expect(await fleet.pass()).toMatchObject({ state: 'failing', reason: expect.stringContaining('timeouts.create') });
  await fleet.configure(configOf({ ...app, waitForServiceAccountToken: false }));
  expect((await fleet.pass()).state).toBe('ready');
});

test('rolling a read source back delivers the earlier value until it is resumed', async () => {
  const fleet = await delivering();
  const password = async () => (await fleet.secrets.get('app')).fields.password;
  await fleet.run();
  await fleet.secrets.edit('origin', { password: 'two' });
  await fleet.pass();
  expect(await rollback(fleet.context, { credential: 'origin' })).toMatchObject({ slots: [{ state: 'paused' }] });
  await fleet.pass();
  expect(await password()).toBe('one');
  await resume(fleet.context, { credential: 'origin' });
  expect(await password()).toBe('two');
});

test('a source that goes missing or empty leaves the delivery as it is', async () => {
  const fleet = await delivering();
  await fleet.run();
  await fleet.secrets.delete('origin');
  expect((await resync(fleet.deps, 'a')).slots[0].reason).toContain('default/origin does not exist');
  await fleet.secrets.create('origin', { password: '' });
  expect((await resync(fleet.deps, 'a')).slots[0].reason).toContain('is empty');
  expect((await fleet.secrets.get('app')).fields).toEqual({ password: 'one' });
});

test.each([
  ['keep', ['app', 'origin']],
  ['delete', ['origin']],
])('onRemove: %s finishes an interrupted replacement', async (onRemove, names) => {
  const fleet = await delivering({ immutable: true, onRemove });
  await fleet.run();
  await fleet.secrets.edit('origin', { password: 'two' });
  await fleet.pass(dyingAfter(fleet.deps, 2));
  expect(await fleet.secrets.get('app')).toBeUndefined();
  await fleet.configure({ credentials });
  await fleet.run();
  fleet.deps.clock.advance(2 * HOUR);
  await sweep(fleet.context);
  expect(await fleet.secrets.names()).toEqual(names);
});

test.each([
  [{ data: { a: '{{fields.pasword}}' } }, 'Did you mean "password"?'],
  [{ data: { a: 'x{{fields.raw}}' } }, 'is bytes, not text'],
  [{ binaryData: { a: '{{fields.password}}' } }, 'binaryData.a is not base64'],
  [{ format: 'kubeconfig' }, 'needs a kubeconfig'],
  [{ metadata: { name: 'app', namespace: 'absent' } }, 'the namespace absent does not exist'],
  [{ metadata: { name: 'app', labels: { env: '{{labels.env}}' } } }, '{{labels.env}} has no value'],
])('a value that does not fit %j is explained without being shown', async (app, cause) => {
  const fleet = await delivering(app, { password: 'hunter two', raw: Buffer.from([0xff]) });
  const { state, reason } = await fleet.pass();
  expect([state, reason]).toEqual(['failing', expect.stringContaining(cause)]);
  expect(reason).not.toContain('hunter');
});

test("a delivery that names a token's anchor neither replaces nor removes it", async () => {
  const minted = { credentials: { deployer: deployer({ ttl: '7d' }) } };
  const fleet = await inMemory(minted);
  await fleet.run();
  const anchors = fleet.anchors();
  const metadata = { name: anchors[0].metadata.name };
  await fleet.configure({ ...minted, secrets: { app: { from: 'deployer', metadata, import: true } } });
  expect(deliveryIn(await fleet.run(), 'app').reason).toContain('for something else');
  await fleet.configure(minted);
  await fleet.run();
  fleet.deps.clock.advance(2 * HOUR);
  expect((await sweep(fleet.context)).status.deliveries).toEqual([]);
  expect(fleet.anchors()).toEqual(anchors);
});

test("a certificate's key is removed although its CRD has gone", async () => {
  const edge = { clusters: '*', namespace: 'default', projectRef: { name: 'p' }, managed: { domains: ['a.test'] } };
  const fleet = await inMemory({ certificates: { edge } });
  const { objects } = fleet.clusters.a;
  stopServing(fleet.clusters.a, CERTIFICATE);
  await fleet.run();
  const metadata = { labels: ownerLabels(fleet.deps.deployment), annotations: { [KEY_ANNOTATION]: 'edge' } };
  objects.create(SECRET, secretManifest('default', 'edge-0123456789', { 'tls.key': 'key' }, { metadata }));
  await fleet.configure({});
  await fleet.run();
  await fleet.after('2h');
  expect((await sweep(fleet.context)).status.deliveries).toEqual([]);
  expect(objects.list(SECRET)).toEqual([]);
});

test('a replica is made anew when its key changes', async () => {
  const withKey = (kmsKeyId) => ({
    credentials: { deployer: deployer({ mirror: { replicas: [{ region: 'us-west-2', kmsKeyId }] } }) },
  });
  const fleet = await inMemory(withKey('alias/old'));
  await fleet.run();
  await fleet.configure(withKey('alias/new'));
  await fleet.run();
  const { replicas } = await fleet.deps.secrets.describe('tokenwheel/credentials/deployer/a');
  expect(replicas).toEqual([{ region: 'us-west-2', kmsKeyId: 'alias/new' }]);
});

test('a failed replica is reported, blocks no rotation, and is tried again', async () => {
  const fleet = await inMemory({
    credentials: { deployer: deployer({ mirror: { replicas: [{ region: 'us-west-2' }] } }) },
  });
  const { secrets } = fleet.deps;
  const addReplicas = secrets.addReplicas.bind(secrets);
  secrets.addReplicas = (id, replicas) => addReplicas(id, [{ ...replicas[0], failure: 'the name is taken' }]);
  expect((await fleet.run()).slots[0].reason).toContain('the replica in us-west-2 failed: the name is taken');
  const first = await fleet.mirror();
  await fleet.after('20h');
  expect((await fleet.mirror()).generation).not.toBe(first.generation);
  secrets.addReplicas = addReplicas;
  expect((await fleet.after('10m')).slots[0].state).toBe('ready');
});

const check = (sections) => () =>
  checkConfig({ version: 1, credentials: { ...credentials, deployer: deployer() }, ...sections }, 'test', kinds);

test.each([
  [{ metadata: {} }, 'either name or generateName'],
  [{ metadata: { name: 'Bad_{{cluster}}' } }, 'not a Kubernetes object name'],
  [{ metadata: { name: 'a', annotations: { a: '{{fields.token}}' } } }, 'not a variable here'],
  [{ metadata: { name: 'a', labels: { a: 'two words' } } }, 'not a label value'],
  [{ metadata: { name: 'a', labels: { 'tokenwheel.dev/owner': 'x' } } }, 'sets this itself'],
  [{ format: 'argoCd', data: { a: 'b' } }, 'either format or data'],
  [{ argoCd: {} }, 'Add format: argoCd'],
  [{ from: 'deployer', data: { a: '{{fields.tokn}}' } }, 'Did you mean "token"?'],
  [{ from: undefined, clusters: '*', data: { a: '{{fields.token}}' } }, 'needs a credential'],
  [{ binaryData: { a: '!!' } }, 'not base64'],
  [{ data: { a: 'b' }, binaryData: { a: 'AA==' } }, 'Another map sets this key'],
  [{ dataWo: { a: 'b' } }, 'would never be written'],
  [{ dataWo: { a: 'b' }, dataWoRevision: 1, data: { c: 'd' } }, 'takes the place of data'],
  [{ from: 'deployer', dataWo: { a: 'b' }, dataWoRevision: 1 }, 'must come from a read source'],
  [{ type: 'kubernetes.io/tls', data: { 'tls.crt': 'a' } }, 'needs tls.key'],
  [{ type: 'kubernetes.io/service-account-token' }, 'must name its account'],
  [{ restart: ['job/a'] }, 'names no workload'],
])('the Secret %j is refused', (app, cause) => {
  expect(check({ secrets: configOf(app).secrets })).toThrow(cause);
});

test.each([
  [{ managed: { domains: ['a'] } }, 'either from or managed'],
  [{ from: 'deployer' }, 'gives no certificate'],
  [{ resourceID: '1st' }, "cannot start a certificate's name"],
  [{ projectRef: { name: 'a', external: 'b' } }, 'names one thing'],
])('the certificate %j is refused', (given, cause) => {
  const edge = { from: 'origin', namespace: 'infra', projectRef: { external: 'demo' }, ...given };
  expect(check({ certificates: { edge } })).toThrow(cause);
});
