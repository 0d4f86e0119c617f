import { isUtf8 } from 'node:buffer';
import { MAX_SECRET_BYTES } from './aws/secrets.ts';
import { timestamp } from './duration.ts';
import { dataMap, jsonOf, parseAs } from './schema.ts';

/** A value's parts. Bytes that are valid UTF-8 are always held as text. */
export type Fields = Readonly<Record<string, string | Uint8Array>>;

export function fieldOf(bytes: Uint8Array): string | Uint8Array {
  return isUtf8(bytes) ? Buffer.from(bytes).toString() : bytes;
}

export function textField(fields: Fields, key: string): string | undefined {
  const value = Object.hasOwn(fields, key) ? fields[key] : undefined;
  return typeof value === 'string' ? value : undefined;
}

export function sameFields(a: Fields, b: Fields): boolean {
  const entries = Object.entries(a);
  return (
    entries.length === Object.keys(b).length &&
    entries.every(([key, value]) => Object.hasOwn(b, key) && Buffer.from(value).equals(Buffer.from(b[key] ?? '')))
  );
}

/** Keys that a mirror uses itself, or that already look escaped. */
const NEEDS_ESCAPE = /^(generation|expiresAt)$|:(text|base64)$/;

interface About {
  generation: string;
  expiresAt?: number | undefined;
}

/** A mirror's JSON: flat, of strings, with bytes under `KEY:base64`. */
export function mirrorJson(fields: Fields, { generation, expiresAt }: About): Record<string, string> {
  const entries = Object.entries(fields).map(([key, value]): [string, string] =>
    typeof value === 'string'
      ? [NEEDS_ESCAPE.test(key) ? `${key}:text` : key, value]
      : [`${key}:base64`, Buffer.from(value).toString('base64')],
  );
  entries.push(['generation', generation]);
  if (expiresAt !== undefined) entries.push(['expiresAt', timestamp(expiresAt)]);
  return Object.fromEntries(entries);
}

/** Why a field cannot be a mirror's only one, and what would work with this very value. */
function unfitField(fields: Fields, about: About, field: string): string {
  const texts = Object.keys(fields).filter((key) => textField(fields, key));
  const fits = Buffer.byteLength(encodeMirror(fields, about)) <= MAX_SECRET_BYTES;
  const value = Object.hasOwn(fields, field) ? fields[field] : undefined;
  const others = texts.length > 0 ? `Name one of: ${texts.join(', ')}.` : undefined;
  if (value === undefined) return `the source has no such field. ${others ?? 'Remove mirror.field.'}`;
  if (value.length === 0) return 'it is empty, which Secrets Manager cannot hold. Fill it at its source.';
  const fix = fits
    ? `Remove mirror.field: the mirror then has it as "${field}:base64", and deliveries and \`get --field\` give the bytes.`
    : 'The whole value is too large for a mirror, so keep this field as base64 text at its source, and deliver it under binaryData.';
  return `it holds bytes, and a mirror of one field holds text. ${fix}`;
}

/** A mirror's text: its JSON, or the one `field` as it is. */
export function encodeMirror(fields: Fields, about: About, field?: string): string {
  if (field === undefined) return JSON.stringify(mirrorJson(fields, about));
  const text = textField(fields, field);
  if (text) return text;
  throw new Error(`mirror.field is "${field}", but ${unfitField(fields, about, field)}`);
}

export function decodeMirror(text: string, field?: string): Fields {
  if (field !== undefined) return { [field]: text };
  const stored = Object.entries(parseAs(dataMap, jsonOf(text), "the mirror's value"));
  return Object.fromEntries(
    stored
      .filter(([key]) => key !== 'generation' && key !== 'expiresAt')
      .map(([key, value]) => [
        key.replace(/:(text|base64)$/, ''),
        key.endsWith(':base64') ? Buffer.from(value, 'base64') : value,
      ]),
  );
}
