// A mutating webhook may change a Secret as it is written. Writing it again would only have it changed again.
import * as z from 'zod';
import { digest } from '../../../lib/hash.ts';
import { refText, type KubeObject } from '../../../model/kube.ts';
import type { Deployment } from '../../../model/names.ts';
import { jsonAs } from '../../../model/schema.ts';
import type { Memo, Parcel } from '../../../ports/delivery.ts';
import type { SecretSpec } from './schema.ts';
import { contentOf, driftOf, type SecretContent } from './state.ts';

const MOST_KEYS = 5;

const alterationSchema = z.object({
  /** Of the entry, and of the Secret's version: what the table keeps may not depend on a value. */
  state: z.string(),
  what: z.string(),
  inData: z.boolean(),
});
type Alteration = z.infer<typeof alterationSchema>;

function stateAt({ spec, variables }: Parcel, { metadata }: KubeObject): string {
  return digest([spec, variables, metadata.uid, metadata.resourceVersion]);
}

/** What to remember of a write, if it came back otherwise than it was sent. */
export function alterationMemo(
  deployment: Deployment,
  parcel: Parcel<SecretSpec>,
  sent: SecretContent,
  stored: KubeObject,
): Memo {
  const drift = driftOf(deployment, parcel, stored);
  if (drift === undefined) return {};
  const { data } = contentOf(stored);
  const keys = Object.keys(sent.data).filter((key) => data[key] !== sent.data[key]);
  const what = keys.length > 0 ? `its data differs at ${keys.slice(0, MOST_KEYS).join(', ')}` : drift;
  return { altered: JSON.stringify({ state: stateAt(parcel, stored), what, inData: keys.length > 0 }) };
}

/** The alteration, while neither the Secret nor its entry has changed since. */
export function alterationOf(parcel: Parcel, secret: KubeObject | undefined): Alteration | undefined {
  const alteration = jsonAs(alterationSchema, parcel.memo?.altered);
  return secret && alteration?.state === stateAt(parcel, secret) ? alteration : undefined;
}

/** What to say of it. Throws if consumers do not get the credential's value. */
export function alterationWarning(parcel: Parcel<SecretSpec>, secret: KubeObject): string | undefined {
  const alteration = alterationOf(parcel, secret);
  if (!alteration) return undefined;
  const text = `the cluster altered ${refText(secret.metadata)} as it was written: ${alteration.what}. Exempt it from the mutating webhook or policy that does so, and delete it to have it written anew.`;
  if (alteration.inData && parcel.spec.from !== undefined) throw new Error(text);
  return text;
}
