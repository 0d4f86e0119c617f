// What every simulated world has before tokenwheel comes.

export const NAMESPACES = ['apps', 'ci'];
/** Namespaces that come and go, and that a fan-out picks by this label or by their names. */
export const TEAM_NAMESPACES = ['team-a', 'team-b', 'team-c'];
export const TEAM_LABEL = 'team';
/** What the role `edit` grants, among other things. */
export const EDITING = { verb: 'get', group: '', resource: 'pods' };
export const SPENT_PREFIX = 'spent-';
export const READ_FROM_CLUSTER = { namespace: 'ci', name: 'wildcard-tls' };
export const READ_FROM_AWS = { name: 'shared/registry' };
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' };
export const WORKLOAD = { namespace: 'apps', name: 'web' };
export const READ_KEY_PAIR = { namespace: 'ci', name: 'site-tls' };
export const GARAGE = { adminUrl: 'https://garage.invalid:3903', scope: ['ListBuckets'] };
export const GARAGE_ADMIN = { namespace: 'apps', name: 'garage-admin' };

const GOOGLE = 'certificatemanager.cnrm.cloud.google.com/v1beta1';
export const CERTIFICATES = {
  apiVersion: GOOGLE,
  kind: 'CertificateManagerCertificate',
  plural: 'certificatemanagercertificates',
};
export const MAP_ENTRIES = {
  apiVersion: GOOGLE,
  kind: 'CertificateManagerCertificateMapEntry',
  plural: 'certificatemanagercertificatemapentries',
};
export const MAP_ENTRY = { namespace: 'ci', name: 'entry' };

/** What people have made in the hub for tokenwheel to adopt, by the slot that each becomes. */
export const ADOPTED = {
  'GarageAdminToken/apps/backup': { namespace: 'apps', name: 'backup' },
  'ClusterRegistrationToken/ci/by-hand': { namespace: 'ci', name: 'by-hand' },
};
export type Adopted = keyof typeof ADOPTED;

/** Where the kubeconfigs of configured clusters are. */
export const KUBECONFIGS = 'platform/';

export const CREW_LIMITS = {
  namespaces: NAMESPACES,
  accounts: NAMESPACES.flatMap((namespace) => [`${namespace}/deployer`, `${namespace}/builder`]),
  roles: ['edit'],
  secretPrefix: 'renamed/',
};

/** A second name for the twin `edge`. */
export const SECOND_NAME = 'annex';
