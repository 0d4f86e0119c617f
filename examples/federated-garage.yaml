# One Garage spans several sites, and its nodes share their tokens. Mint in the hub, where the root token stays,
# and give every site a token that can only look.
version: 1
settings: { rights: minimal }
credentials:
  garage-monitor:
    clusters: role=hub
    garageAdminToken:
      # By port-forward, so the admin API need not be exposed.
      service: { namespace: storage, name: garage, port: 3903 }
      adminTokenSecretRef: { namespace: storage, name: garage-admin, key: admin-token }
      scope: [GetClusterHealth, GetClusterStatus, ListBuckets]
    ttl: 7d
    overlap: 1d
secrets:
  garage-monitor:
    from: garage-monitor
    clusters: '*'
    metadata: { namespace: storage, name: garage-monitor }
    data: { admin-token: '{{fields.token}}' }
