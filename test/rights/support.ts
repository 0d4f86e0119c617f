import { expect } from '@jest/globals';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { startCluster, startEtcd } from '../../lab/servers/kubernetes.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { visit } from '../../shared/features/commands/visit.ts';
import { WORKLOADS } from '../../shared/integrations/kubernetes/secrets/rollout.ts';
import { NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { ANCHOR_TYPE, ownerLabels } from '../../shared/model/marks.ts';
import { BRISK } from '../support/deliveries.ts';
import { deployment, eventually, lab } from '../support/lab.ts';

/** A deployment under `rights: minimal`, with namespaces of its own in one cluster. */
export async function confinedIn(clusterName = 'hub', uses = [], open = deployment) {
  const wheel = await open();
  const cluster = wheel.clusters[clusterName];
  const at = (use) => `${wheel.namespace}-${use}`;
  const makeNamespace = (use) => cluster.kube.create(NAMESPACE, { metadata: { name: at(use) } });
  await Promise.all(uses.map(makeNamespace));
  return {
    ...wheel,
    cluster,
    at,
    makeNamespace,
    configure: ({ settings = {}, ...rest }) =>
      wheel.configure({ settings: { ...BRISK, rights: 'minimal', ...settings }, ...rest }),
    add: () => addCluster(wheel.context, clusterName, cluster.login, {}),
    addByCli: () => wheel.cli(['clusters', 'add', clusterName, '--kubeconfig', cluster.kubeconfigFile]),
    /** The stored login, in the hands of someone who also knows how to bind it in a namespace. */
    steal: async (name = clusterName) => (await visit(wheel.deps, name)).connection.kube,
    /** Runs until all is ready. */
    converged: () =>
      eventually(async () => {
        const status = await wheel.run({ resync: true });
        const { clusters, slots, deliveries } = status;
        expect([...clusters, ...slots, ...deliveries].filter(({ state }) => state !== 'ready')).toEqual([]);
        return status;
      }),
  };
}

/** For a test that writes to every namespace. `hub` is then an API server that no other test has. */
export async function withOwnHub(use) {
  const ground = { bin: lab().bin, folder: mkdtempSync(join(lab().folder, 'own-')) };
  const etcd = await startEtcd(ground);
  const hub = await startCluster(ground, etcd.url, 'hub');
  try {
    await use(() => openDeployment({ ...lab(), clusters: { ...lab().clusters, hub: hub.access } }));
  } finally {
    await hub.stop();
    await etcd.stop();
  }
}

/** With no pods to wait for, each rollout ends at once. */
export function makeDeployment(kube, namespace, name) {
  const template = { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  const spec = { replicas: 0, selector: { matchLabels: { app: name } }, template };
  return kube.create(WORKLOADS.deployment, { metadata: { namespace, name }, spec });
}

export function anchorManifest({ deps }, namespace, changes = {}, metadata = {}) {
  const name = `tokenwheel-${deps.newId()}`;
  const labels = ownerLabels(deps.deployment);
  return { type: ANCHOR_TYPE, metadata: { namespace, name, labels, ...metadata }, ...changes };
}

export async function mintByHand(kube, account, expirationSeconds, bound = undefined) {
  const boundObjectRef = bound && { apiVersion: 'v1', kind: SECRET.kind, name: bound.name, uid: bound.uid };
  const request = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    spec: { expirationSeconds, boundObjectRef },
  };
  return (await kube.ask(SERVICE_ACCOUNT, request, { ...account, subresource: 'token' })).status.token;
}

/** `allowed`, or the status of the refusal. */
export function fateOf(call) {
  return call.then(
    () => 'allowed',
    (error) => error.status ?? error.message,
  );
}
