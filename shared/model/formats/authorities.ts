// Bundles of certificate authorities, as a cluster announces them and as a kubeconfig holds them. All pure.
import type { X509Certificate } from 'node:crypto';
import { digest } from '../../lib/hash.ts';
import { chainOf } from './certificate.ts';

export function idOfAuthority({ fingerprint256 }: X509Certificate): string {
  return digest(fingerprint256);
}

/** By its key, which stays when an authority's certificate is renewed. */
export function shareAnAuthority(one: string, other: string): boolean {
  const others = chainOf(other);
  return chainOf(one).some(({ publicKey }) => others.some((each) => each.publicKey.equals(publicKey)));
}

/** When the last of them expires. */
export function endOfBundle(bundle: string): number | undefined {
  const ends = chainOf(bundle).map(({ validTo }) => Date.parse(validTo));
  return ends.length > 0 ? Math.max(...ends) : undefined;
}

/**
 * `trusted` with all that is `announced`, less those of the rest that are `withdrawn`. It stays as it is, to the byte,
 * if that changes nothing, or if the two have no authority in common.
 */
export function followedBundle(
  trusted: string,
  announced: string,
  isWithdrawn: (authority: X509Certificate) => boolean,
): string {
  if (!shareAnAuthority(trusted, announced)) return trusted;
  const before = chainOf(trusted);
  const after = new Map(
    [...before.filter((each) => !isWithdrawn(each)), ...chainOf(announced)].map((each) => [idOfAuthority(each), each]),
  );
  const known = new Set(before.map(idOfAuthority));
  if (after.size === known.size && [...after.keys()].every((id) => known.has(id))) return trusted;
  return [...after.keys()]
    .sort()
    .map((id) => after.get(id)?.toString())
    .join('');
}

/** Someone else's bundle for the cluster that `ours` is for. Only at our own address do we know what is no longer needed. */
export function importedBundle(theirs: string, ours: string, isSameServer: boolean): string {
  const oldest = Math.min(...chainOf(ours).map(({ validFrom }) => Date.parse(validFrom)));
  return followedBundle(theirs, ours, ({ validFrom }) => isSameServer && Date.parse(validFrom) < oldest);
}
