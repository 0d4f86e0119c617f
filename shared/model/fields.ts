import { isUtf8 } from 'node:buffer';
import { timestamp } from './duration.ts';
import { jsonOf, parseAs, dataMap } from './schema.ts';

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

/** A mirror's text: flat JSON of strings, with bytes under `KEY:base64`; or the one `field`, as it is. */
export function encodeMirror(
  fields: Fields,
  about: { generation: string; expiresAt?: number | undefined },
  field?: string,
): string {
  if (field !== undefined) {
    const text = textField(fields, field);
    if (text) return text;
    throw new Error(
      `mirror.field is "${field}", but the source has no such text. Name one of: ${Object.keys(fields).join(', ')}.`,
    );
  }
  const entries = Object.entries(fields).map(([key, value]): [string, string] =>
    typeof value === 'string'
      ? [NEEDS_ESCAPE.test(key) ? `${key}:text` : key, value]
      : [`${key}:base64`, Buffer.from(value).toString('base64')],
  );
  const expiresAt = about.expiresAt === undefined ? undefined : timestamp(about.expiresAt);
  return JSON.stringify({ ...Object.fromEntries(entries), generation: about.generation, expiresAt });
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
