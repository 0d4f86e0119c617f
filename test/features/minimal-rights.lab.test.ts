import { afterAll, expect, test } from '@jest/globals';
import { failuresIn } from '../../cli/output/plan.ts';
import { installCrds } from '../../lab/crds.ts';
import { ConfigConnector } from '../../lab/integrations/config-connector/stand-in.ts';
import { startGarageOperator } from '../../lab/integrations/garage/operator-stand-in.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { startRancherFleet } from '../../lab/integrations/rancher-fleet/stand-in.ts';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { startController } from '../../lab/stand-ins/controller.ts';
import { startKubelet } from '../../lab/stand-ins/kubelet.ts';
import { check } from '../../shared/features/check/check.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { rollback, rotate } from '../../shared/features/credentials/orders.ts';
import { audit } from '../../shared/features/leaks/audit.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { CAPI_CLUSTER } from '../../shared/integrations/cluster-api/finder.ts';
import { CERTIFICATE, MAP_ENTRY } from '../../shared/integrations/config-connector/resources.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER } from '../../shared/integrations/garage/resources.ts';
import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { FLEET_CLUSTER, REGISTRATION, REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { CLUSTER_ROLE, NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { BRISK } from '../support/deliveries.ts';
import { everyKind } from '../support/every-kind.ts';
import { base64, putSecret } from '../support/kubeconfigs.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

const running = [];
afterAll(() => Promise.all(running.map((each) => each.stop())));

async function newPair() {
  const { cert, key } = await issueCertificate(lab().bin, { name: 'example.com', days: 90 });
  return { 'tls.crt': cert, 'tls.key': key };
}

/** What each use in `everyKind` expects to find, and the stand-ins that serve it. */
async function furnish({ hub: { kube }, edge }, at, garage) {
  const make = (resource, use, name, spec) => kube.create(resource, { metadata: { namespace: at(use), name }, spec });
  const kubelet = await startKubelet(lab().bin, kube);
  running.push(kubelet);
  for (const use of ['garage', 'url', 'managed'])
    await putSecret(kube, at(use), 'root', { 'admin-token': garage.adminToken });
  for (const use of ['garage', 'managed'])
    await kubelet.expose({ namespace: at(use), name: 'garage', port: 3903 }, [{ target: garage.port }]);
  const admin = { adminTokenSecretRef: { name: 'root', key: 'admin-token' } };
  await make(GARAGE_CLUSTER, 'managed', 'garage', { replicas: 1, replication: { factor: 1 }, admin });
  const clusterRef = { name: 'garage' };
  await make(GARAGE_ADMIN_TOKEN, 'managed', 'app', { clusterRef });
  await make(GARAGE_ADMIN_TOKEN, 'operated', 'app', { clusterRef });
  await make(GARAGE_ADMIN_TOKEN, 'operated', 'spent', { clusterRef, expiration: '2020-01-01T00:00:00Z' });
  await make(REGISTRATION_TOKEN, 'tokens', 'theirs', { ttl: '2400h' });
  await make(MAP_ENTRY, 'certificate', 'www', {
    projectRef: { external: 'projects/demo' },
    mapRef: { name: 'map' },
    certificatesRefs: [],
  });
  await putSecret(kube, at('pair'), 'pair', await newPair());

  for (const [use, name] of [
    ['held', 'edge'],
    ['capi', 'by-capi-kubeconfig'],
    ['workspace', 'edge'],
  ])
    await putSecret(kube, at(use), name, { value: edge.kubeconfig });
  await make(CAPI_CLUSTER, 'capi', 'by-capi', {});
  await make(FLEET_CLUSTER, 'workspace', 'by-fleet', { kubeConfigSecret: 'edge' });
  const config = JSON.stringify({ bearerToken: edge.login.token, tlsClientConfig: { caData: base64(edge.caCert) } });
  await putSecret(
    kube,
    at('argo'),
    'by-argo',
    { server: edge.server, config },
    { 'argocd.argoproj.io/secret-type': 'cluster' },
  );

  // With no pods to wait for, each rollout ends at once.
  for (const [app, resource] of Object.entries(WORKLOADS)) {
    const template = {
      metadata: { labels: { app } },
      spec: { nodeSelector: { none: 'none' }, containers: [{ name: 'web', image: 'web' }] },
    };
    await make(resource, 'plain', 'web', {
      selector: { matchLabels: { app } },
      template,
      ...(app !== 'daemonset' && { replicas: 0 }),
    });
  }
  const connector = new ConfigConnector(kube, at('certificate'));
  running.push(
    startController(() => connector.step()),
    startGarageOperator(kube, at('operated'), GARAGE_ADMIN_TOKEN),
    ...['fleet', 'tokens'].map((use) =>
      startRancherFleet(kube, at(use), { apiServerURL: 'https://fleet.invalid', apiServerCA: '' }),
    ),
  );
}

describeLab('`rights: minimal`', () => {
  test('gives rights with which every feature works, from the first token to leaving', async () => {
    const wheel = await deployment();
    const { hub, edge } = wheel.clusters;
    const { kube } = hub;
    const { deps, context } = wheel;
    const garage = await startGarage(lab());
    running.push(garage);
    // A namespace for each use, so that one's rights cannot make up for what another's lack.
    const namespaces = new Set();
    const at = (use) => (namespaces.add(`${wheel.namespace}-${use}`), `${wheel.namespace}-${use}`);
    const settings = { ...BRISK, rights: 'minimal', allowedServers: [edge.server] };
    const config = { settings, ...everyKind(at, { garageUrl: garage.url }) };
    await wheel.configure(config);
    await Promise.all([...namespaces].map((name) => kube.create(NAMESPACE, { metadata: { name } })));
    await installCrds(
      kube,
      CAPI_CLUSTER,
      CERTIFICATE,
      MAP_ENTRY,
      GARAGE_ADMIN_TOKEN,
      GARAGE_CLUSTER,
      FLEET_CLUSTER,
      REGISTRATION,
      REGISTRATION_TOKEN,
    );
    await furnish(wheel.clusters, at, garage);

    const applyRights = async (...flags) =>
      hub.kubectl(['apply', '--server-side', '-f', '-'], (await wheel.cli(['rbac', 'hub', ...flags])).stdout);
    await applyRights();
    expect(await addCluster(context, 'hub', hub.login, {})).toMatchObject({
      rights: { external: true, mode: 'minimal' },
    });
    const role = await kube.get(CLUSTER_ROLE, { name: accessRoleName(deps.deployment) });

    const converged = () =>
      eventually(async () => {
        const status = await wheel.run({ resync: true });
        const all = [...status.clusters, ...status.slots, ...status.deliveries, ...status.findings];
        expect(
          all.filter(({ state, name, credential }) => state !== 'ready' && !(name ?? credential).endsWith('spent')),
        ).toEqual([]);
        return status;
      });
    // Before anything exists, so that every kind's first write is tried as a dry run.
    await eventually(async () => expect(failuresIn(await plan(deps))).toEqual([]));
    const { clusters, slots, deliveries } = await converged();
    expect([clusters.length, slots.length, deliveries.length]).toEqual([5, 10, 6]);
    // The others are reached with logins that the hub holds.
    const problems = (await check(deps)).clusters.flatMap((cluster) => cluster.problems.map(({ reason }) => reason));
    expect(problems).toEqual(Array(4).fill(expect.stringContaining("an identity that is not tokenwheel's own")));
    expect((await plan(deps)).steps).toMatchObject([
      { action: 'remove', objects: [{ name: `${at('operated')}/spent` }] },
    ]);

    await putSecret(kube, at('pair'), 'pair', await newPair());
    const asked = [
      await rotateAccess(context, { cluster: 'hub' }),
      await rotate(context, { credential: 'account' }),
      await rollback(context, { credential: 'account' }),
      ...(await Promise.all(
        ['audience', 'garage', 'garageByUrl', 'fleet'].map((credential) =>
          rotate(context, { credential, revokeNow: true }),
        ),
      )),
    ];
    expect(asked.filter(({ state }) => state === 'failing')).toEqual([]);
    await converged();
    const managed = await kube.get(GARAGE_ADMIN_TOKEN, { namespace: at('managed'), name: 'app' });
    await kube.delete(GARAGE_ADMIN_TOKEN, managed.metadata);
    await sweep(context);
    await converged();
    expect(await kube.list(GARAGE_ADMIN_TOKEN, { namespace: at('managed') })).toEqual([]);
    await eventually(async () =>
      expect(await kube.list(GARAGE_ADMIN_TOKEN, { namespace: at('operated') })).toHaveLength(1),
    );

    await applyRights('--audit');
    expect((await audit(deps)).unread).toEqual([]);
    await applyRights();
    // A hub cannot leave while other clusters are reached through it.
    await wheel.configure({ ...config, clusters: {}, discover: [] });
    await eventually(async () => expect((await sweep(context)).status.clusters).toMatchObject([{ name: 'hub' }]));
    // A certificate stays for as long as a map entry serves it.
    await kube.delete(MAP_ENTRY, (await kube.get(MAP_ENTRY, { namespace: at('certificate'), name: 'www' })).metadata);
    const { state, unfinished } = await removeCluster(context, 'hub', { confirm: async () => true });
    expect({ state, unfinished }).toEqual({ state: 'done', unfinished: [] });
    for (const use of ['account', 'plain', 'immutable', 'generated', 'certificate'])
      await eventually(async () => expect(await kube.list(SECRET, { namespace: at(use) })).toEqual([]));
    expect(await kube.list(SECRET, { namespace: role.metadata.name })).toEqual([]);
    expect(await kube.get(CLUSTER_ROLE, role.metadata)).toBeDefined();
  }, 400_000);
});
