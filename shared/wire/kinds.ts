import { secrets } from '../deliveries/secrets.ts';
import type { Kinds } from '../model/config.ts';
import { kubernetesSecret } from '../sources/kubernetes-secret.ts';
import { ownAccess } from '../sources/own-access.ts';
import { secretsManager } from '../sources/secrets-manager.ts';
import { serviceAccountToken } from '../sources/service-account-token.ts';

/** A new kind is one file, and one line here. */
export const kinds: Kinds = {
  sources: [serviceAccountToken, kubernetesSecret, secretsManager],
  deliveries: [secrets],
  finders: [],
  access: ownAccess,
};
