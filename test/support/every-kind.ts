/** A configuration for the cluster `hub` that uses every kind. Each use has the namespace that `at` gives it. */
export function everyKind(at, { garageUrl = 'https://garage.invalid' } = {}) {
  const clusters = ['hub'];
  const scope = ['ListBuckets'];
  const root = (use) => ({ namespace: at(use), name: 'root' });
  const adopt = (kind, use, more) => ({ kind, clusters, namespaces: [at(use)], ...more });
  const discover = (kind, use) => ({ kind, cluster: 'hub', namespaces: [at(use)] });
  const bindings = [
    { clusterRole: 'edit', namespaces: [at('bound')] },
    { clusterRole: 'system:discovery', clusterWide: true },
  ];
  return {
    clusters: { held: { kubeconfigSecret: { cluster: 'hub', namespace: at('held'), name: 'edge' } } },
    credentials: {
      account: { clusters, serviceAccountToken: { namespace: at('account'), name: 'ci', create: true, bindings } },
      audience: { clusters, serviceAccountToken: { namespace: at('audience'), name: 'default', audiences: ['vault'] } },
      garage: {
        clusters,
        garageAdminToken: {
          service: { namespace: at('garage'), name: 'garage' },
          adminTokenSecretRef: root('garage'),
          scope,
        },
      },
      garageByUrl: { clusters, garageAdminToken: { adminUrl: garageUrl, adminTokenSecretRef: root('url'), scope } },
      fleet: { clusters, fleetRegistrationToken: { namespace: at('fleet') } },
      pair: { clusters, kubernetesSecret: { namespace: at('pair'), name: 'pair' } },
    },
    secrets: {
      plain: {
        from: 'account',
        metadata: { namespace: at('plain'), name: 'app' },
        restart: ['deployment/web', 'statefulset/web', 'daemonset/web'],
      },
      immutable: { from: 'account', metadata: { namespace: at('immutable'), name: 'app' }, immutable: true },
      generated: { from: 'account', metadata: { namespace: at('generated'), generateName: 'app-' } },
      legacy: {
        clusters,
        type: 'kubernetes.io/service-account-token',
        metadata: {
          namespace: at('legacy'),
          name: 'token',
          annotations: { 'kubernetes.io/service-account.name': 'default' },
        },
      },
    },
    certificates: {
      edge: {
        from: 'pair',
        namespace: at('certificate'),
        projectRef: { external: 'projects/demo' },
        mapEntries: ['www'],
      },
    },
    discover: [discover('clusterApi', 'capi'), discover('fleet', 'workspace'), discover('argoCd', 'argo')],
    adopt: [
      adopt('GarageAdminToken', 'managed', { mode: 'manage', scope }),
      adopt('GarageAdminToken', 'operated', { sweep: true }),
      adopt('ClusterRegistrationToken', 'tokens', { sweep: true }),
      adopt('ClusterRegistration', 'registrations', { sweep: true }),
      adopt('CertificateManagerCertificate', 'watched'),
    ],
  };
}
