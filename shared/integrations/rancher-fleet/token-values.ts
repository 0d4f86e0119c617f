import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { parseDocuments, yamlBulk } from '../../lib/yaml-bulk.ts';
import { textField, type Fields } from '../../model/fields.ts';
import { refText, SECRET, secretFields, type KubeObject, type ObjectRef } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Reader } from '../../ports/source.ts';
import { ADOPTED_TOKEN, adoptedTokenSchema, VALUES_TYPE, type AdoptedToken } from './resources.ts';

/** Fleet writes half a dozen keys. */
const MAX_VALUES_TOKENS = 10_000;

const valuesSchema = z.object({
  token: z.string().min(1),
  apiServerURL: z.string().nullish(),
  apiServerCA: z.string().nullish(),
});

/** Undefined if it is not YAML. The parser's own message quotes the line, which may hold the token. */
function yamlOf(text: string): unknown {
  if (yamlBulk(text, MAX_VALUES_TOKENS).excess) return undefined;
  const [document] = parseDocuments(text, { logLevel: 'silent' });
  try {
    return document?.errors.length === 0 ? document.toJS({ maxAliasCount: 0 }) : undefined;
  } catch {
    return undefined;
  }
}

/** The fields of the Secret that Fleet writes for a registration token. Undefined while it is missing. */
export async function readValues(
  context: ClusterContext,
  ref: ObjectRef,
): Promise<{ secret: KubeObject; fields: Fields } | undefined> {
  const secret = await context.kube.get(SECRET, ref);
  if (!secret) return undefined;
  if (secret.type !== VALUES_TYPE)
    throw new Error(`the Secret ${refText(ref)} is not of type ${VALUES_TYPE}, so it is not Fleet's. Rename it.`);
  const values = textField(secretFields(secret), 'values') ?? '';
  const parsed = parseAs(valuesSchema, yamlOf(values), `"values" in the Secret ${refText(ref)}`);
  // Fleet leaves its address empty unless it was installed with one. We only pass an address on, and never call it.
  const { server, caCert } = parsed.apiServerURL
    ? { server: parsed.apiServerURL, caCert: parsed.apiServerCA }
    : context.published;
  return { secret, fields: { values, token: parsed.token, server, caCert: caCert ?? '' } };
}

/** The values of an adopted ClusterRegistrationToken. */
export const fleetTokenValues: Reader<AdoptedToken> = {
  kind: ADOPTED_TOKEN,
  foundOnly: true,
  schema: adoptedTokenSchema,
  // The `adopt` entry asks for them, before any object has been found.
  permissions: () => [],

  async read(context, { spec: { expiresAt, ...ref } }) {
    const values = await readValues(context, ref);
    if (!values)
      throw new Error(`the Secret ${refText(ref)} does not exist. Check that Fleet's controller is running.`);
    const { uid, resourceVersion } = values.secret.metadata;
    const revision = digest([uid, resourceVersion, expiresAt, context.published]);
    return { fields: values.fields, revision, expiresAt };
  },
};
