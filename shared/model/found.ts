import * as z from 'zod';
import { clusterSchema } from './cluster.ts';
import { stringMap } from './schema.ts';
import { slotDeclarationSchema } from './slot.ts';
import { stateSchema } from './status.ts';

/** One object that a finder saw, and what follows from it. It is stored, so it holds no secret value. */
export const foundSchema = z.object({
  kind: z.string(),
  namespace: z.string(),
  name: z.string(),
  uid: z.string().optional(),
  cluster: clusterSchema.optional(),
  /** A slot in the host cluster. Its name must hold a "/", which no declared name can. */
  credential: slotDeclarationSchema.optional(),
  /** Deliveries in the host cluster, written as in the configuration's `section`. */
  deliveries: z.array(z.object({ section: z.string(), name: z.string(), spec: z.json() })).optional(),
  /** The cluster's namespaces, less those that are terminating, with just the labels that have these keys. */
  listing: z.object({ keys: z.array(z.string()), namespaces: z.array(z.tuple([z.string(), stringMap])) }).optional(),
  /** Shown in `status`. */
  finding: z
    .object({
      state: stateSchema,
      reason: z.string().optional(),
      expiresAt: z.number().optional(),
      details: z.record(z.string(), z.json()).optional(),
    })
    .optional(),
  /** It could not be understood this time, so what it declared before still stands. */
  unknown: z.boolean().optional(),
  /** Its deletion was seen: what it declared is removed at once. */
  deleting: z.boolean().optional(),
  /** Why the sweep should remove it. */
  sweep: z.string().optional(),
  /** When time alone will change it, so that the finder looks again then. */
  changesAt: z.number().optional(),
});
export type Found = z.infer<typeof foundSchema>;
