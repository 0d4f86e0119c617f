import { expect, test } from '@jest/globals';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { statusResult } from '../../cli/output/status.ts';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { connect } from '../../library/index.ts';
import { run } from '../../shared/features/apply/run.ts';
import { pause, revoke } from '../../shared/features/credentials/orders.ts';
import { metricsText } from '../../shared/features/monitor/metrics.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { HOUR, MINUTE } from '../../shared/model/duration.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { listen } from '../support/fronts.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

const QUOTA = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };
const ADMISSION = 'admissionregistration.k8s.io/v1';
const CREATING_SECRETS = { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] };

const token = ({ namespace }, name, more = {}) => ({
  clusters: ['edge'],
  serviceAccountToken: { namespace, name, create: true },
  ...more,
});
const onlyIn = (namespace) => ({ matchLabels: { 'kubernetes.io/metadata.name': namespace } });

/** The deployment, as seen by a worker whose clock is ahead. */
function later({ context, deps }, offset) {
  const clock = Object.assign(Object.create(deps.clock), { now: () => Date.now() + offset });
  return { ...context, deps: { ...deps, clock } };
}

/** `edge` mints ten-minute tokens for `hub`. One of the two is behind a door that can be shut. */
async function hubAndEdge(behindDoor, settings = {}) {
  const wheel = await deployment({ register: [behindDoor === 'hub' ? 'edge' : 'hub'] });
  const door = await wheel.clusters[behindDoor].proxy();
  await wheel.register(behindDoor, door);
  const { namespace } = wheel;
  const second = `${namespace}-2`;
  await wheel.clusters.hub.kube.create(NAMESPACE, { metadata: { name: second } });
  const configure = (ttl) =>
    wheel.configure({
      settings,
      credentials: { ci: token(wheel, 'ci', { ttl }) },
      secrets: {
        one: { from: 'ci', clusters: ['hub'], metadata: { namespace, name: 'one' } },
        many: { from: 'ci', clusters: ['hub'], namespaces: [namespace, second], metadata: { name: 'many' } },
      },
    });
  await configure('10m');
  await wheel.run();
  const { expiresAt } = await wheel.mirror('ci');
  await door.set('refuse');
  return { wheel, configure, expiresAt };
}

