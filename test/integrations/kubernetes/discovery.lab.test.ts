import { expect, test } from '@jest/globals';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { installCrds } from '../../../lab/crds.ts';
import { run } from '../../../shared/features/apply/run.ts';
import { needsAttention } from '../../../shared/features/monitor/attention.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { CAPI_CLUSTER } from '../../../shared/integrations/cluster-api/finder.ts';
import { FLEET_CLUSTER } from '../../../shared/integrations/rancher-fleet/resources.ts';
import { DAY, HOUR } from '../../../shared/model/duration.ts';
import { NAMESPACE, SECRET } from '../../../shared/model/kube.ts';
import { gateway, httpProxy } from '../../support/fronts.ts';
import { base64, clusterAt, kubeconfigOf, putSecret, statesOf, withMovableClock } from '../../support/kubeconfigs.ts';
import { deployment, describeLab } from '../../support/lab.ts';

const ci = ({ namespace }) => ({
  ci: { clusters: 'env', serviceAccountToken: { namespace, name: 'ci', create: true }, ttl: '30d' },
});
const reasonsOf = (list) => Object.fromEntries(list.map(({ name, state, reason }) => [name, `${state}: ${reason}`]));
const like = expect.stringMatching;

async function withHub() {
  const wheel = await deployment({ register: ['hub'] });
  const { hub, edge } = wheel.clusters;
  await installCrds(hub.kube, CAPI_CLUSTER, FLEET_CLUSTER);
  const entry = (kind, more = {}) => ({
    kind,
    cluster: 'hub',
    namespaces: [wheel.namespace],
    copyLabels: ['env'],
    ...more,
  });
  const capi = async (name, value = edge.kubeconfig, labels = { env: 'prod' }, namespace = wheel.namespace) => {
    if (value) await putSecret(hub.kube, namespace, `${name}-kubeconfig`, { value });
    return hub.kube.apply(CAPI_CLUSTER, { metadata: { namespace, name, labels } });
  };
  return { wheel, hub, edge, namespace: wheel.namespace, entry, capi, settings: { allowedServers: [edge.server] } };
}

