import * as z from 'zod';
import { SECOND } from '../duration.ts';
import { jsonAs } from '../schema.ts';

const claimsSchema = z.object({
  exp: z.number().min(0).max(1e11).optional(),
  jti: z.string().max(128).optional(),
  iss: z.string().optional().catch(undefined),
  sub: z.string().optional().catch(undefined),
  aud: z.array(z.string()).optional().catch(undefined),
  'kubernetes.io': z.object({ secret: z.object({ name: z.string() }).optional() }).optional(),
});

const headerSchema = z.object({ kid: z.string().max(128).optional() });

export interface TokenClaims {
  /** The id of the key that signed it. */
  signedBy?: string | undefined;
  expiresAt?: number | undefined;
  jti?: string | undefined;
  issuer?: string | undefined;
  subject?: string | undefined;
  audiences?: string[] | undefined;
  /** The Secret that the token is bound to. */
  boundSecret?: string | undefined;
}

/** What a token says of itself, unverified. Empty if it is no JWT. */
export function claimsOf(token: string): TokenClaims {
  const [header, payload] = token.split('.', 2).map((part) => Buffer.from(part, 'base64url').toString());
  const claims = jsonAs(claimsSchema, payload);
  return {
    expiresAt: claims?.exp === undefined ? undefined : claims.exp * SECOND,
    jti: claims?.jti,
    signedBy: claims && jsonAs(headerSchema, header)?.kid,
    issuer: claims?.iss,
    subject: claims?.sub,
    audiences: claims?.aud,
    boundSecret: claims?.['kubernetes.io']?.secret?.name,
  };
}
