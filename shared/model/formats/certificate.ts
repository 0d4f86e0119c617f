import { createPrivateKey, X509Certificate } from 'node:crypto';
import { textField, type Fields } from '../fields.ts';

const CERTIFICATE_BLOCK = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** The certificates in a PEM text, in its order. Empty if it holds none, or one that cannot be read. */
export function chainOf(pem: string): X509Certificate[] {
  try {
    return [...pem.matchAll(CERTIFICATE_BLOCK)].map(([block]) => new X509Certificate(block));
  } catch {
    return [];
  }
}

/** When the first certificate in a PEM text expires. */
export function expiryOf(pem: string): number | undefined {
  const [leaf] = chainOf(pem);
  return leaf && Date.parse(leaf.validTo);
}

/** The certificate that a value presents: the one in `tls.crt`, or else one whose key the value holds too. */
export function leafIn(fields: Fields): X509Certificate | undefined {
  const texts = Object.values(fields).filter((field) => typeof field === 'string');
  const keys = texts.filter((text) => text.includes('PRIVATE KEY-----'));
  const paired = (): X509Certificate | undefined =>
    texts.flatMap((text) => chainOf(text).slice(0, 1)).find((leaf) => keys.some((key) => isKeyOf(leaf, key)));
  return chainOf(textField(fields, 'tls.crt') ?? '')[0] ?? (keys.length > 0 ? paired() : undefined);
}

export function validityOf(fields: Fields): { from: number; to: number } | undefined {
  const leaf = leafIn(fields);
  return leaf && { from: Date.parse(leaf.validFrom), to: Date.parse(leaf.validTo) };
}

/** False too if the text is no private key, or an encrypted one. */
export function isKeyOf(certificate: X509Certificate, key: string): boolean {
  try {
    return certificate.checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}
