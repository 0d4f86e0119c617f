import type * as z from 'zod';
import { InputError } from '../../model/errors.ts';
import { LABEL_TAG_PREFIX } from '../../model/marks.ts';
import { labelKeySchema, labelValueSchema, type Labels } from '../../model/names.ts';

/** Secrets Manager allows 50 tags, with keys of 127 characters, and some are ours. */
const MAX_LABELS = 40;
const MAX_LABEL_KEY = 127 - LABEL_TAG_PREFIX.length;

/** For a name that a person gave, whose schema words the cause and the fix. */
export function checkValid(schema: z.ZodType, text: string): void {
  const fault = schema.safeParse(text).error;
  if (fault) throw new InputError(fault.issues[0]?.message);
}

export function checkLabels(labels: Labels): void {
  for (const [key, value] of Object.entries(labels)) {
    checkValid(labelKeySchema, key);
    checkValid(labelValueSchema, value);
    if (key.length > MAX_LABEL_KEY)
      throw new InputError(`"${key}" is too long for a tag. Use ${MAX_LABEL_KEY} characters or fewer.`);
  }
  if (Object.keys(labels).length > MAX_LABELS)
    throw new InputError(`a cluster has room for ${MAX_LABELS} labels. Use fewer.`);
}
