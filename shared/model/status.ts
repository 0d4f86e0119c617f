import * as z from 'zod';
import { modeSchema } from './access.ts';
import { stringMap } from './schema.ts';

export const stateSchema = z.enum(['ready', 'pending', 'failing', 'offline', 'paused', 'removing']);
export type State = z.infer<typeof stateSchema>;

const standing = { state: stateSchema, reason: z.string().optional() };

const staleness = {
  /** It is failing because passes have stopped checking it. */
  stale: z.boolean().optional(),
  /** For such a one: what was wrong at the last check. */
  lastReason: z.string().optional(),
};

const clusterStatusSchema = z.object({
  name: z.string(),
  labels: stringMap,
  origin: z.string().optional(),
  /** Whether the cluster confines tokenwheel's login. Omitted until a pass has looked. */
  rights: modeSchema.optional(),
  ...standing,
  ...staleness,
  /** When a pass last reached it and recorded what it saw. */
  checkedAt: z.string().optional(),
  accessExpiresAt: z.string().optional(),
  /** Omitted for a login that tokenwheel does not renew. */
  accessRenewAt: z.string().optional(),
  /** Set when our access will soon lapse. */
  warning: z.string().optional(),
});
export type ClusterStatus = z.infer<typeof clusterStatusSchema>;

export const slotStatusSchema = z.object({
  credential: z.string(),
  cluster: z.string(),
  ...standing,
  ...staleness,
  mirror: z.string().optional(),
  generation: z.string().optional(),
  jti: z.string().optional(),
  issuedAt: z.string().optional(),
  expiresAt: z.string().optional(),
  renewAt: z.string().optional(),
  /** Near expiry, and nothing has renewed it. */
  atRisk: z.boolean().optional(),
  warning: z.string().optional(),
  /** Other generations that may still work, oldest first. One whose publication is in doubt has no `revokeAt`. */
  earlier: z
    .array(
      z.object({
        generation: z.string(),
        issuedAt: z.string(),
        expiresAt: z.string().optional(),
        revokeAt: z.string().optional(),
      }),
    )
    .optional(),
  /** The deliveries that hold up their revocation. */
  heldBy: z.array(z.string()).optional(),
});
export type SlotStatus = z.infer<typeof slotStatusSchema>;

export const deliveryStatusSchema = z.object({
  name: z.string(),
  cluster: z.string(),
  ...standing,
  ...staleness,
  section: z.string(),
  /** `namespace/name`. */
  id: z.string().optional(),
  /** On the one entry that stands for a fan-out in a cluster. Its state is the worst of its namespaces'. */
  namespaces: z
    .object({
      total: z.number(),
      ready: z.number(),
      pending: z.number(),
      failing: z.number(),
      removing: z.number(),
      atRisk: z.number().optional(),
    })
    .optional(),
  /** On an entry that follows it, for a namespace that stands otherwise than the rest. */
  namespace: z.string().optional(),
  credential: z.string().optional(),
  sourceCluster: z.string().optional(),
  generation: z.string().optional(),
  /** Of the value that it holds, which may be older than its slot's. For a fan-out, the earliest of its namespaces'. */
  expiresAt: z.string().optional(),
  /** That value is near expiry, or past it. */
  atRisk: z.boolean().optional(),
  warning: z.string().optional(),
});
export type DeliveryStatus = z.infer<typeof deliveryStatusSchema>;

const findingStatusSchema = z.object({
  kind: z.string(),
  cluster: z.string(),
  namespace: z.string(),
  name: z.string(),
  ...standing,
  ...staleness,
  expiresAt: z.string().optional(),
  details: z.record(z.string(), z.json()).optional(),
});
export type FindingStatus = z.infer<typeof findingStatusSchema>;

/** A value of ours that should be dead, and has been seen neither refused nor expired. */
const owedStatusSchema = z.object({
  credential: z.string(),
  cluster: z.string(),
  generation: z.string(),
  jti: z.string().optional(),
  /** Set if the cluster's name has since moved to another: what `clusters remove` calls the one that issued it. */
  former: z.string().optional(),
  server: z.string().optional(),
  since: z.string(),
  expiresAt: z.string().optional(),
  /** `pending`, then `failing`. `offline` where waiting is all that anyone can do. */
  ...standing,
});
export type OwedStatus = z.infer<typeof owedStatusSchema>;

/** The work that belongs to no cluster: listing the registered ones, and the slots under `@aws`. */
const awsStatusSchema = z.object({
  state: z.literal('failing'),
  reason: z.string(),
  ...staleness,
  checkedAt: z.string().optional(),
});

/** The least time that any value, or our own access, has left when its renewal comes due, and whose that is. */
export const outageMarginSchema = z.object({ seconds: z.number(), credential: z.string(), cluster: z.string() });

export type OutageMargin = z.infer<typeof outageMarginSchema>;

export const statusSchema = z.object({
  clusters: z.array(clusterStatusSchema),
  slots: z.array(slotStatusSchema),
  deliveries: z.array(deliveryStatusSchema),
  findings: z.array(findingStatusSchema),
  owed: z.array(owedStatusSchema),
  /** Removals that wait for `sweep --confirm`. */
  heldRemovals: z.number(),
  /** Omitted if nothing is renewed. */
  outageMargin: outageMarginSchema.optional(),
  /** Set only while it fails. */
  aws: awsStatusSchema.optional(),
});
export type Status = z.infer<typeof statusSchema>;
