import { expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { check } from '../../../shared/features/check/check.ts';
import { addCluster } from '../../../shared/features/clusters/add.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../../shared/model/kube.ts';
import { gateway } from '../../support/fronts.ts';
import { base64, clusterAt, kubeconfigOf, putSecret, statesOf } from '../../support/kubeconfigs.ts';
import { deployment, describeLab, eventually } from '../../support/lab.ts';
import { byName, secretManifest, secretTexts } from '../../support/objects.ts';

const ARGO = { 'argocd.argoproj.io/secret-type': 'cluster' };
const ci = ({ namespace }, clusters = '*') => ({
  ci: { clusters, serviceAccountToken: { namespace, name: 'ci', create: true } },
});
const forbidden = (message) => ({ status: 403, body: JSON.stringify({ kind: 'Status', code: 403, message }) });
const through = ({ server, caCert }, { login }) => ({ login: { ...login, endpoint: { server, caCert } } });

describeLab('beside other systems', () => {
  test('an imported Argo CD Secret keeps its name and server, and no copy of the old token', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    const { namespace } = wheel;
    const { hub } = wheel.clusters;
    const theirs = { name: 'production', server: 'https://edge.example.com' };
    const config = JSON.stringify({ bearerToken: 'the-old-token', tlsClientConfig: { caData: base64('their CA') } });
    for (const name of ['kept', 'set']) {
      const manifest = {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { namespace, name, labels: ARGO },
        stringData: { ...theirs, config },
      };
      await hub.kubectl(['apply', '-f', '-'], JSON.stringify(manifest));
    }
    const entry = (name, argoCd?) => ({
      from: 'ci',
      clusters: ['hub'],
      metadata: { namespace, name },
      format: 'argoCd',
      import: true,
      argoCd,
    });
    const given = { name: 'edge', server: wheel.clusters.edge.server };
    await wheel.configure({
      credentials: ci(wheel, ['edge']),
      secrets: { kept: entry('kept'), set: entry('set', given), made: entry('made') },
    });

    for (const step of [() => wheel.run(), () => rotate(wheel.context, { credential: 'ci' })]) {
      await step();
      const { token } = await wheel.mirror('ci', 'edge');
      const [kept, set, made] = await Promise.all(
        ['kept', 'set', 'made'].map((name) => secretTexts(hub.kube, namespace, name)),
      );
      expect([kept, set, made]).toMatchObject([theirs, given, given]);
      expect(JSON.parse(kept.config)).toEqual({ bearerToken: token, tlsClientConfig: { caData: base64('their CA') } });
      expect(JSON.parse(set.config)).toEqual(JSON.parse(made.config));
      expect(await hub.kubectl(['get', 'secrets', '-n', namespace, '-o', 'json'])).not.toContain('the-old-token');
    }
    expect((await plan(wheel.deps)).steps).toEqual([]);
  });

  test("a control plane's kubeconfig is not imported, and a Secret is not deleted if its successor would be refused", async () => {
    const wheel = await deployment();
    const { namespace } = wheel;
    const { capped } = wheel.clusters;
    await addCluster(wheel.context, 'capped', capped.login, {});
    const { metadata: owner } = await capped.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'owner' } });
    const plane = {
      apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2',
      kind: 'KubeadmControlPlane',
      name: 'cp',
      uid: owner.uid,
    };
    const blocking = {
      apiVersion: 'v1',
      kind: 'ServiceAccount',
      name: 'owner',
      uid: owner.uid,
      blockOwnerDeletion: true,
    };
    const made = {};
    for (const [name, reference] of Object.entries({ 'a-kubeconfig': plane, frozen: blocking })) {
      const rest = { immutable: true, metadata: { ownerReferences: [reference] } };
      made[name] = await capped.kube.create(SECRET, secretManifest(namespace, name, { value: 'theirs' }, rest));
    }
    const entry = (name) => ({ clusters: '*', metadata: { namespace, name }, data: { value: 'ours' }, import: true });
    await wheel.configure({ secrets: { plane: entry('a-kubeconfig'), frozen: entry('frozen') } });

    const reasons = [/it stays as it is.*blockOwnerDeletion[^`]*$/, /belongs to the KubeadmControlPlane cp/];
    const failures = (list) => list.map(({ reason }) => reason).sort();
    expect(failures((await plan(wheel.deps)).steps)).toEqual(reasons.map((reason) => expect.stringMatching(reason)));
    expect(failures((await wheel.run()).deliveries)).toEqual(reasons.map((reason) => expect.stringMatching(reason)));
    expect(byName((await capped.kube.list(SECRET, { namespace })).map(({ metadata }) => metadata))).toEqual(
      byName(Object.values(made).map(({ metadata }) => metadata)),
    );
  });

  test('a policy that asks for labels admits anchors and spares, once the configuration gives them', async () => {
    const wheel = await deployment({ register: ['edge'] });
    const { namespace: name } = wheel;
    const { edge } = wheel.clusters;
    const apiVersion = 'admissionregistration.k8s.io/v1';
    const matchConstraints = {
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }],
    };
    const expression =
      "has(object.metadata.labels) && ['team', 'app.kubernetes.io/name'].all(key, key in object.metadata.labels)";
    const items = [
      {
        apiVersion,
        kind: 'ValidatingAdmissionPolicy',
        metadata: { name },
        spec: { matchConstraints, validations: [{ expression }] },
      },
      {
        apiVersion,
        kind: 'ValidatingAdmissionPolicyBinding',
        metadata: { name },
        spec: { policyName: name, validationActions: ['Deny'] },
      },
    ];
    await edge.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    await eventually(() =>
      expect(edge.kube.dryRun().create(SECRET, secretManifest(name, 'probe', {}))).rejects.toThrow('denied'),
    );
    const metadata = { namespace: name, name: 'app', labels: { team: 'web', 'app.kubernetes.io/name': 'web' } };
    const config = { credentials: ci(wheel), secrets: { app: { from: 'ci', metadata, immutable: true } } };

    await wheel.configure(config);
    expect((await wheel.run()).slots).toMatchObject([
      { state: 'failing', reason: expect.not.stringContaining('tokenwheel rbac') },
    ]);
    await wheel.configure({ ...config, settings: { labels: { team: 'platform' } } });
    await wheel.run({ resync: true });
    expect(await rotate(wheel.context, { credential: 'ci' })).toMatchObject({ state: 'done' });
    expect((await secretTexts(edge.kube, name, 'app')).token).toBe((await wheel.mirror('ci', 'edge')).token);
  });

  test('a write may wait on admission for longer than a read may', async () => {
    const wheel = await deployment();
    const { edge } = wheel.clusters;
    const slow = await gateway(edge, async (call, forward) => {
      if (call.method === 'POST' && call.path.includes('/secrets')) await sleep(11_000);
      return forward(call);
    });
    await wheel.register('edge', through(slow, edge));
    await wheel.configure({
      secrets: { note: { clusters: '*', metadata: { namespace: wheel.namespace, name: 'note' }, data: { a: 'b' } } },
    });
    expect((await wheel.run()).deliveries).toMatchObject([{ state: 'ready' }]);
  });

  test("a discovery's server has its own authority and keeps Rancher's path, and Rancher's 403 is a rejected login", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    const { hub, edge } = wheel.clusters;
    const prefix = '/k8s/clusters/c-1';
    let answer;
    const rancher = await gateway(edge, (call, forward) =>
      call.path.startsWith(prefix)
        ? (answer ?? forward({ ...call, path: call.path.slice(prefix.length) }))
        : { status: 404 },
    );
    const config = JSON.stringify({
      bearerToken: edge.login.token,
      tlsClientConfig: { caData: base64(hub.caCert), serverName: 'inner' },
    });
    await putSecret(hub.kube, namespace, 'c-1', { name: 'edge', server: `https://10.43.0.1${prefix}`, config }, ARGO);
    await wheel.configure({
      discover: [
        { kind: 'argoCd', cluster: 'hub', namespaces: [namespace], server: rancher.server, caCert: rancher.caCert },
      ],
    });
    expect(statesOf((await wheel.run()).clusters)).toEqual({ hub: 'ready', edge: 'ready' });

    answer = forbidden(
      'clusters.management.cattle.io "c-1" is forbidden: User "system:unauthenticated" cannot get resource "clusters"',
    );
    expect(byName((await wheel.run({ resync: true })).clusters).edge).toMatchObject({
      state: 'failing',
      reason: expect.stringMatching(/rejects.*403.*Renew/),
    });
    const problems = async () => (await check(wheel.deps, { cluster: 'edge' })).clusters[0].problems;
    expect(await problems()).toEqual([{ check: 'identity', reason: expect.not.stringContaining('rbac') }]);
    answer = forbidden('this address is not on the list');
    expect(await problems()).toMatchObject([{ reason: expect.stringMatching(/not on the list$/) }]);
  });

  test('a discovered kubeconfig chooses its TLS name only if that is allowed', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    const { hub, edge } = wheel.clusters;
    const value = kubeconfigOf({ ...clusterAt(edge), 'tls-server-name': 'edge.lab.test' }, { token: edge.login.token });
    await putSecret(hub.kube, namespace, 'edge', { name: 'edge', server: edge.server, value }, ARGO);
    const allowing = async (...more) => {
      await wheel.configure({
        settings: { allowedServers: [edge.server, ...more] },
        discover: [{ kind: 'argoCd', cluster: 'hub', namespaces: [namespace] }],
      });
      return wheel.run({ resync: true });
    };
    expect(await allowing()).toMatchObject({
      clusters: [{ name: 'hub' }],
      findings: [{ reason: expect.stringContaining('tls-server-name') }],
    });
    expect(statesOf((await allowing('https://*.lab.test:*')).clusters)).toEqual({ hub: 'ready', edge: 'ready' });
  });
});
