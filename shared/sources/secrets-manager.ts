import { z } from 'zod';
import { expiryOf } from '../model/certificate.ts';
import { fieldOf, textField, type Fields } from '../model/fields.ts';
import { digest } from '../model/hash.ts';
import { secretIdSchema } from '../model/names.ts';
import { jsonOf } from '../model/schema.ts';
import type { Reader } from '../model/source.ts';

const schema = z
  .strictObject({ name: secretIdSchema.describe("The secret's name or ARN.") })
  .describe(
    'Reads a Secrets Manager secret that something else keeps. The keys of a JSON object are the fields; any other value is the field `value`. It is never written or deleted.',
  );

function memberText(key: string, member: unknown): string {
  if (typeof member === 'string') return member;
  return JSON.stringify(member, (_key, value: unknown) => {
    if (typeof value !== 'number' || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
    throw new Error(`the secret's "${key}" holds a number too large to copy exactly. Put it in quotes.`);
  });
}

function fieldsOf(bytes: Uint8Array): Fields {
  const value = fieldOf(bytes);
  const json = typeof value === 'string' ? jsonOf(value) : undefined;
  if (typeof json !== 'object' || json === null || Array.isArray(json)) return { value };
  return Object.fromEntries(Object.entries(json).map(([key, member]) => [key, memberText(key, member)]));
}

export const secretsManager: Reader<z.infer<typeof schema>> = {
  kind: 'secretsManager',
  schema,
  clusterless: true,
  permissions: () => [],
  reads: ({ name }) => [name],

  async read(site, { spec: { name } }) {
    const value = await site.secrets.read(name);
    if (!value) throw new Error(`the secret ${name} does not exist, or has no value. Create it, or name another.`);
    const fields = fieldsOf(value.bytes);
    if (Object.keys(fields).length === 0) throw new Error(`the secret ${name} is empty. Fill it, or name another.`);
    return {
      fields,
      revision: digest([value.arn, value.versionId]),
      expiresAt: expiryOf(textField(fields, 'tls.crt') ?? ''),
    };
  },
};
