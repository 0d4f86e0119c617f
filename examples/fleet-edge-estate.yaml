# Shops register with Fleet as they are installed, with a token that lasts a day:
#   tokenwheel get fleet-join --field values > values.yaml
version: 1
settings:
  rights: minimal
  # A shop that is switched off is `offline`, and raises no alarm.
  mayBeOffline: role=shop
credentials:
  fleet-join:
    clusters: role=hub
    fleetRegistrationToken: { namespace: shops }
    ttl: 24h
adopt:
  # Show who has asked to join, flag those that are stuck, and delete the requests that nothing needs.
  - { kind: ClusterRegistration, clusters: role=hub, namespaces: [shops], sweep: true }
