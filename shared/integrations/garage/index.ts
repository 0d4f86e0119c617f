import { READ_VERBS } from '../../model/kube.ts';
import { readingSecret, sourceExposer } from '../../ports/exposure.ts';
import type { Integration } from '../../ports/integration.ts';
import { garageAdminToken } from './admin-token.ts';
import { garageClusterToken } from './cluster-token.ts';
import { garageAdminTokens } from './finder.ts';

export const garage: Integration = {
  sources: [garageAdminToken, garageClusterToken],
  finders: [garageAdminTokens],
  exposers: [
    // Whoever reads the token that tokenwheel mints with can mint too.
    sourceExposer(garageAdminToken, ({ adminTokenSecretRef }) => [
      { ...readingSecret(adminTokenSecretRef), gives: 'mint' },
    ]),
  ],
  rights: {
    '': { services: ['get'], pods: ['list'], 'pods/portforward': ['get', 'create'] },
    'garage.rajsingh.info': {
      garageadmintokens: [...READ_VERBS, 'patch', 'delete'],
      'garageadmintokens/status': ['patch'],
      garageclusters: READ_VERBS,
    },
  },
};
