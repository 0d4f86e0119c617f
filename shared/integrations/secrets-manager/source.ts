import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { fieldOf, textField, type Fields } from '../../model/fields.ts';
import { expiryOf } from '../../model/formats/certificate.ts';
import { MARK } from '../../model/marks.ts';
import { secretIdSchema } from '../../model/names.ts';
import { maySucceed, reservedPrefixOf, teamFor } from '../../model/teams.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Reader } from '../../ports/source.ts';
import { membersOf } from './json-members.ts';

const schema = z
  .strictObject({
    name: secretIdSchema.describe("The secret's name or ARN."),
    whole: z.boolean().optional().describe('Take it byte for byte as the one field `value`, even if it is JSON.'),
  })
  .describe(
    'Reads a Secrets Manager secret that something else keeps. The keys of a JSON object are the fields; any other value is the field `value`. It is never written or deleted.',
  );

/** Part of each revision, so that mirrors are compared with their sources again when the way of reading changes. */
const READING = 'exact text';

function fieldsOf(bytes: Uint8Array, whole: boolean): Fields {
  const value = fieldOf(bytes);
  return (typeof value === 'string' && !whole ? membersOf(value) : undefined) ?? { value };
}

/** Throws if a team's credential would read a Secrets Manager secret that tokenwheel keeps for someone else. */
async function refuseOthersSecret(context: ClusterContext, credential: string, secret: string): Promise<void> {
  const { settings, deployment } = context;
  const team = teamFor(settings, credential);
  if (!team) return;
  if (reservedPrefixOf(deployment, secret) === undefined) {
    const { [MARK.owner]: owner, [MARK.credential]: holder = '' } =
      (await context.secrets.describe(secret))?.tags ?? {};
    if (owner === undefined || (owner === deployment.owner && maySucceed(settings, credential, holder))) return;
  }
  throw new Error(`tokenwheel keeps the secret ${secret}, so the team ${team.name} may not read it. Name another.`);
}

export const secretsManagerSource: Reader<z.infer<typeof schema>> = {
  kind: 'secretsManager',
  schema,
  clusterless: true,
  permissions: () => [],
  reads: ({ name }) => [name],
  within: (spec, { secretPrefix }) =>
    secretPrefix !== undefined && spec.name.startsWith(secretPrefix) ? spec : undefined,

  async read(context, { credential, spec: { name, whole = false } }) {
    await refuseOthersSecret(context, credential, name);
    const value = await context.secrets.read(name);
    if (!value) throw new Error(`the secret ${name} does not exist, or has no value. Create it, or name another.`);
    const fields = fieldsOf(value.bytes, whole);
    return {
      fields,
      revision: digest([value.arn, value.versionId, whole ? 'whole' : READING]),
      expiresAt: expiryOf(textField(fields, 'tls.crt') ?? ''),
    };
  },
};
