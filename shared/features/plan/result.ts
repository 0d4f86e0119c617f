import * as z from 'zod';

// What `plan` says. It names objects and keys, and never holds a value.

const text = z.string().optional();
const names = z.array(z.string());

const objectChangeSchema = z.object({
  /** `create`, `update`, `take over`, `restart`, `delete`, `keep` or `revoke`. */
  action: z.string(),
  /** A Kubernetes kind, `Mirror` or `Token`. */
  kind: z.string(),
  /** `NAMESPACE/NAME` where it has a namespace. */
  name: z.string(),
  detail: text,
  keys: z.object({ added: names, changed: names, removed: names }).optional(),
});
export type ObjectChange = z.infer<typeof objectChangeSchema>;
export type KeyChanges = NonNullable<ObjectChange['keys']>;

export const stepSchema = z.object({
  cluster: z.string(),
  credential: text,
  delivery: text,
  /** `publish`, `revoke`, `deliver`, `remove`, `repair`, `wait`, `skip`, `fail`, and so on. */
  action: z.string(),
  generation: text,
  reason: z.string(),
  objects: z.array(objectChangeSchema).optional(),
  /** For `remove`: what it waits for besides `removeAfter`. */
  hold: z.object({ until: z.enum(['replaced', 'confirmed']), reason: z.string() }).optional(),
});
export type PlanStep = z.infer<typeof stepSchema>;
/** A step in a cluster that is known from elsewhere. */
export type Step = Omit<PlanStep, 'cluster'>;

export const warningSchema = z.object({ cluster: text, credential: text, reason: z.string() });
export type PlanWarning = z.infer<typeof warningSchema>;