describeLab('the status gives the cause and the next step', () => {
  test('of a token that is ending in a hub that may be offline, though its slot has a new one', async () => {
    const { wheel, configure, expiresAt } = await hubAndEdge('hub', { mayBeOffline: ['hub'] });
    await configure('8h');
    const { slots, deliveries } = await wheel.run();
    expect(Date.parse(slots[0].expiresAt)).toBeGreaterThan(Date.now() + 7 * HOUR);
    expect(deliveries).toMatchObject(Array(2).fill({ state: 'offline', expiresAt, atRisk: undefined }));

    const context = later(wheel, 9 * MINUTE);
    const reason = expect.stringMatching(`it holds a value that expires at ${expiresAt}; .* Check that it is up`);
    expect((await run(context)).deliveries).toMatchObject(Array(2).fill({ expiresAt, atRisk: true, reason }));
    const snapshot = await loadSnapshot(context.deps);
    expect(statusResult(snapshot).text[0]).toBe('3 deliveries hold a value that expires soon.');
    expect(metricsText(snapshot)).toContain(
      `tokenwheel_delivery_expiry_timestamp_seconds{delivery="many",cluster="hub",credential="ci",source_cluster="edge"} ${Date.parse(expiresAt) / 1000}\n`,
    );
  });

  test('of a delivery whose source is down', async () => {
    const { wheel } = await hubAndEdge('edge');
    const cause = 'its source, ci in edge, is failing: .*refused the connection.* Check that it is up';
    expect((await run(later(wheel, 9 * MINUTE))).deliveries).toMatchObject(
      Array(2).fill({ state: 'ready', atRisk: true, warning: expect.stringMatching(`expires at .*; ${cause}`) }),
    );
    expect((await run(later(wheel, 11 * MINUTE))).deliveries).toMatchObject(
      Array(2).fill({ state: 'failing', reason: expect.stringMatching(`expired at .*; ${cause}`) }),
    );
  });

  test('of passes that have stopped, in one row beside the last known cause', async () => {
    const { wheel } = await hubAndEdge('edge');
    await run(later(wheel, 11 * MINUTE));
    const snapshot = await loadSnapshot(later(wheel, 30 * HOUR).deps);
    const lines = statusResult(snapshot).text.map((line) => line.replace(/  +/g, ' | '));
    expect(lines.filter((line) => line.includes('no pass has'))).toEqual([
      expect.stringMatching(/^passes \| - \| stopped \| - \| 2 clusters, 1 slot, 3 deliveries .*tokenwheel run/),
    ]);
    expect(lines).toContainEqual(expect.stringMatching(/^cluster edge .* last known: .*refused the connection/));
    expect(lines.join() + metricsText(snapshot)).not.toContain('@aws');
  });

  test('of a delivery that a quota, a webhook or a policy refuses, and of a webhook that is down', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { kube, kubectl } = wheel.clusters.edge;
    const names = ['broken', 'full', 'hooked', 'policed'];
    const [broken, full, hooked, policed] = names.map((name) => `${wheel.namespace}-${name}`);
    for (const name of [broken, full, hooked, policed]) await kube.create(NAMESPACE, { metadata: { name } });

    // The lab runs no quota controller to fill in the status.
    const none = { secrets: '0' };
    const quota = await kube.create(QUOTA, { metadata: { namespace: full, name: 'tight' }, spec: { hard: none } });
    await kube.patch(QUOTA, quota.metadata, { status: { hard: none, used: none } }, 'status');

    const { bin, publicCa } = lab();
    const pair = await issueCertificate(bin, { name: 'webhook', altNames: ['IP:127.0.0.1'] }, publicCa);
    const { port } = await listen(
      createServer(pair, async (call, reply) => {
        if (call.url.startsWith('/broken')) return void call.destroy();
        const { apiVersion, kind, request } = await json(call);
        const message = `Secrets need an owner label, ${'and more besides, '.repeat(40)}`;
        const response = { uid: request.uid, allowed: false, status: { message } };
        reply.writeHead(200, { 'content-type': 'application/json' });
        reply.end(JSON.stringify({ apiVersion, kind, response }));
      }),
    );
    const webhook = (name, namespace) => ({
      name: `${name}.lab.test`,
      clientConfig: { url: `https://127.0.0.1:${port}/${name}`, caBundle: btoa(publicCa.cert) },
      rules: [CREATING_SECRETS],
      namespaceSelector: onlyIn(namespace),
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    });
    const matchConstraints = { namespaceSelector: onlyIn(policed), resourceRules: [CREATING_SECRETS] };
    const items = [
      { kind: 'ValidatingWebhookConfiguration', webhooks: [webhook('owners', hooked), webhook('broken', broken)] },
      { kind: 'ValidatingAdmissionPolicy', spec: { matchConstraints, validations: [{ expression: 'false' }] } },
      { kind: 'ValidatingAdmissionPolicyBinding', spec: { policyName: policed, validationActions: ['Deny'] } },
    ].map((item) => ({ apiVersion: ADMISSION, metadata: { name: policed }, ...item }));
    await kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    for (const namespace of [broken, full, hooked, policed])
      await eventually(() =>
        expect(kube.dryRun().create(SECRET, { metadata: { namespace, name: 'probe' } })).rejects.toThrow(),
      );

    const into = (name) => [name, { from: 'ci', metadata: { namespace: `${wheel.namespace}-${name}`, name } }];
    await wheel.configure({ credentials: { ci: token(wheel, 'ci') }, secrets: Object.fromEntries(names.map(into)) });
    expect((await wheel.run()).deliveries.map(({ reason }) => reason)).toEqual(
      [
        '^an admission webhook does not answer: .*"broken.lab.test".* Bring its service back, .*`\\.$',
        `^a ResourceQuota is used up: .* Raise it, .*\`kubectl get resourcequota tight -n ${full}\`\\.$`,
        '^an admission webhook refuses the write: .*"owners.lab.test".*need an owner label.* exempt tokenwheel\\.$',
        `^an admission policy refuses the write: .*\`kubectl get validatingadmissionpolicy ${policed} -o yaml\`\\.$`,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });

  test('of a paused slot, as a command that works as it is printed; a bare resume leaves a revoked one alone', async () => {
    const wheel = await deployment({ register: ['edge'] });
    await wheel.configure({ credentials: { ci: token(wheel, 'ci'), leaked: token(wheel, 'leaked') } });
    await wheel.run();
    await pause(wheel.context, { credential: 'ci' });
    await revoke(wheel.context, { credential: 'leaked' });
    const advice = (credential) => `\`tokenwheel resume ${credential} --cluster edge --name ${wheel.name}\``;
    const states = async () => (await loadSnapshot(wheel.deps)).status.slots.map(({ state }) => state);

    const { stdout } = await wheel.cli(['status']);
    expect(new Set(stdout.match(/`tokenwheel .*?`/g))).toEqual(new Set([advice('ci'), advice('leaked')]));
    expect((await wheel.cli(['report', '-'])).stdout).toContain(advice('ci'));
    expect((await wheel.cli(['rotate', 'ci', '--cluster', 'edge'])).stderr).toContain(advice('ci'));
    const client = await connect({ name: wheel.name, aws: wheel.aws });
    expect((await client.status()).slots[1].reason).toContain(advice('leaked'));

    const bare = await wheel.cli(['resume']);
    expect(bare).toMatchObject({ code: 0, stdout: expect.stringContaining('leaked in edge stays revoked.') });
    expect(await states()).toEqual(['ready', 'paused']);
    const advised = /`tokenwheel (.*?)`/.exec(bare.stdout)[1].split(' ');
    expect(await wheel.cli(advised, { env: { TOKENWHEEL_NAME: '' } })).toMatchObject({ code: 0 });
    expect(await wheel.accepts((await wheel.mirror('leaked')).kubeconfig)).toBe(true);
  });

  test('and leaves alone a value that quotes a command', async () => {
    const wheel = await deployment();
    const [name, text] = [`${wheel.name}-note`, 'run `tokenwheel status`'];
    await wheel.deps.secrets.create({ name, text, versionId: '1'.repeat(32), tags: {} });
    await wheel.configure({ credentials: { note: { secretsManager: { name } } } });
    await wheel.run();
    expect((await wheel.cli(['get', 'note', '--json'])).json).toMatchObject({ value: text });
  });
});
