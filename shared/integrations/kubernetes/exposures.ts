import { deliveryExposer, mintingFor, readingSecret, sourceExposer, type Exposer } from '../../ports/exposure.ts';
import { secrets } from './secrets/delivery.ts';
import { kubernetesSecret } from './secrets/source.ts';
import { serviceAccountToken } from './tokens/service-account-token.ts';

export const exposers: readonly Exposer[] = [
  // An anchor holds no token, so reading one gives nothing.
  sourceExposer(serviceAccountToken, ({ namespace, name }) => [mintingFor(namespace, name)]),
  sourceExposer(kubernetesSecret, (secret) => [readingSecret(secret)]),
  deliveryExposer(secrets, (place) => [readingSecret(place)]),
];
