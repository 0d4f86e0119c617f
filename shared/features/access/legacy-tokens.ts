import { matchesGlob } from '../../lib/glob.ts';
import { SECRET } from '../../model/kube.ts';
import { readingSecret, type Exposure } from '../../ports/exposure.ts';
import type { Kube } from '../../ports/services/kube.ts';

const TOKEN_SECRETS = 'type=kubernetes.io/service-account-token';
const ACCOUNT = 'kubernetes.io/service-account.name';

/** The Secrets that hold a never-expiring token of one of these accounts, which may be globs. */
export async function legacyTokensOf(kube: Kube, namespace: string, accounts: readonly string[]): Promise<Exposure[]> {
  const secrets = await kube.list(SECRET, { namespace, fieldSelector: TOKEN_SECRETS });
  return secrets
    .filter(({ metadata }) => accounts.some((account) => matchesGlob(account, metadata.annotations?.[ACCOUNT] ?? '')))
    .map(({ metadata: { name } }) => ({ ...readingSecret({ namespace, name }), gives: 'mint' }));
}
