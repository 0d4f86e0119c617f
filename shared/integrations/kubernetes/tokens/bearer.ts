import * as z from 'zod';
import { isRefused } from '../../../model/errors.ts';
import { textField, type Fields } from '../../../model/fields.ts';
import { claimsOf } from '../../../model/formats/jwt.ts';
import { SELF_REVIEW, TOKEN_REVIEW } from '../../../model/kube.ts';
import { parseAs } from '../../../model/schema.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Verdict } from '../../../ports/source.ts';

// Finding a service-account token in a value, and asking its cluster whether it works.

export const NO_TOKEN: Verdict = { accepted: false, reason: 'the mirror holds no token' };

const reviewReplySchema = z.object({ status: z.object({ authenticated: z.boolean().optional() }) });
const selfReplySchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string() }) }) });

/** The first service-account token in a text: bare, or inside a kubeconfig or a mirror. */
export function tokenIn(text: string): string | undefined {
  // Not one pattern, which would start over at each "eyJ" of a long word.
  for (const [word] of text.includes('eyJ') ? text.matchAll(/[\w.-]+/g) : []) {
    const parts = word.split('.');
    for (const [index, part] of parts.entries()) {
      const [start, payload, signature] = [part.indexOf('eyJ'), parts[index + 1], parts[index + 2]];
      if (start >= 0 && payload?.startsWith('eyJ') && signature) return `${part.slice(start)}.${payload}.${signature}`;
    }
  }
  return undefined;
}

export function tokenOf(fields: Fields): string | undefined {
  return textField(fields, 'token') ?? tokenIn(Object.values(fields).join('\n'));
}

/** For a call made as the token's bearer. Any other error says nothing of the token. */
export function rejectionIn(error: unknown): Verdict {
  if (isRefused(error, 401)) return { accepted: false, reason: 'the cluster rejects it (401)' };
  throw error;
}

export async function verifyToken(
  context: ClusterContext,
  fields: Fields,
  audiences: readonly string[],
): Promise<Verdict> {
  const token = tokenOf(fields);
  if (!token) return NO_TOKEN;
  const { expiresAt, jti, signedBy, audiences: claimed = audiences } = claimsOf(token);
  // The API server does not take a token for another audience as a login, but it will vouch for one.
  if (audiences.length > 0) {
    // A review would say the same, but needs our login, which a former cluster may reject.
    if (!claimed.some((audience) => audiences.includes(audience)))
      return { accepted: false, reason: 'it is for another audience' };
    const reply = await context.kube.ask(TOKEN_REVIEW, { spec: { token, audiences } });
    const { authenticated } = parseAs(reviewReplySchema, reply, 'the reply to a TokenReview').status;
    return authenticated
      ? { accepted: true, expiresAt, jti, signedBy }
      : { accepted: false, reason: 'the cluster does not vouch for it' };
  }
  try {
    const reply = await context.kube.as(token).ask(SELF_REVIEW, {});
    const { username } = parseAs(selfReplySchema, reply, 'the reply to a SelfSubjectReview').status.userInfo;
    if (username.startsWith('system:serviceaccount:')) return { accepted: true, expiresAt, jti, signedBy };
    return { accepted: false, reason: 'the cluster takes it for someone else, so a proxy may be replacing it' };
  } catch (error) {
    return rejectionIn(error);
  }
}
