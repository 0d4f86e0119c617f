import { expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { audit } from '../../shared/features/leaks/audit.ts';
import { migrate } from '../../shared/features/migrate/migrate.ts';
import { claimsOf } from '../../shared/model/formats/jwt.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { CLUSTER_ROLE_BINDING, NAMESPACE, SECRET, secretFields, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { clusterSecret, legacyTokenSecret } from '../support/argo-cd.ts';
import { killedAfter } from '../support/interrupt.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

const [ACCOUNT, TOKEN_SECRET] = ['argocd-manager', 'argocd-manager-token'];

/** What `argocd cluster add` makes in a cluster. Gives the token. */
async function addAsArgoCdDoes({ kube }, namespace) {
  await kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: ACCOUNT } });
  await kube.create(CLUSTER_ROLE_BINDING, {
    metadata: { name: `${namespace}-${ACCOUNT}` },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', namespace, name: ACCOUNT }],
  });
  await kube.create(SECRET, legacyTokenSecret(namespace, ACCOUNT, TOKEN_SECRET));
  const token = await eventually(async () => (await secretTexts(kube, namespace, TOKEN_SECRET)).token ?? false);
  await eventually(() => kube.as(token).get(NAMESPACE, { name: namespace }));
  return token;
}

/** A stand-in for Argo CD. Again and again, it reads its Secrets and makes a call that needs rights with each. */
function startClient({ deps, clusters, namespace }) {
  const seen = { identities: new Set(), tokens: new Set(), failures: [] };
  const forever = new AbortController().signal;
  const use = async (secret) => {
    const { name, server, config } = secretFields(secret);
    const { bearerToken: token, tlsClientConfig } = JSON.parse(config);
    seen.identities.add(`${secret.metadata.uid} ${name} ${server} ${secret.metadata.labels.env}`);
    seen.tokens.add(token);
    const endpoint = { server, caCert: Buffer.from(tlsClientConfig.caData, 'base64').toString() };
    await (await deps.dial({ endpoint, token }, forever)).get(NAMESPACE, { name: namespace });
  };
  let running = true;
  const loop = (async () => {
    while (running) {
      try {
        const labelSelector = 'argocd.argoproj.io/secret-type=cluster';
        const secrets = await clusters.hub.kube.list(SECRET, { namespace, labelSelector });
        if (secrets.length !== 3) throw new Error(`there are ${secrets.length} cluster Secrets`);
        await Promise.all(secrets.map(use));
      } catch (error) {
        seen.failures.push(error.message);
      }
      await sleep(200);
    }
  })();
  return { seen, stop: () => ((running = false), loop) };
}

