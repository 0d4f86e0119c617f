import { Cron } from 'croner';
import * as z from 'zod';
import { durationSchema, parseDuration } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import { regionSchema } from '../model/names.ts';
import { mapSchema, parsedBy } from '../model/schema.ts';
import { selectorSchema } from '../model/selector.ts';
import type { SlotDeclaration } from '../model/slot.ts';
import { templateSchema } from '../model/template.ts';

export const DEFAULT_TTL = '24h';
export const DEFAULT_RENEW_AT = '66%';
/** Secrets Manager allows 50, and some are ours. */
const MAX_TAGS = 40;

export function parseRenewAt(text: string): NonNullable<SlotDeclaration['renewAt']> {
  if (/^[\d.]+$/.test(text))
    throw new InputError(`"${text}" has no unit. Write a share such as 66%, or a duration such as 8h.`);
  if (!text.endsWith('%')) return { after: parseDuration(text) };
  const percent = Number(text.slice(0, -1));
  if (percent >= 1 && percent <= 95) return { share: percent / 100 };
  throw new InputError(`"${text}" leaves no time to renew, or none to use the value. Use 1% to 95%.`);
}

function checkCron(text: string): void {
  let next: Date | null = null;
  try {
    if (text.trim().split(/\s+/).length === 5) next = new Cron(text, { timezone: 'UTC' }).nextRun();
  } catch {
    // Reported below, in our own words.
  }
  if (!next)
    throw new InputError(`"${text}" is not a schedule that ever runs. Write five cron fields, such as "0 2 * * *".`);
}

function checkTimeZone(timeZone: string): void {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
  } catch {
    throw new InputError(`"${timeZone}" is not a time zone. Use an IANA name, such as UTC or Europe/Paris.`);
  }
}

const TAG_TEXT = /^[\p{L}\p{N} +=._:/@-]*$/u;
const TAG_RULE = 'Tags take letters, digits, spaces and any of +-=._:/@. Remove the rest.';
const tagKeySchema = z
  .string()
  .normalize()
  .min(1)
  .max(127)
  .regex(TAG_TEXT, TAG_RULE)
  .refine((key) => !/^(aws:|tokenwheel\.dev\/)/i.test(key), 'This prefix is reserved. Choose another key.');
const kmsKeySchema = z.string().min(1).max(2048);

const mirrorSchema = z.strictObject({
  name: templateSchema(['credential', 'cluster', 'labels'])
    .optional()
    .describe('Omitted: `<deployment>/credentials/<credential>/<cluster>`.'),
  kmsKeyId: kmsKeySchema.optional().describe('The KMS key that encrypts it: an id, alias or ARN.'),
  tags: mapSchema(tagKeySchema, z.string().normalize().max(255).regex(TAG_TEXT, TAG_RULE))
    .refine((tags) => Object.keys(tags).length <= MAX_TAGS, `There is room for ${MAX_TAGS} tags. Remove some.`)
    .optional()
    .describe("Tags to keep on it. Other people's stay."),
  readers: z
    .array(
      z
        .string()
        .regex(
          /^arn:[\w-]+:iam::\d{12}:(root|(role|user)\/[\w+=,.@/-]+)$/,
          'This is not an IAM principal. Write arn:aws:iam::ACCOUNT:role/NAME.',
        ),
    )
    .max(100)
    .optional()
    .describe("IAM principals to let read it, by a statement in its resource policy. Other people's stay."),
  replicas: z
    .array(
      z.strictObject({
        region: regionSchema.describe('Where.'),
        kmsKeyId: kmsKeySchema.optional().describe('A key in that region.'),
      }),
    )
    .optional()
    .describe('Copies in other regions.'),
  import: z.boolean().default(false).describe("Take over a secret that holds someone else's value."),
  field: z.string().min(1).optional().describe('Keep just this field, as plain text.'),
});

/** Every key of a credential but its source. */
export const credentialKeys = {
  clusters: selectorSchema
    .optional()
    .describe(
      'The clusters that it is in: a kubectl selector, matchLabels and matchExpressions, a list of names, or "*".',
    ),
  ttl: durationSchema
    .optional()
    .describe(
      `The lifetime to ask for; what the source grants counts. Twice \`minInterval\` or more. Omitted: ${DEFAULT_TTL}, unless the source has a lifetime of its own.`,
    ),
  renewAt: z
    .string()
    .max(64)
    .check(parsedBy(parseRenewAt))
    .optional()
    .describe(`A share of the granted lifetime, or a duration after issue. Omitted: ${DEFAULT_RENEW_AT}.`),
  window: z
    .strictObject({
      cron: z.string().check(parsedBy(checkCron)).describe('When it opens: five cron fields.'),
      duration: durationSchema.describe('How long it stays open.'),
      timeZone: z.string().check(parsedBy(checkTimeZone)).default('UTC').describe('An IANA name.'),
    })
    .optional()
    .describe('When scheduled renewals happen. It gives way before a value would expire.'),
  overlap: durationSchema.optional().describe('How long a replaced generation stays valid. Omitted: until it expires.'),
  mirror: mirrorSchema
    .prefault({})
    .describe('The Secrets Manager secret that holds the current value, one for each cluster.'),
};