describeLab('discovery', () => {
  test('finds clusters in Cluster API, Fleet and Argo CD, with just the labels that it is told to copy', async () => {
    const { wheel, hub, edge, namespace, entry, capi, settings } = await withHub();
    const labels = { env: 'prod', role: 'hub' };
    await capi('by-capi', edge.kubeconfig, labels);
    await capi('hub');
    await capi('unborn', '');
    const fleet = (name, spec) => hub.kube.create(FLEET_CLUSTER, { metadata: { namespace, name, labels }, spec });
    await fleet('by-fleet', { kubeConfigSecret: 'by-capi-kubeconfig' });
    await fleet('self-registered', {});
    await fleet('prying', { kubeConfigSecret: 'x', kubeConfigSecretNamespace: 'kube-system' });
    const config = JSON.stringify({ bearerToken: edge.login.token, tlsClientConfig: { caData: base64(edge.caCert) } });
    const argo = (name, fields) =>
      putSecret(
        hub.kube,
        namespace,
        name,
        { config, ...fields },
        { ...labels, 'argocd.argoproj.io/secret-type': 'cluster' },
      );
    await argo('cluster-1', { name: 'by-argo', server: edge.server });
    await argo('by-secret-name', { name: 'arn:aws:eks:eu-west-1:111122223333:cluster/prod', server: edge.server });
    await argo('local', { name: 'in-cluster', server: 'https://kubernetes.default.svc' });
    const secrets = {
      argo: {
        from: 'ci',
        clusters: ['hub'],
        format: 'argoCd',
        argoCd: { name: 'ours-{{sourceCluster}}' },
        metadata: { namespace, name: 'ours-{{sourceCluster}}' },
      },
    };
    await wheel.configure({
      settings,
      discover: ['clusterApi', 'fleet', 'argoCd'].map((kind) => entry(kind)),
      credentials: ci(wheel),
      secrets,
    });

    await wheel.run();
    const { clusters, findings, deliveries } = await wheel.run({ resync: true });
    const found = ['by-argo', 'by-capi', 'by-fleet', 'by-secret-name'];
    expect(clusters.map((each) => [each.name, each.state, each.labels])).toEqual([
      ...found.map((name) => [name, 'ready', { env: 'prod' }]),
      ['hub', 'ready', {}],
    ]);
    for (const name of found) expect(await wheel.accepts((await wheel.mirror('ci', name)).token, edge)).toBe(true);
    expect(deliveries.map(({ state }) => state)).toEqual(found.map(() => 'ready'));
    expect(reasonsOf(findings)).toEqual({
      hub: like(/^paused: another cluster has this name/),
      unborn: like(/^pending: waiting for the Secret/),
      'self-registered': like(/^paused: .*clusters add/),
      prying: like(/^failing: .*allowNamespaces/),
    });
  });

  test('refuses a kubeconfig that runs a program, reads a file or leads elsewhere, before any connection', async () => {
    const { wheel, edge, entry, capi } = await withHub();
    const [allowed, good, outside, proxy] = [
      await edge.proxy(),
      await edge.proxy(),
      await edge.proxy(),
      await httpProxy(),
    ];
    const user = { token: edge.login.token };
    const at = clusterAt(allowed);
    const marker = join(wheel.folder, 'ran');
    const exec = { command: 'touch', args: [marker] };
    await capi('program', kubeconfigOf(at, { exec }));
    // As in kubectl, a plugin is not needed beside a token.
    await capi('needless', kubeconfigOf(clusterAt(good), { ...user, exec }));
    await capi('file', kubeconfigOf(at, { tokenFile: wheel.file('token', edge.login.token) }));
    await capi(
      'authority',
      kubeconfigOf({ server: allowed.server, 'certificate-authority': wheel.file('ca', edge.caCert) }, user),
    );
    await capi('address', outside.kubeconfig);
    await capi('proxy', kubeconfigOf({ ...at, 'proxy-url': proxy.url.replace('//', '//me:hunter2@') }, user));
    await capi(
      'aws',
      kubeconfigOf(at, { exec: { command: 'aws', args: ['eks', 'get-token', '--cluster-name', 'prod'] } }),
    );
    await capi('turned', good.kubeconfig);
    await wheel.configure({
      settings: { allowedServers: [allowed.server, good.server] },
      discover: [entry('clusterApi')],
    });
    expect(statesOf((await wheel.run()).clusters)).toEqual({ hub: 'ready', needless: 'ready', turned: 'ready' });

    await capi('turned', outside.kubeconfig);
    const { clusters, findings } = await wheel.run({ resync: true });
    const elsewhere = like(/^failing: https?:\/\/127.0.0.1:\d+ is not in settings.allowedServers/);
    expect(reasonsOf(findings)).toEqual({
      program: like(/^failing: .*runs a program/),
      file: like(/^failing: .*names a file/),
      authority: like(/^failing: .*names a file/),
      aws: like(/^failing: .*allowedRoles/),
      address: elsewhere,
      proxy: elsewhere,
      turned: elsewhere,
    });
    expect(reasonsOf(clusters).turned).toEqual(elsewhere);
    expect([allowed.connections(), outside.connections(), proxy.asked, existsSync(marker)]).toEqual([0, 0, [], false]);
  });

  test('uses `server` in place of the address found, and leaves a name with the cluster that has it', async () => {
    const { wheel, hub, edge, namespace, entry, capi } = await withHub();
    const unused = await edge.proxy();
    const earlier = `a-${namespace}`;
    await hub.kube.create(NAMESPACE, { metadata: { name: earlier } });
    const labels = (env) => ({ env, port: new URL(edge.server).port });
    const given = {
      namespaces: [earlier, namespace],
      copyLabels: ['env', 'port'],
      server: 'https://127.0.0.1:{{labels.port}}',
    };
    await capi('web', unused.kubeconfig, labels('first'));
    await wheel.configure({ discover: [entry('clusterApi', given)], credentials: ci(wheel) });
    await wheel.run();
    expect((await wheel.mirror('ci', 'web')).server).toBe(edge.server);

    await capi('web', unused.kubeconfig, labels('second'), earlier);
    const { clusters, findings } = await wheel.run({ resync: true });
    expect(clusters[1]).toMatchObject({ name: 'web', state: 'ready', labels: { env: 'first' } });
    expect(findings).toMatchObject([{ namespace: earlier, state: 'failing', reason: like(/prefixNamespace/) }]);
    await wheel.configure({ discover: [entry('clusterApi', { ...given, prefixNamespace: true })] });
    expect(statesOf((await wheel.run()).clusters)).toMatchObject({
      [`${earlier}.web`]: 'ready',
      [`${namespace}.web`]: 'ready',
    });
    expect(unused.connections()).toBe(0);
  });

  test('removes no cluster while its hub errors or gives half a list for hours, and does once one is deleted', async () => {
    const { wheel, hub, edge, entry, capi } = await withHub();
    const settings = { allowedServers: [hub.server, edge.server] };
    const reply = (status, body = {}) => ({ status, body: JSON.stringify(body) });
    const faults = {
      error: () => reply(500),
      unserved: () => reply(404),
      cutOff: (list, path) =>
        path.includes('continue=')
          ? reply(410)
          : reply(200, { metadata: { continue: 'x' }, items: list.items.slice(0, 1) }),
      half: (list) => reply(200, { ...list, items: list.items.slice(0, 1) }),
    };
    let fault;
    const front = await gateway(hub, async (call, forward) =>
      fault && call.path.includes('/clusters?')
        ? fault(JSON.parse((await forward(call)).body), call.path)
        : forward(call),
    );
    await wheel.register('hub', { login: { ...hub.login, endpoint: { server: front.server, caCert: front.caCert } } });
    await capi('a', hub.kubeconfig);
    const b = await capi('b');
    await wheel.configure({ settings, discover: [entry('clusterApi')], credentials: ci(wheel) });
    const context = withMovableClock(wheel.context);
    await run(context);
    const before = await wheel.mirror('ci', 'b');
    const hoursLater = async () => {
      await run(context, { resync: true });
      context.skip(3 * HOUR);
      return sweep(context);
    };

    for (const [name, each] of Object.entries(faults)) {
      fault = each;
      const { removed, waiting, status } = await hoursLater();
      expect([name, removed, waiting, statesOf(status.clusters), status.findings.length]).toEqual([
        name,
        [],
        [],
        { hub: 'ready', a: 'ready', b: 'ready' },
        name === 'half' ? 0 : 1,
      ]);
    }
    expect(await wheel.mirror('ci', 'b')).toEqual(before);

    fault = undefined;
    await hub.kube.delete(CAPI_CLUSTER, b.metadata);
    expect((await hoursLater()).removed).toEqual([{ kind: 'slot', name: 'ci', cluster: 'b' }]);
    expect(await edge.kube.list(SECRET, { namespace: wheel.namespace })).toEqual([]);
    expect(await wheel.accepts((await wheel.mirror('ci', 'a')).kubeconfig)).toBe(true);
  });

  test('gives a relabelled cluster the right deliveries, and lets one be offline for days', async () => {
    const { wheel, edge, namespace, entry, capi } = await withHub();
    const door = await edge.proxy();
    await capi('shop', door.kubeconfig, { env: 'test' });
    const secret = (env) => ({ clusters: `env=${env}`, metadata: { namespace, name: env }, data: { env } });
    await wheel.configure({
      settings: { allowedServers: [door.server], mayBeOffline: 'env' },
      discover: [entry('clusterApi')],
      secrets: { test: secret('test'), prod: secret('prod'), any: { ...secret('any'), clusters: 'env' } },
    });
    const delivered = async () => (await edge.kube.list(SECRET, { namespace })).map(({ metadata }) => metadata.name);
    const context = withMovableClock(wheel.context);
    await run(context);
    expect(await delivered()).toEqual(['any', 'test']);

    await door.set('refuse');
    await capi('shop', door.kubeconfig, { env: 'prod' });
    for (let days = 0; days < 3; days++) {
      context.skip(DAY);
      const status = await run(context);
      expect([statesOf(status.clusters).shop, needsAttention(status)]).toEqual(['offline', false]);
    }
    await door.set('open');
    context.skip(2 * HOUR);
    expect(statesOf((await sweep(context)).status.deliveries)).toEqual({ any: 'ready', prod: 'ready' });
    expect(await delivered()).toEqual(['any', 'prod']);
  });
});
