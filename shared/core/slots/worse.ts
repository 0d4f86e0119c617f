import { MINUTE, timestamp } from '../../model/duration.ts';
import { textField, type Fields } from '../../model/fields.ts';
import { isKeyOf, leafIn } from '../../model/formats/certificate.ts';
import type { Generation } from '../store/records.ts';

/** An issuer's clock may be a little ahead of ours. */
const CLOCK_SLACK = 5 * MINUTE;

/** Why a read value would break what the one in force serves, if that is plain to see. Pure. */
export function whyWorse(fields: Fields, current: Generation | undefined, now: number): string | undefined {
  // Controllers often create a Secret first and fill it later.
  // Safeguard: an empty source is not published.
  if (Object.values(fields).every(({ length }) => length === 0)) return 'it is empty';
  if (!current || (current.certificate?.to ?? current.expiresAt ?? Infinity) <= now) return undefined;
  const leaf = leafIn(fields);
  if (!leaf) return current.certificate && 'it holds no readable certificate with its key, as the current value does';
  const [from, to] = [Date.parse(leaf.validFrom), Date.parse(leaf.validTo)];
  // Safeguard: an expired certificate is not published.
  if (to <= now) return `its certificate expired at ${timestamp(to)}`;
  if (from > now + CLOCK_SLACK) return `its certificate is not valid until ${timestamp(from)}`;
  const key = textField(fields, 'tls.key');
  return key === undefined || key.includes('ENCRYPTED') || isKeyOf(leaf, key)
    ? undefined
    : "its tls.key is not the certificate's own";
}
