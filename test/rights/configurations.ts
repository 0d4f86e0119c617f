const PULL = { type: 'kubernetes.io/dockerconfigjson', data: { '.dockerconfigjson': '{"auths":{}}' } };

/** `has(p)` says whether a part is in. */
export function configurationOf(at, has, pick) {
  const some = (parts) => Object.fromEntries(Object.entries(parts).filter(([, part]) => part));
  const bindings = [
    has(0.8) && { clusterRole: pick(['view', 'edit']), namespaces: [at('bound')] },
    has(0.3) && { clusterRole: 'system:discovery', clusterWide: true },
  ].filter(Boolean);
  const account = { namespace: at('mint'), name: 'ci', create: true, bindings, audiences: pick([[], [], ['vault']]) };
  const team = has(0.7);
  const teamAccount = {
    namespace: at('team-a'),
    name: 'ci',
    create: true,
    bindings: [{ clusterRole: 'view', namespaces: [at('team-a')] }],
  };
  const restart = () => (has(0.6) ? ['deployment/web'] : []);
  return {
    settings: { removeAfter: '1ms', maxRemovals: 100 },
    teams: team ? { web: { clusters: '*', namespaces: [at('team-*')], roles: ['view'], maxTtl: '2h' } } : {},
    credentials: some({
      ci: { clusters: '*', ttl: pick(['1h', '24h', '7d']), serviceAccountToken: account },
      'web-ci': team && { clusters: '*', serviceAccountToken: teamAccount },
    }),
    secrets: some({
      app: has(0.8) && {
        from: 'ci',
        metadata: { namespace: at('named'), name: 'app' },
        immutable: pick([false, true]),
        restart: restart(),
      },
      each: has(0.6) && {
        from: 'ci',
        clusters: '*',
        metadata: {
          namespace: at('templated'),
          ...pick([{ name: 'app-{{sourceCluster}}' }, { generateName: 'app-' }]),
        },
      },
      pull: has(0.7) && {
        ...PULL,
        clusters: '*',
        namespaces: pick([[at('*')], ['named', 'mint', 'bound'].map(at)]),
        metadata: { name: 'pull' },
        serviceAccounts: has(0.6) ? ['puller'] : [],
      },
      'web-app': team &&
        has(0.8) && {
          from: 'web-ci',
          ...pick([
            { metadata: { namespace: at('team-a'), name: 'web' } },
            { metadata: { name: 'web' }, namespaces: [at('team-*')] },
          ]),
          restart: restart(),
        },
    }),
  };
}