describeLab('migrate argo-cd', () => {
  test('moves three clusters to rotated tokens, while a client that keeps reading the Secrets is never refused', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters, context } = wheel;
    const { hub, edge, capped } = clusters;
    // Argo CD knows the hub by another name and address than tokenwheel does. The other two are not in the fleet.
    const logins = await Promise.all(
      [
        [capped, 'capped', capped.server],
        [edge, 'gke_demo_europe-west1_edge', edge.server],
        [hub, 'Management', hub.server.replace('127.0.0.1', 'localhost')],
      ].map(async ([cluster, name, server]) => {
        const login = { name, server, caCert: cluster.caCert, token: await addAsArgoCdDoes(cluster, namespace) };
        const rest = { metadata: { labels: { env: 'prod' } } };
        const { metadata } = await hub.kube.create(SECRET, clusterSecret(namespace, cluster.name, login, rest));
        return { ...login, cluster, uid: metadata.uid };
      }),
    );
    const value = formatKubeconfig('edge', { endpoint: edge.login.endpoint, token: logins[1].token });
    const flux = await hub.kube.create(SECRET, secretManifest(namespace, 'flux', { value }));
    const audited = async () =>
      (await audit(wheel.deps, { clusters: '*' })).clusterSecrets
        .filter((found) => found.namespace === namespace)
        .map(({ name, format, account, expires }) => `${name} ${format} ${account} ${expires}`);
    expect(await audited()).toEqual(
      ['capped argo-cd', 'edge argo-cd', 'flux kubeconfig', 'hub argo-cd'].map(
        (is) => `${is} ${namespace}/${ACCOUNT} never`,
      ),
    );
    await hub.kube.delete(SECRET, flux.metadata);

    const options = { tool: 'argo-cd', cluster: 'hub', namespace };
    const next = async (more = {}, as = context) =>
      (await migrate(as, { ...options, ...more })).secrets.map((each) => `${each.cluster} ${each.next}`);
    const all = (step) => ['capped', 'edge', 'hub'].map((cluster) => `${cluster} ${step}`);
    const cli = (...flags) => wheel.cli(['migrate', 'argo-cd', '--cluster', 'hub', '--namespace', namespace, ...flags]);
    const settings = { allowedServers: logins.map(({ server }) => server) };
    const client = startClient(wheel);
    try {
      expect(await cli('--confirm')).toMatchObject({
        code: 1,
        stdout: expect.stringMatching(/(blocked .*allowedServers[^]*){3}/),
      });
      await wheel.configure({ settings });
      expect(await next()).toEqual(all('takeOver'));

      await next({ confirm: true }, killedAfter(context, 'secrets', 'create')).catch(() => undefined);
      const printed = await cli('--confirm', '--config');
      expect([printed.code, printed.stdout + printed.stderr]).toEqual([0, expect.not.stringContaining('eyJ')]);
      for (const credential of Object.values(parse(printed.stdout).credentials))
        expect(credential).toMatchObject({ ttl: '7d', renewAt: '24h', overlap: '1h' });
      await wheel.configure({ settings, ...parse(printed.stdout) });
      expect(await next({ confirm: true })).toEqual(all('wait'));
      await wheel.run();
      expect(await next()).toEqual(all('revoke'));

      await next({ confirm: true }, killedAfter(context, 'kube', 'delete')).catch(() => undefined);
      expect(await next()).toEqual(all('revoke'));
      const last = await cli('--confirm');
      expect([last.code, last.stdout.match(/its token is refused \(401\)/g)?.length]).toEqual([0, 3]);
      expect(await next({ confirm: true })).toEqual(all('done'));

      // tokenwheel goes on without the legacy token, and so does the client.
      await rotate(context, { credential: 'argo-cd-edge' });
      await eventually(() => client.seen.tokens.size === 7);
    } finally {
      await client.stop();
    }

    expect(client.seen.failures).toEqual([]);
    expect([...client.seen.identities].sort()).toEqual(
      logins.map(({ uid, name, server }) => `${uid} ${name} ${server} prod`).sort(),
    );
    for (const { cluster, token } of logins) {
      expect(await wheel.accepts(token, cluster)).toBe(false);
      expect(await cluster.kube.get(SECRET, { namespace, name: TOKEN_SECRET })).toBeUndefined();
      const { bearerToken } = JSON.parse((await secretTexts(hub.kube, namespace, cluster.name)).config);
      expect(claimsOf(bearerToken)).toMatchObject({ subject: claimsOf(token).subject, expiresAt: expect.any(Number) });
      const events = await history(wheel.deps, { cluster: cluster.name });
      expect(events.filter(({ action }) => action === 'legacyTokenRefused')).toMatchObject([{ actor: context.actor }]);
    }
    expect(await audited()).toEqual([]);
  });

  /** Argo CD reaches `edge` with care. tokenwheel was given a kubeconfig that checks no certificate. */
  async function rotated() {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters, context } = wheel;
    const { hub, edge } = clusters;
    await wheel.register('edge', { login: { ...edge.login, endpoint: { server: edge.server, insecure: true } } });
    const token = await addAsArgoCdDoes(edge, namespace);
    const tlsClientConfig = { insecure: false, serverName: 'edge.lab.test', caData: btoa(edge.caCert) };
    const login = {
      name: 'Shop (EU)',
      server: edge.server,
      token,
      config: { tlsClientConfig, disableCompression: true },
    };
    const labels = { env: 'prod', 'example.com/canary': 'true' };
    const manifest = clusterSecret(namespace, 'edge', login, { metadata: { labels } });
    const scope = { project: btoa('shop'), namespaces: btoa('web, db'), clusterResources: btoa('true') };
    const original = await hub.kube.create(SECRET, { ...manifest, data: { ...manifest.data, ...scope } });
    const options = { tool: 'argo-cd', cluster: 'hub', namespace, confirm: true };
    const printed = await wheel.cli(
      `migrate argo-cd --cluster hub --namespace ${namespace} --confirm --config`.split(' '),
    );
    await wheel.configure(parse(printed.stdout));
    await wheel.run();
    return { wheel, hub, edge, token, original, confirm: async () => (await migrate(context, options)).secrets[0] };
  }

  test('changes only the token, and its configuration rebuilds a deleted Secret', async () => {
    const { wheel, hub, original } = await rotated();
    const rebuild = async () => {
      await hub.kube.delete(SECRET, original.metadata);
      await wheel.run({ resync: true });
    };
    const renew = () => rotate(wheel.context, { credential: 'argo-cd-edge' });
    const { config, ...keys } = secretFields(original);
    for (const step of [() => undefined, renew, rebuild, renew]) {
      await step();
      const secret = await hub.kube.get(SECRET, original.metadata);
      const { config: now, ...rest } = secretFields(secret);
      const bearerToken = (await wheel.mirror('argo-cd-edge', 'edge')).token;
      expect([rest, JSON.parse(now)]).toEqual([keys, { ...JSON.parse(config), bearerToken }]);
      expect(secret.metadata.labels).toMatchObject(original.metadata.labels);
    }
  });

  test('leaves the legacy token while a Secret of any type holds it', async () => {
    const { wheel, hub, edge, token, confirm } = await rotated();
    const { namespace } = wheel;
    const auths = { 'registry.invalid': { auth: btoa(`user:${token}`) } };
    for (const [type, texts] of [
      ['cluster.x-k8s.io/secret', { value: formatKubeconfig('edge', { endpoint: edge.login.endpoint, token }) }],
      ['kubernetes.io/basic-auth', { password: token }],
      ['kubernetes.io/dockerconfigjson', { '.dockerconfigjson': JSON.stringify({ auths }) }],
      ['example.com/binary', { blob: Buffer.concat([Buffer.of(0xff), Buffer.from(token)]) }],
    ]) {
      const holder = await hub.kube.create(SECRET, secretManifest(namespace, 'holder', texts, { type }));
      expect([type, await confirm()]).toMatchObject([
        type,
        { next: 'wait', reason: expect.stringContaining(`also in ${namespace}/holder`) },
      ]);
      await hub.kube.delete(SECRET, holder.metadata);
    }
    expect(await wheel.accepts(token, edge)).toBe(true);
    expect(await confirm()).toMatchObject({ next: 'done' });
  });
});
