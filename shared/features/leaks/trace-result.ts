import * as z from 'zod';

const deliveredSchema = z.object({
  name: z.string(),
  cluster: z.string(),
  /** `namespace/name`, while the delivery exists. */
  id: z.string().optional(),
  /** It still holds this generation. */
  holds: z.boolean(),
});

const foundSchema = z.object({
  found: z.literal(true),
  credential: z.string(),
  cluster: z.string(),
  generation: z.string(),
  jti: z.string().optional(),
  /** Whether it was the one in force when it was traced. */
  current: z.boolean(),
  expiresAt: z.string().optional(),
  mirror: z.string().optional(),
  deliveries: z.array(deliveredSchema),
  /** Null: the source could not be asked. */
  accepted: z.boolean().nullable(),
  /** Why it is refused, why that is not known, or why it could not be revoked. */
  reason: z.string().optional(),
  /** Set if nothing but its expiry ends it. */
  irrevocable: z.literal(true).optional(),
  /** With `revoke`: it is now refused. */
  revoked: z.boolean().optional(),
  replacedBy: z.string().optional(),
});
export type Traced = z.infer<typeof foundSchema>;

const unknownSchema = z.object({
  found: z.literal(false),
  reason: z.string(),
  unsearched: z.array(z.object({ cluster: z.string(), reason: z.string() })),
});

const answerSchema = z.discriminatedUnion('found', [foundSchema, unknownSchema]);
export type Answer = z.infer<typeof answerSchema>;

/** If the text held several values: the answer for each, this one first. */
const all = z.array(answerSchema).optional();
export const traceSchema = z.discriminatedUnion('found', [foundSchema.extend({ all }), unknownSchema.extend({ all })]);
export type Trace = z.infer<typeof traceSchema>;
