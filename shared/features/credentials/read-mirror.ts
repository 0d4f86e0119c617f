import { parseVersionId, type Version } from '../../core/store/version.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { decodeMirror, mirrorJson, type Fields } from '../../model/fields.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { dataMap, jsonAs } from '../../model/schema.ts';
import type { SecretStore } from '../../ports/services/secrets.ts';

export interface Mirrored extends Version {
  arn: string;
  /** The mirror's JSON as it is stored. One that keeps a single field is given in the same shape. */
  stored: Record<string, string>;
  fields: Fields;
}

/** What a mirror that keeps a single field does not say of itself. */
export interface PlainMirror {
  field?: string | undefined;
  current?: { generation: string; expiresAt?: number | undefined } | undefined;
}

/** A mirror's value in force, by one read of that secret. Undefined if tokenwheel has put none there. */
export async function readMirror(
  secrets: Pick<SecretStore, 'read'>,
  id: string,
  { field = 'value', current }: PlainMirror = {},
): Promise<Mirrored | undefined> {
  const value = await secrets.read(id);
  const version = parseVersionId(value?.versionId);
  if (!value || !version) return undefined;
  const { generation } = version;
  const about = { ...version, arn: value.arn };
  const text = Buffer.from(value.bytes).toString();
  const whole = jsonAs(dataMap, text);
  if (whole?.generation === generation) return { ...about, stored: whole, fields: decodeMirror(text) };
  const fields = { [field]: text };
  const { expiresAt } = current?.generation === generation ? current : claimsOf(text);
  return { ...about, stored: mirrorJson(fields, { generation, expiresAt }), fields };
}

/** As `readMirror`, for someone who knows only its name or ARN. */
export async function requireMirror(secrets: Pick<SecretStore, 'read'>, id: string): Promise<Mirrored> {
  const value = await readMirror(secrets, id);
  if (value) return value;
  throw new Error(`${id} holds no value of tokenwheel's. Check the name and the region, or see \`tokenwheel status\`.`);
}

export function fieldIn({ stored, fields }: Mirrored, key: string): string | Uint8Array {
  const all: Fields = { ...stored, ...fields };
  const value = Object.hasOwn(all, key) ? all[key] : undefined;
  if (value !== undefined) return value;
  throw new InputError(`there is no field "${key}". ${suggest(key, Object.keys(all))}`);
}

export function textIn(value: Mirrored, key: string): string {
  const field = fieldIn(value, key);
  if (typeof field === 'string') return field;
  throw new InputError(`the field "${key}" holds bytes, not text. Name another.`);
}
