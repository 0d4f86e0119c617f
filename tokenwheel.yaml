# yaml-language-server: $schema=dist/schema.json
#
# `npx cdk deploy` makes this the configuration; `npx tokenwheel validate tokenwheel.yaml` checks it offline.
# Register clusters with `tokenwheel clusters add NAME --kubeconfig FILE --label env=prod`.
version: 1

settings:
  # tokenwheel's login may do what this file needs, and no more: see docs/least-privilege.md.
  rights: minimal

credentials:
  # In every cluster: a token that can read the default namespace, renewed after about 16 hours.
  # It is kept in Secrets Manager as tokenwheel/credentials/viewer/<cluster>.
  viewer:
    clusters: '*'
    serviceAccountToken:
      namespace: default
      name: tokenwheel-viewer
      create: true
      bindings: [{ clusterRole: view, namespaces: [default] }]
    ttl: 24h

# POST /v1/hooks/ci, signed with the key in this secret, rotates on demand.
# webhooks:
#   ci: { secret: tokenwheel/hooks/ci, allow: [sync, rotate], credentials: [viewer] }
