import * as z from 'zod';

/** Something that happened, with references and no values. */
export const historyEventSchema = z.object({
  /** RFC 3339, UTC. */
  at: z.string(),
  /** `schedule`, `webhook:NAME`, or the ARN of a person, a role or a stack. */
  actor: z.string(),
  action: z.string(),
  credential: z.string().optional(),
  cluster: z.string().optional(),
  /** Set if it happened in a cluster that the name has since left. */
  former: z.string().optional(),
  delivery: z.string().optional(),
  generation: z.string().optional(),
  jti: z.string().optional(),
  /** When the value expires. */
  expiresAt: z.string().optional(),
  /** What the entry or the value lets its holder do, in the configuration's words. */
  grants: z.string().optional(),
  /** Where it is put, and who may read it there. */
  goesTo: z.string().optional(),
  reason: z.string(),
});
export type HistoryEvent = z.infer<typeof historyEventSchema>;

export const SCHEDULE_ACTOR = 'schedule';
