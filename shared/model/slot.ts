import * as z from 'zod';
import { stringMap } from './schema.ts';

/** A source's kind and its settings. */
export const originSchema = z.object({ kind: z.string(), spec: z.unknown() });
export type Origin = z.infer<typeof originSchema>;

/** A credential in the engine's terms, whether configured or found. Times are milliseconds. */
export const slotDeclarationSchema = z.object({
  name: z.string(),
  source: originSchema,
  /** Omitted: values never expire, or are read. */
  ttl: z.number().optional(),
  /** Omitted: at two thirds. */
  renewAt: z.union([z.object({ share: z.number() }), z.object({ after: z.number() })]).optional(),
  window: z.object({ cron: z.string(), duration: z.number(), timeZone: z.string() }).optional(),
  overlap: z.number().optional(),
  /** No value outlives this, and none is minted after it. */
  endsAt: z.number().optional(),
  mirror: z
    .object({
      /** A template. */
      name: z.string().optional(),
      kmsKeyId: z.string().optional(),
      tags: stringMap.optional(),
      readers: z.array(z.string()).optional(),
      replicas: z.array(z.object({ region: z.string(), kmsKeyId: z.string().optional() })).optional(),
      import: z.boolean().optional(),
      field: z.string().optional(),
    })
    .optional(),
});
export type SlotDeclaration = z.infer<typeof slotDeclarationSchema>;

/** What is proposed for a delivered token: it lasts six days with no renewal, and is revoked after 25 hours. */
export const OUTAGE_PROOF = { ttl: '7d', renewAt: '24h', overlap: '1h' };
