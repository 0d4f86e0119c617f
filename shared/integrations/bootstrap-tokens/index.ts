import { SECRET } from '../../model/kube.ts';
import { mintingBy, readingSecret, sourceExposer } from '../../ports/exposure.ts';
import type { Integration } from '../../ports/integration.ts';
import { bootstrapToken } from './source.ts';
import { refOf, TOKEN_NAMESPACE } from './token-secret.ts';
import { idOf } from './token.ts';

export const bootstrapTokens: Integration = {
  sources: [bootstrapToken],
  exposers: [
    sourceExposer(bootstrapToken, (_spec, generation) => [
      readingSecret({ namespace: TOKEN_NAMESPACE, name: generation && refOf(idOf(generation)).name }),
      mintingBy(SECRET, { namespace: TOKEN_NAMESPACE }),
    ]),
  ],
};
