import * as z from 'zod';
import { MAX_SECRET_BYTES } from '../../shared/model/aws/secrets.ts';
import { jsonOf } from '../../shared/model/schema.ts';

const MAX_TAGS = 50;
const MAX_POLICY_LENGTH = 20_480;
const NAME = /^[\w/+=.@-]{1,512}$/;
const TAG_KEY = /^(?!aws:)[\p{L}\p{N} +=._:/@-]{1,127}$/iu;
const TAG_VALUE = /^[\p{L}\p{N} +=._:/@-]{0,255}$/u;

const oneOrMore = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z.preprocess((given) => [given].flat(), z.array(item).min(1));
const principalSchema = z.union([
  z.literal('*').transform(() => ({ AWS: ['*'] })),
  z.object({ AWS: oneOrMore(z.string().regex(/^(\*|\d{12}|arn:aws[\w-]*:(iam|sts)::\d{12}:[^*\s]+)$/)).optional() }),
]);
const policySchema = z.object({
  Statement: oneOrMore(
    z.object({
      Effect: z.enum(['Allow', 'Deny']),
      Principal: principalSchema.optional(),
      Condition: z.unknown().optional(),
    }),
  ),
});

export function checkName(name: string): void {
  if (!NAME.test(name)) throw new Error(`"${name}" is not a valid name for a secret`);
}

export function checkVersion(versionId: string, text: string): void {
  if (versionId.length < 32 || versionId.length > 64) throw new Error('a version id must be 32 to 64 characters');
  if (text === '' || Buffer.byteLength(text) > MAX_SECRET_BYTES) throw new Error('the value must be 1 to 65536 bytes');
}

export function checkTags(tags: Readonly<Record<string, string>>): void {
  const entries = Object.entries(tags);
  if (entries.length > MAX_TAGS) throw new Error(`a secret can have ${MAX_TAGS} tags`);
  const invalid = entries.find(([key, value]) => !TAG_KEY.test(key) || !TAG_VALUE.test(value));
  if (invalid) throw new Error(`the tag "${invalid[0]}" is not valid`);
}

/** As PutResourcePolicy does with BlockPublicPolicy, as far as the text alone can show. */
export function checkPolicy(text: string): void {
  const policy = policySchema.safeParse(jsonOf(text)).data;
  if (!policy || text.length > MAX_POLICY_LENGTH) throw new Error('MalformedPolicyDocumentException');
  if (
    policy.Statement.some(
      ({ Effect, Principal, Condition }) => Effect === 'Allow' && Principal?.AWS?.includes('*') && !Condition,
    )
  )
    throw new Error('PublicPolicyException');
}
