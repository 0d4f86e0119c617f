import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { SECOND } from '../../model/duration.ts';
import { jsonAs } from '../../model/schema.ts';
import type { Identity } from '../../ports/source.ts';

// A password is base64 of a flat JSON object. AWS does not document that, so minting and renewal do not rest on it.

/** It starts with `{"payload":"`. */
const PASSWORD = /eyJwYXlsb2FkIjoi[A-Za-z\d+/]+/;
const contentSchema = z.object({ payload: z.string(), datakey: z.string(), expiration: z.number().optional() });

/** ECR gives a login no id, so it is known by a hash. */
export function idOf(password: string): string {
  return digest(password);
}

/** The first password in a text, with its padding put back and without whatever has been run together with it. */
export function passwordIn(text: string): { password: string; expiresAt: number | undefined } | undefined {
  const decoded = Buffer.from(PASSWORD.exec(text)?.[0] ?? '', 'base64').toString();
  const json = decoded.slice(0, decoded.indexOf('}') + 1);
  const content = jsonAs(contentSchema, json);
  if (!content) return undefined;
  const { expiration } = content;
  return { password: Buffer.from(json).toString('base64'), expiresAt: expiration && expiration * SECOND };
}

export function identifyPassword(text: string): Identity | undefined {
  const password = passwordIn(text)?.password;
  return password === undefined ? undefined : { fields: { password }, jti: idOf(password) };
}
