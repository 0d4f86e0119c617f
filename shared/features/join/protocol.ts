import * as z from 'zod';
import { MINUTE } from '../../model/duration.ts';
import { rowSchema } from '../../model/grant.ts';
import { Refusal } from '../../model/messages/route.ts';
import { labelKeySchema, labelsSchema, nameSchema } from '../../model/names.ts';
import { stringMap } from '../../model/schema.ts';

/** How long after it was made an offer is still admitted, even if its token has expired since. */
export const OFFER_LIFETIME = 30 * MINUTE;

/** The id of the join token in a text, if the text is one. The id is no secret. */
export function joinTokenId(text: string): string | undefined {
  return /^twj\.([\da-f]{16})\.[\da-f]{64}$/.exec(text)?.[1];
}

const identifier = z.string().regex(/^[!-~]{1,128}$/, { error: 'Use 1 to 128 visible ASCII characters.' });
const applicantSchema = z.object({
  clusterName: nameSchema,
  /** The UID of kube-system. */
  clientID: identifier,
  clusterLabels: labelsSchema.nullish().transform((labels) => labels ?? {}),
});
export type Applicant = z.infer<typeof applicantSchema> & { server: string };

export const joinRequestSchema = applicantSchema.extend({
  /** The same for each retry of one join. */
  clientRandom: identifier,
  kubeconfig: z.string(),
  dryRun: z.literal(false).optional(),
});
export type JoinRequest = z.infer<typeof joinRequestSchema>;

/** Asks whether a join would be let in, before anything is made in the cluster. It spends no use. */
export const joinEnquirySchema = applicantSchema.extend({ dryRun: z.literal(true), server: z.string().max(2048) });

export const joinTermsSchema = z.object({
  clusterName: z.string(),
  granted: z.literal(false),
  deployment: z.object({ name: z.string(), owner: z.string().regex(/^[\da-f]{16}$/) }),
  /** `settings.labels`, for the objects that the cluster is about to make. */
  labels: stringMap.optional(),
  /** Under `rights: minimal`: what the cluster is to grant. */
  rights: z.array(rowSchema).optional(),
});
export type JoinTerms = z.infer<typeof joinTermsSchema>;

export const joinGrantSchema = z.object({ clusterName: z.string(), granted: z.literal(true) });
export type JoinGrant = z.infer<typeof joinGrantSchema>;

/** The text of a secret in the inbox. It holds the join token, as the one proof that cannot be made up. */
export const offerSchema = joinRequestSchema.extend({ joinToken: z.string() });
export type Offer = z.infer<typeof offerSchema>;

/** A join token's record. The function that faces the internet can read it, and cannot write it. */
export const joinTokenSchema = z.object({
  id: z.string(),
  hash: z.string(),
  createdBy: z.string(),
  createdAt: z.number(),
  expiresAt: z.number(),
  uses: z.number(),
  labels: stringMap,
  allowLabels: z.array(labelKeySchema),
  /** The offers that were admitted with it, each with a digest of what it asked for. */
  admitted: z.array(z.object({ offer: z.string(), terms: z.string() })),
});
export type JoinToken = z.infer<typeof joinTokenSchema>;

/** One answer for unknown, revoked, expired and used up. */
export function badToken(): Refusal {
  return new Refusal(
    401,
    'the join token is unknown, expired, revoked or used up. Get another from `tokenwheel join-token create`.',
  );
}
