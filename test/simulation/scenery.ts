// What every simulated world has before tokenwheel comes.

export const NAMESPACES = ['apps', 'ci'];
export const READ_FROM_CLUSTER = { namespace: 'ci', name: 'wildcard-tls' };
export const READ_FROM_AWS = { name: 'shared/registry' };
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
export const WORKLOAD = { namespace: 'apps', name: 'web' };
