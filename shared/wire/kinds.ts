import { certificates } from '../deliveries/certificates.ts';
import { secrets } from '../deliveries/secrets.ts';
import { argoCd } from '../finders/argo-cd.ts';
import { adoptedCertificates } from '../finders/certificates.ts';
import { clusterApi } from '../finders/cluster-api.ts';
import { eksClusters } from '../finders/eks.ts';
import { fleetClusters } from '../finders/fleet-clusters.ts';
import { fleetRegistrations } from '../finders/fleet-registrations.ts';
import { fleetTokens } from '../finders/fleet-tokens.ts';
import { garageAdminTokens } from '../finders/garage-admin-token.ts';
import type { Kinds } from '../model/config.ts';
import { fleetRegistrationToken } from '../sources/fleet-registration-token.ts';
import { fleetTokenValues } from '../sources/fleet-values.ts';
import { garageAdminToken } from '../sources/garage-admin-token.ts';
import { garageClusterToken } from '../sources/garage-cluster-token.ts';
import { kubernetesSecret } from '../sources/kubernetes-secret.ts';
import { ownAccess } from '../sources/own-access.ts';
import { secretsManager } from '../sources/secrets-manager.ts';
import { serviceAccountToken } from '../sources/service-account-token.ts';

/** A new kind is one file, and one line here. */
export const kinds: Kinds = {
  sources: [
    serviceAccountToken,
    garageAdminToken,
    fleetRegistrationToken,
    kubernetesSecret,
    secretsManager,
    garageClusterToken,
    fleetTokenValues,
  ],
  deliveries: [secrets, certificates],
  finders: [
    clusterApi,
    fleetClusters,
    argoCd,
    eksClusters,
    garageAdminTokens,
    fleetTokens,
    fleetRegistrations,
    adoptedCertificates,
  ],
  access: ownAccess,
};
