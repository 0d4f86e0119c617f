import * as z from 'zod';
import { textField } from '../../../model/fields.ts';
import { expiryOf } from '../../../model/formats/certificate.ts';
import { permission, refText, SECRET, secretFields } from '../../../model/kube.ts';
import { namespaceSchema, objectNameSchema } from '../../../model/names.ts';
import { hasNamespace } from '../../../model/teams.ts';
import type { Reader } from '../../../ports/source.ts';
import { refuseOthersSource } from '../teams/secrets.ts';
import { contentOf } from './state.ts';

const schema = z
  .strictObject({
    namespace: namespaceSchema.describe("The Secret's namespace."),
    name: objectNameSchema.describe("The Secret's name."),
  })
  .describe('Reads a Secret that something else keeps. Its keys are the fields. It is never written or deleted.');

export const kubernetesSecret: Reader<z.infer<typeof schema>> = {
  kind: 'kubernetesSecret',
  schema,
  permissions: ({ namespace, name }) => [permission(SECRET, ['get'], { namespace, resourceNames: [name] })],

  teamPermissions: ({ namespaces }) => namespaces.map((namespace) => permission(SECRET, ['get'], { namespace })),

  within: (spec, team) => (hasNamespace(team, spec.namespace) ? spec : undefined),

  async read(context, { credential, spec }) {
    const secret = await context.kube.get(SECRET, spec);
    if (!secret) throw new Error(`the Secret ${refText(spec)} does not exist. Create it, or name another.`);
    refuseOthersSource(context, credential, secret);
    const fields = secretFields(secret);
    const { uid, resourceVersion } = secret.metadata;
    const expiresAt = expiryOf(textField(fields, 'tls.crt') ?? '');
    return { fields, revision: `${uid}/${resourceVersion}`, expiresAt, type: contentOf(secret).type };
  },
};
