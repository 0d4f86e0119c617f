import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { SECOND, timestamp } from '../../model/duration.ts';
import { isRefused } from '../../model/errors.ts';
import type { Found } from '../../model/found.ts';
import { refText, type KubeObject } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Outcome } from '../../ports/finder.ts';
import { listServed } from '../kubernetes/objects/adopt.ts';
import { otherController } from './managed.ts';
import { GARAGE_ADMIN_TOKEN, letGo, managedTokenSchema, missingClusterReason } from './resources.ts';
import { TOKEN_VERSIONS, type Entry } from './token-object.ts';

// A managed GarageAdminToken's status, in garage-operator's phases and reasons.

interface Standing {
  phase: 'Pending' | 'Ready' | 'Expired' | 'Error' | 'Deleting';
  reason: string;
  message: string;
}

const conditionsSchema = z.object({
  conditions: z.array(z.looseObject({ type: z.string(), status: z.string(), lastTransitionTime: z.string() })),
});

function standingOf(found: Found, { slot, deliveries }: Outcome, expired: boolean): Standing {
  const parts = [found.finding, slot, ...deliveries];
  const failing = parts.find((part) => part?.state === 'failing');
  const trouble = failing?.reason ?? '';
  if (found.deleting) return { phase: 'Deleting', reason: 'Deleting', message: trouble || 'revoking its tokens' };
  if (expired && !found.finding) {
    const message =
      slot?.state === 'failing' ? `its expiration has passed, but ${trouble}` : 'its expiration has passed';
    return { phase: 'Expired', reason: 'Expired', message };
  }
  const cluster = managedTokenSchema.safeParse(found.credential?.source.spec).data?.cluster;
  if (cluster && trouble === missingClusterReason(cluster))
    return { phase: 'Pending', reason: 'ClusterNotReady', message: trouble };
  if (failing) return { phase: 'Error', reason: 'Error', message: trouble };
  // A plain pause has no reason, and leaves the token working.
  if (slot?.state === 'paused' && slot.reason) return { phase: 'Error', reason: 'Revoked', message: slot.reason };
  const waiting = parts.find(
    (part) => part && part.state !== 'ready' && part.state !== 'paused' && part.state !== 'removing',
  );
  if (waiting || !slot?.generation)
    return { phase: 'Pending', reason: 'Pending', message: waiting?.reason ?? 'waiting for its first token' };
  return { phase: 'Ready', reason: 'TokenReady', message: 'its Secret holds a token that Garage accepts' };
}

/** Every field, with undefined for those that are not to be set. */
function statusOf(object: KubeObject, found: Found, outcome: Outcome, now: number): Record<string, unknown> {
  const endsAt = found.credential?.endsAt;
  const expired = endsAt !== undefined && endsAt <= now;
  const { phase, reason, message } = standingOf(found, outcome, expired);
  const status = phase === 'Ready' ? 'True' : 'False';
  const conditions = conditionsSchema.safeParse(object.status).data?.conditions ?? [];
  const unchanged = conditions.find((condition) => condition.type === 'Ready' && condition.status === status);
  const lastTransitionTime = unchanged?.lastTransitionTime ?? timestamp(now - (now % SECOND));
  const observedGeneration = object.metadata.generation;
  const delivered = outcome.deliveries.find(({ state, generation }) => generation && state !== 'removing');
  const [namespace, name] = delivered?.id?.split('/') ?? [];
  return {
    phase,
    conditions: [
      { type: 'Ready', status, reason, message, observedGeneration, lastTransitionTime },
      ...conditions.filter(({ type }) => type !== 'Ready'),
    ],
    observedGeneration,
    secretRef: name ? { namespace, name } : undefined,
    tokenId: outcome.slot?.jti,
    expiration: endsAt === undefined ? undefined : timestamp(endsAt),
    expired,
  };
}

export async function reportManaged(
  context: ClusterContext,
  entry: Entry,
  found: Found,
  outcome: Outcome,
): Promise<void> {
  const listing = await listServed(context, TOKEN_VERSIONS, entry);
  const object = listing?.objects.get(refText(found));
  if (!listing || !object) return;
  if (found.deleting && !outcome.slot && outcome.deliveries.length === 0)
    return letGo(context.kube, context.deployment, found);
  if (otherController(context, object, listing)) return;
  const status = statusOf(object, found, outcome, context.now());
  if (digest(status) === digest(object.status ?? {})) return;
  const patch = Object.fromEntries(Object.entries(status).map(([key, value]) => [key, value ?? null]));
  await context.kube
    .patch(GARAGE_ADMIN_TOKEN, found, { metadata: { uid: found.uid }, status: patch }, 'status')
    .catch((error: unknown) => {
      if (!isRefused(error, 404)) throw error;
    });
}
