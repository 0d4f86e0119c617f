# cert-manager renews a wildcard certificate in the hub. Google's load balancer gets each new one through
# Config Connector, with no gap.
version: 1
settings: { rights: minimal }
credentials:
  wildcard:
    clusters: role=hub
    kubernetesSecret: { namespace: certs, name: wildcard-tls }
certificates:
  storefront:
    from: wildcard
    clusters: role=hub
    namespace: infra
    location: global
    projectRef: { external: demo }
    mapEntries: [storefront]
