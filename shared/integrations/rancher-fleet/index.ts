import { READ_VERBS } from '../../model/kube.ts';
import type { Integration } from '../../ports/integration.ts';
import { exposers } from './exposures.ts';
import { fleetClusters } from './find-clusters.ts';
import { fleetRegistrations } from './find-registrations.ts';
import { fleetTokens } from './find-tokens.ts';
import { fleetRegistrationToken } from './registration-token.ts';
import { fleetTokenValues } from './token-values.ts';

export const rancherFleet: Integration = {
  sources: [fleetRegistrationToken, fleetTokenValues],
  finders: [fleetClusters, fleetTokens, fleetRegistrations],
  exposers,
  rights: {
    'fleet.cattle.io': {
      clusterregistrationtokens: [...READ_VERBS, 'create', 'delete'],
      clusterregistrations: [...READ_VERBS, 'delete'],
      clusters: READ_VERBS,
    },
  },
};
