# The platform's file. Each team has a folder of its own, which needs no administrator's review.
# A stack must be allowed the registry's secret: add "platform/" to secretPrefixes in cdk.json.
version: 1
settings: { rights: minimal }
include: ['platform/*.yaml']
teams:
  web:
    files: ['teams/web/*.yaml']
    clusters: env=prod
    namespaces: [shop, 'shop-*']
    roles: [view, deployer]
    from: [registry]
    maxTtl: 12h
