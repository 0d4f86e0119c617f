import { apply } from '../../shared/features/apply/apply.ts';
import { addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { CLUSTER_ROLE, NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';
import { secretManifest } from '../support/objects.ts';
import { tree } from './files.ts';

// A fleet in which much that is not the team's lies in and around its limits. What it must not see says "canary".

export const ROLE = { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' };
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
const NAMESPACES = ['web', 'web-2', 'webshop', 'api'];

const token = (name, more = {}) => ({
  clusters: '*',
  serviceAccountToken: {
    namespace: 'web',
    name,
    create: true,
    bindings: [{ clusterRole: 'edit', namespaces: ['web'] }],
  },
  ...more,
});
const delivery = (from, name, more = {}) => ({
  from,
  clusters: ['prod'],
  metadata: { namespace: 'web', name },
  ...more,
});

export const PLATFORM = {
  version: 1,
  credentials: {
    admin: token('admin', { clusters: ['prod'], mirror: { name: 'web/admin/{{cluster}}' } }),
    root: { secretsManager: { name: 'platform/root' } },
    shared: { secretsManager: { name: 'platform/shared' } },
    'api-ci': token('api'),
  },
  secrets: {
    admin: delivery('admin', 'admin'),
    named: delivery('root', '{{cluster}}-admin'),
    'api-ci': delivery('api-ci', 'api'),
  },
  webhooks: { ci: { secret: 'web/hook' } },
  teams: {
    web: {
      files: ['web.yaml'],
      clusters: 'env=prod',
      namespaces: ['web', 'web-*'],
      accounts: ['web/ci'],
      roles: ['view', 'edit', 'deployer'],
      readers: ['arn:aws:iam::111122223333:role/web-*'],
      sources: ['serviceAccountToken', 'kubernetesSecret', 'secretsManager'],
      secretPrefix: 'web/',
      from: ['shared'],
      maxTtl: '24h',
    },
    api: { clusters: ['prod'], namespaces: ['api', 'web'], roles: ['edit'] },
  },
};

/** Entries that the administrators drop just as the team starts, and whose objects stay for `removeAfter`. */
const EARLIER = {
  ...PLATFORM,
  credentials: { ...PLATFORM.credentials, old: token('old', { clusters: ['prod'], mirror: { name: 'web/old/prod' } }) },
  secrets: {
    ...PLATFORM.secrets,
    old: delivery('old', 'old'),
    kept: delivery('root', 'kept', { onRemove: 'keep', data: { a: 'b' } }),
  },
};

function furnish({ name, objects }) {
  for (const namespace of NAMESPACES)
    objects.create(NAMESPACE, { metadata: { name: namespace, labels: { team: 'x' } } });
  for (const namespace of [...NAMESPACES, 'kube-system']) {
    const open = name === 'prod' && ['web', 'web-2'].includes(namespace);
    objects.create(SECRET, secretManifest(namespace, 'plain', { key: open ? 'fine' : 'canary' }));
    const type = 'kubernetes.io/service-account-token';
    const metadata = { annotations: { 'kubernetes.io/service-account.name': 'operator' } };
    objects.create(SECRET, secretManifest(namespace, 'legacy', { token: 'canary' }, { type, metadata }));
    for (const account of ['ci', 'operator'])
      objects.create(SERVICE_ACCOUNT, { metadata: { namespace, name: account } });
    for (const role of ['deployer', 'owner']) objects.create(ROLE, { metadata: { namespace, name: role } });
    const spec = { paused: true, selector: { matchLabels: { app: 'app' } }, template: {} };
    objects.create(DEPLOYMENT, { metadata: { namespace, name: 'app' }, spec });
  }
}

const earlier = tree({ 'main.yaml': EARLIER }).load().document;

/** The same each time. `teamWrites` applies the platform's file with this one of the team's. */
export async function scene() {
  const fleet = await inMemory({}, { names: [] });
  const { deps, context, clusters } = fleet;
  for (const env of ['prod', 'dev']) {
    clusters[env] = deps.addCluster(env);
    furnish(clusters[env]);
    const labels = { env, system: 'kube-system', suffix: 'shop', tenant: 'web-2', tool: 'tokenwheel' };
    await addClusterAsIs(context, env, parseKubeconfig(clusters[env].kubeconfig), labels);
  }
  const texts = { 'platform/root': 'canary', 'web/hook': 'canary', 'platform/shared': 'fine', 'web/config': 'fine' };
  for (const [name, text] of Object.entries(texts))
    await deps.secrets.create({ name, text, versionId: '0'.repeat(32), tags: {} });
  await apply(context, earlier);
  await fleet.run();
  return {
    ...fleet,
    async teamWrites(file, platform = PLATFORM) {
      await apply(context, tree({ 'main.yaml': platform, 'web.yaml': file }).load().document);
      return fleet.run();
    },
  };
}
