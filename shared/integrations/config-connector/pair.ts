import { X509Certificate } from 'node:crypto';
import { timestamp } from '../../model/duration.ts';
import { isKeyOf } from '../../model/formats/certificate.ts';

/** Why a server could not present this chain with this key now, if it could not. */
export function pairFault(chain: readonly X509Certificate[], key: string, now: number): string | undefined {
  const [leaf, ...issuers] = chain;
  if (!leaf) return 'the certificate is not readable PEM';
  const broken = issuers.findIndex(
    (issuer, index) => !(chain[index]?.checkIssued(issuer) && chain[index].verify(issuer.publicKey)),
  );
  if (broken >= 0) {
    return `the chain is out of order: certificate ${broken + 2} did not sign certificate ${broken + 1}, and the leaf must come first`;
  }
  if (!isKeyOf(leaf, key)) return "the key is not the certificate's own, in unencrypted PEM";
  const [from, to] = [Date.parse(leaf.validFrom), Date.parse(leaf.validTo)];
  if (now < from) return `the certificate is not valid until ${timestamp(from)}`;
  return now >= to ? `the certificate expired at ${timestamp(to)}` : undefined;
}
