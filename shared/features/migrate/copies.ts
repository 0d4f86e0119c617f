import { refText, SECRET, secretFields, type KubeObject } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';

/** Helm's records are compressed, nothing logs in with one, and they can be more than a list may hold. */
const ALL_BUT_HELM = 'type!=helm.sh/release.v1';

/** The token, and the base64 that any text with it in contains, such as the `auth` of a pull Secret. */
function spellingsOf(token: string): string[] {
  const encoded = [0, 1, 2].map((skipped) => Buffer.from(token.slice(skipped)).toString('base64').slice(0, -4));
  return [token, ...encoded];
}

/** The hub's Secrets, of whatever type, that hold the token of `source`, such as a kubeconfig for Flux. */
export async function copiesIn(hub: ClusterContext, source: KubeObject, token: string): Promise<string[]> {
  const secrets = await hub.once('all Secrets', () => hub.kube.list(SECRET, { fieldSelector: ALL_BUT_HELM }));
  const spellings = spellingsOf(token);
  const holdsIt = (value: string | Uint8Array): boolean => {
    const text = typeof value === 'string' ? value : Buffer.from(value).toString('latin1');
    return spellings.some((spelling) => text.includes(spelling));
  };
  return secrets
    .filter(
      (secret) => secret.metadata.uid !== source.metadata.uid && Object.values(secretFields(secret)).some(holdsIt),
    )
    .map(({ metadata }) => refText(metadata));
}
