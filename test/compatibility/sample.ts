import { ConfigConnector } from '../../lab/integrations/config-connector/stand-in.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { saveJob, savePayload } from '../../shared/core/requests/job-store.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addCluster, addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { pause, rotate } from '../../shared/features/credentials/orders.ts';
import { admitOffers } from '../../shared/features/join/admit.ts';
import { offerToJoin } from '../../shared/features/join/offer.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { MAP_ENTRY } from '../../shared/integrations/config-connector/resources.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER } from '../../shared/integrations/garage/resources.ts';
import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { DAY, HOUR, MINUTE } from '../../shared/model/duration.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { jobKey } from '../../shared/model/messages/job.ts';
import { encoded, resync } from '../support/deliveries.ts';
import { newStage, sendHook } from './stored.ts';

const namespace = 'default';
const projectRef = { external: 'projects/demo' };
const inHub = { clusters: ['hub'] };

function configOf({ garage, clusters }) {
  const serviceAccountToken = { namespace, name: 'deployer', create: true };
  const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
  return {
    version: 1,
    settings: { join: true, allowedServers: ['https://*.invalid'], mayBeOffline: ['away'] },
    credentials: {
      deployer: {
        clusters: ['hub', 'edge', 'away'],
        serviceAccountToken: { ...serviceAccountToken, bindings },
        overlap: '4h',
        mirror: {
          tags: { team: 'ci' },
          kmsKeyId: 'alias/ci',
          readers: ['arn:aws:iam::444455556666:role/ci'],
          replicas: [{ region: 'us-west-2' }],
        },
      },
      plain: { ...inHub, serviceAccountToken, mirror: { name: 'ci/{{cluster}}/plain', field: 'kubeconfig' } },
      paused: { ...inHub, serviceAccountToken },
      storage: { ...inHub, garageAdminToken: garage.sourceIn(clusters.hub) },
      fleet: { ...inHub, fleetRegistrationToken: { namespace } },
      keystore: { ...inHub, kubernetesSecret: { namespace, name: 'keystore' } },
      registry: { secretsManager: { name: 'shared/registry' } },
    },
    secrets: {
      argo: { from: 'deployer', ...inHub, metadata: { name: 'cluster-{{sourceCluster}}' }, format: 'argoCd' },
      flux: { from: 'plain', clusters: ['edge'], metadata: { generateName: 'flux-' }, format: 'kubeconfig' },
      keystore: {
        from: 'keystore',
        metadata: { name: 'copy', labels: { team: 'ci' } },
        immutable: true,
        restart: ['deployment/web'],
      },
      once: {
        from: 'registry',
        ...inHub,
        metadata: { name: 'once' },
        dataWo: { user: '{{fields.user}}' },
        dataWoRevision: 1,
      },
    },
    // Managed, since a self-managed one would put a private key in the sample.
    certificates: {
      site: { ...inHub, namespace, projectRef, managed: { domains: ['example.com'] }, mapEntries: ['site'] },
    },
    discover: [{ kind: 'argoCd', cluster: 'hub', namespaces: [namespace] }],
    adopt: [
      {
        kind: 'GarageAdminToken',
        ...inHub,
        namespaces: [namespace],
        mode: 'manage',
        scope: ['ListBuckets'],
        adminUrl: garage.url,
      },
      { kind: 'ClusterRegistrationToken', ...inHub, namespaces: [namespace] },
      { kind: 'CertificateManagerCertificate', ...inHub, namespaces: [namespace] },
    ],
    webhooks: { ci: { secret: 'platform/ci-hook', allow: ['sync', 'rotate', 'revokeNow'] } },
  };
}

/** What other people have put in the hub. */
function furnish({ hub, found }) {
  const add = (resource, name, rest, labels = {}) =>
    hub.objects.create(resource, { metadata: { namespace, name, labels }, ...rest });
  add(SECRET, 'keystore', {
    data: encoded({ bytes: Buffer.from([0xff, 0, 0x80]), generation: 'theirs', text: '"é"\n' }),
  });
  const config = JSON.stringify({ bearerToken: found.adminToken });
  add(
    SECRET,
    'found',
    { data: encoded({ name: 'found', server: found.server, config }) },
    { 'argocd.argoproj.io/secret-type': 'cluster' },
  );
  const status = { observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1 };
  add(WORKLOADS.deployment, 'web', { spec: { template: {} }, status });
  add(MAP_ENTRY, 'site', { spec: { projectRef, mapRef: { name: 'map' }, certificatesRefs: [] } });
  add(GARAGE_CLUSTER, 'garage', {
    spec: { admin: { adminTokenSecretRef: { name: 'garage-admin', key: 'admin-token' } } },
  });
  add(GARAGE_ADMIN_TOKEN, 'backup', { spec: { clusterRef: { name: 'garage' } } });
  add(REGISTRATION_TOKEN, 'theirs', { spec: { ttl: '240h' } });
}

function offer({ deps }, token, cluster) {
  const clientID = cluster.objects.get(NAMESPACE, { name: 'kube-system' }).metadata.uid;
  const request = { clusterName: cluster.name, clientID, clientRandom: deps.newId(), clusterLabels: {} };
  return offerToJoin(deps, token, { ...request, kubeconfig: cluster.kubeconfig });
}

/** A deployment that has stored one of everything, with a request, an offer and a job still waiting. */
export async function makeSample() {
  const stage = newStage();
  const { deps, context, clusters } = stage;
  for (const name of ['hub', 'edge', 'away', 'found', 'joined', 'joining']) stage.addCluster(name);
  const loginTo = (name) => parseKubeconfig(clusters[name].kubeconfig);
  furnish(clusters);
  await deps.secrets.create({ name: 'shared/registry', text: '{"user":"ci"}', versionId: '0'.repeat(32), tags: {} });
  await addCluster(context, 'hub', loginTo('hub'), { role: 'hub' });
  for (const name of ['edge', 'away']) await addClusterAsIs(context, name, loginTo(name), { env: 'prod' });
  await apply(context, checkConfig(configOf(stage), 'sample', deps.kinds).document);
  const { token } = await createJoinToken(context, { ttl: DAY, uses: 3, labels: { env: 'test' } });
  await offer(stage, token, clusters.joined);
  await admitOffers(deps);

  const connector = new ConfigConnector(clusters.hub.kube(clusters.hub.adminToken), namespace);
  for (let turn = 0; turn < 4; turn++) {
    await resync(deps, 'hub');
    await connector.step();
  }
  await run(context);
  deps.clock.advance(HOUR);
  await rotate(context, { credential: 'deployer' });
  await pause(context, { credential: 'paused' });
  await sendHook(stage, 'done', { action: 'sync', clusters: ['edge'] });
  await sweep(context);

  clusters.away.down = true;
  await sendHook(stage, 'waiting', { action: 'rotate', clusters: ['away'], revokeNow: true });
  await run(context, { resync: true });
  await offer(stage, token, clusters.joining);
  const job = jobKey('ping', deps.newId());
  const args = await savePayload(deps, job, 'args', { args: null });
  await saveJob(deps, job, { actor: 'sample', state: 'waiting', until: deps.clock.now() + MINUTE, args, outcome: 0 });
  return stage;
}
