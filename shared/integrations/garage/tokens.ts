import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { poll } from '../../lib/retry.ts';
import { MINUTE, SECOND, timestamp } from '../../model/duration.ts';
import { isRefused } from '../../model/errors.ts';
import { textField, type Fields } from '../../model/fields.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Identity, Mark, Minted, MintOrder, Verdict } from '../../ports/source.ts';
import { call, infoSchema, type Call, type Garage, type TokenInfo } from './api.ts';

// Our tokens in one Garage. A token has no labels, so its mark is its name.

const createdSchema = infoSchema.extend({ id: z.string().regex(/^[\w-]{1,64}$/), secretToken: z.string().max(256) });

const TOKEN = /\b([\da-f]{24})\.[\w-]{32,}/;
const MARK_TAIL =
  /^(?<generation>[\da-f]{16}):(?<fingerprint>\w{0,16}):(?<issuedAt>\d{1,15}):(?<seal>[\da-f]{8})(?: |$)/;
/** How long to give a new token to reach the node that we ask, in milliseconds. */
const SPREADING = { every: 200, within: 3 * SECOND };

/** It leads the name, so that no text that a user adds can pass for another slot's mark, or for garage-operator's. */
function markPrefix(context: ClusterContext, credential: string): string {
  return `tokenwheel:${context.deployment.owner}:${context.cluster.name}:${credential}:`;
}

function expiryOf({ expiration }: Pick<TokenInfo, 'expiration'>): number | undefined {
  return Date.parse(expiration ?? '') || undefined;
}

/** Garage lets a token's powers be edited. This shows whether they have been. */
function sealOf(token: Pick<TokenInfo, 'scope' | 'expiration'>): string {
  return digest([[...new Set(token.scope)].sort(), expiryOf(token)]).slice(0, 8);
}

export function listTokens(context: ClusterContext, garage: Garage, credential: string): Mark[] {
  const prefix = markPrefix(context, credential);
  return garage.tokens.flatMap((token): Mark[] => {
    const parts = token.name.startsWith(prefix) ? MARK_TAIL.exec(token.name.slice(prefix.length))?.groups : undefined;
    if (!token.id || !parts?.generation) return [];
    const edited = parts.seal === sealOf(token) ? undefined : 'its scope or expiration was edited in Garage';
    return [
      {
        generation: parts.generation,
        issuedAt: Number(parts.issuedAt),
        expiresBy: expiryOf(token),
        fingerprint: parts.fingerprint,
        dead: token.expired ? 'Garage says that it has expired' : edited,
        handle: { id: token.id },
      },
    ];
  });
}

export async function createToken(
  context: ClusterContext,
  garage: Garage,
  { credential, scope, label }: { credential: string; scope: string[]; label?: string },
  { generation, fingerprint, ttl }: MintOrder,
  now: number,
): Promise<Minted> {
  const expiration = ttl === undefined ? undefined : timestamp(Math.floor((now + ttl) / SECOND) * SECOND);
  const mark =
    markPrefix(context, credential) + [generation, fingerprint, now, sealOf({ scope, expiration })].join(':');
  const name = label ? `${mark} ${label}` : mark;
  // Garage reads an omitted scope as everything, and refuses both lifetimes at once.
  const body = { name, scope, ...(expiration === undefined ? { neverExpires: true } : { expiration }) };
  const reply = await call(garage, 'CreateAdminToken', { method: 'POST', body });
  const created = parseAs(createdSchema, reply, "Garage's reply to CreateAdminToken");
  return {
    fields: { token: created.secretToken, tokenId: created.id, endpoint: garage.endpoint },
    expiresAt: expiryOf(created),
    jti: created.id,
  };
}

export async function deleteToken(garage: Garage, { handle }: Mark): Promise<void> {
  const reply = await call(garage, 'DeleteAdminToken', { method: 'POST', id: handle.id }).catch((error: unknown) => {
    if (isRefused(error, 404)) return null;
    throw error;
  });
  // Garage answers with the JSON `null`. A login page comes with a 200 too.
  if (reply !== null) {
    throw new Error(
      "the reply to DeleteAdminToken is not Garage's, so the token may still work. Check any proxy before its admin port.",
    );
  }
}

async function infoOf(garage: Garage, endpoint: string, options: Call): Promise<TokenInfo> {
  return parseAs(infoSchema, await call(garage, endpoint, options), `Garage's reply to ${endpoint}`);
}

/** The token's entry if it is in force, asked for with the admin token. */
async function liveEntry(garage: Garage, id: string): Promise<TokenInfo | undefined> {
  try {
    const info = await infoOf(garage, 'GetAdminTokenInfo', { id });
    return info.expired ? undefined : info;
  } catch (error) {
    if (isRefused(error, 404)) return undefined;
    throw error;
  }
}

/** By its id, which also finds one that someone has renamed. */
export async function findToken(garage: Garage, generation: string, id: string): Promise<Mark | undefined> {
  const entry = await liveEntry(garage, id);
  return entry && { generation, issuedAt: 0, expiresBy: expiryOf(entry), handle: { id } };
}

/** What Garage says of a token to its bearer, whatever its scope. Undefined if it is refused. */
async function ownEntry(garage: Garage, token: string, id: string): Promise<TokenInfo | undefined> {
  try {
    return await infoOf(garage, 'GetCurrentAdminTokenInfo', { token });
  } catch (error) {
    if (isRefused(error, 403)) return undefined;
    // Garage 2.0 lacks the endpoint, and has no other that every scope may call.
    if (isRefused(error, 400)) return liveEntry(garage, id);
    throw error;
  }
}

function isNew(context: ClusterContext, { name }: TokenInfo): boolean {
  const issuedAt = MARK_TAIL.exec(name.split(':').slice(4).join(':'))?.groups?.issuedAt;
  return context.now() - Number(issuedAt) < MINUTE;
}

export async function verifyGarageToken(context: ClusterContext, garage: Garage, fields: Fields): Promise<Verdict> {
  const [token, id] = TOKEN.exec(textField(fields, 'token') ?? Object.values(fields).join('\n')) ?? [];
  if (!token || !id) return { accepted: false, reason: 'the mirror holds no Garage token' };
  const rejected: Verdict = { accepted: false, reason: 'Garage rejects it (403)' };
  const verdict = await poll<Verdict>({ now: Date.now, sleep }, SPREADING, async () => {
    const info = await ownEntry(garage, token, id);
    if (info) return { accepted: true, expiresAt: expiryOf(info), jti: id };
    // A 403 may also come from a node that has yet to hear of the token.
    const entry = await liveEntry(garage, id);
    return entry && isNew(context, entry) ? undefined : rejected;
  });
  return verdict ?? rejected;
}

export function identifyGarageToken(text: string): Identity | undefined {
  const [token, id] = TOKEN.exec(text) ?? [];
  return token ? { fields: { token }, jti: id } : undefined;
}
