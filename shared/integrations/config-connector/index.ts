import { READ_VERBS, WRITE_VERBS } from '../../model/kube.ts';
import { deliveryExposer, readingSecret } from '../../ports/exposure.ts';
import type { Integration } from '../../ports/integration.ts';
import { certificates } from './delivery.ts';
import { adoptedCertificates } from './finder.ts';

export const configConnector: Integration = {
  deliveries: [certificates],
  finders: [adoptedCertificates],
  // The key is in a Secret that is named as the certificate in force is.
  exposers: [
    deliveryExposer(certificates, ({ namespace }, id) => [readingSecret({ namespace, name: id?.split('/')[1] })]),
  ],
  rights: {
    'certificatemanager.cnrm.cloud.google.com': {
      certificatemanagercertificates: WRITE_VERBS,
      certificatemanagercertificatemapentries: [...READ_VERBS, 'patch'],
    },
  },
};
