# A deploy token for each production cluster. A CI job reads its kubeconfig from Secrets Manager:
#   aws secretsmanager get-secret-value --secret-id ci/CLUSTER/kubeconfig --query SecretString --output text
# A stack must be allowed such names: add "ci/" to secretPrefixes in cdk.json.
version: 1
settings: { rights: minimal }
credentials:
  deployer:
    clusters: env=prod
    serviceAccountToken:
      namespace: ci
      name: deployer
      create: true
      bindings: [{ clusterRole: edit, namespaces: [web] }]
    # No overlap: a job that read the token before a renewal can use it until it expires.
    ttl: 12h
    mirror:
      name: 'ci/{{cluster}}/kubeconfig'
      field: kubeconfig
