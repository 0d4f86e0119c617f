import { READ_VERBS, WRITE_VERBS } from '../../model/kube.ts';
import type { Integration } from '../../ports/integration.ts';
import { exposers } from './exposures.ts';
import { hubConnector } from './hub/connector.ts';
import { secrets } from './secrets/delivery.ts';
import { kubernetesSecret } from './secrets/source.ts';
import { ownAccess } from './tokens/own-access.ts';
import { serviceAccountToken } from './tokens/service-account-token.ts';

export const kubernetes: Integration = {
  sources: [serviceAccountToken, kubernetesSecret],
  deliveries: [secrets],
  connectors: [hubConnector],
  exposers,
  ownAccess,
  rights: {
    '': {
      secrets: WRITE_VERBS,
      serviceaccounts: WRITE_VERBS,
      namespaces: READ_VERBS,
      // Safeguard: our own role has the rights that a pass needs.
      'serviceaccounts/token': ['create'],
      pods: ['list'],
    },
    apps: { deployments: ['get', 'patch'], statefulsets: ['get', 'patch'], daemonsets: ['get', 'patch'] },
    'authentication.k8s.io': { tokenreviews: ['create'] },
    'rbac.authorization.k8s.io': {
      rolebindings: WRITE_VERBS,
      clusterrolebindings: WRITE_VERBS,
      roles: [...READ_VERBS, 'bind'],
      clusterroles: [...READ_VERBS, 'bind'],
    },
  },
};
