# Argo CD in the hub gets a cluster Secret for each workload cluster, with a token that rotates.
version: 1
settings: { rights: minimal }
credentials:
  argo:
    clusters: role=workload
    serviceAccountToken:
      namespace: kube-system
      name: argocd-manager
      create: true
      bindings: [{ clusterRole: admin, namespaces: [web] }]
    # Renewed daily, and good for six more days if renewals stop.
    ttl: 7d
    renewAt: 24h
    # The earlier token is revoked an hour after its replacement, once the hub holds the new one.
    overlap: 1h
secrets:
  argo-clusters:
    from: argo
    clusters: role=hub
    metadata: { namespace: argocd, name: 'cluster-{{sourceCluster}}' }
    format: argoCd
    argoCd: { name: '{{sourceCluster}}', namespaces: [web], clusterResources: false }
