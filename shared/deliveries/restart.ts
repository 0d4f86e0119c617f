import { z } from 'zod';
import { formatDuration, timestamp } from '../model/duration.ts';
import { digest } from '../model/hash.ts';
import { permission, type ObjectRef, type Permission, type Resource } from '../model/kube.ts';
import { objectNameSchema } from '../model/names.ts';
import { parseAs, stringMap } from '../model/schema.ts';
import type { Site } from '../model/site.ts';
import { render, type Variables } from '../model/template.ts';
import { valid } from './checks.ts';

export const WORKLOADS = {
  deployment: { apiVersion: 'apps/v1', kind: 'Deployment', plural: 'deployments' },
  statefulset: { apiVersion: 'apps/v1', kind: 'StatefulSet', plural: 'statefulsets' },
  daemonset: { apiVersion: 'apps/v1', kind: 'DaemonSet', plural: 'daemonsets' },
} as const satisfies Record<string, Resource>;

export interface Workload {
  kind: keyof typeof WORKLOADS;
  name: string;
}

const amount = z.number().default(0);
const workloadSchema = z.object({
  metadata: z.object({ generation: amount }),
  spec: z.object({
    replicas: z.number().default(1),
    paused: z.boolean().optional(),
    updateStrategy: z
      .object({ type: z.string().optional(), rollingUpdate: z.object({ partition: amount }).optional() })
      .optional(),
    template: z.object({ metadata: z.object({ annotations: stringMap.optional() }).optional() }),
  }),
  status: z
    .object({
      observedGeneration: amount,
      replicas: amount,
      updatedReplicas: amount,
      availableReplicas: amount,
      desiredNumberScheduled: amount,
      updatedNumberScheduled: amount,
      numberAvailable: amount,
    })
    .prefault({}),
});
type WorkloadState = z.infer<typeof workloadSchema>;

/** From `KIND/NAME`. */
export function workloadOf(entry: string, variables: Variables): Workload {
  const slash = entry.indexOf('/');
  return {
    kind: entry.slice(0, slash).toLowerCase() as Workload['kind'],
    name: valid(objectNameSchema, render(entry.slice(slash + 1), variables)),
  };
}

export function restartPermission(namespace: string, { kind, name }: Workload): Permission {
  return permission(WORKLOADS[kind], ['get', 'patch'], { namespace, resourceNames: [name] });
}

/** Stricter than `kubectl rollout status`: a pod that a partition holds back still uses the earlier value. */
function rolloutLag(kind: Workload['kind'], { metadata, spec, status }: WorkloadState): string | undefined {
  if (status.observedGeneration < metadata.generation) return 'its controller has not seen the change';
  const [wanted, updated, available] =
    kind === 'daemonset'
      ? [status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable]
      : [spec.replicas, status.updatedReplicas, status.availableReplicas];
  if (updated < wanted) {
    if (spec.paused) return 'it is paused';
    if (spec.updateStrategy?.type === 'OnDelete') return 'its strategy is OnDelete, so its pods must be deleted';
    const partitioned = spec.updateStrategy?.rollingUpdate?.partition ? ', and its partition holds some back' : '';
    return `${updated} of ${wanted} pods are new${partitioned}`;
  }
  if (status.replicas > updated) return 'earlier pods are still running';
  return available < wanted ? `${available} of ${wanted} pods are available` : undefined;
}

/**
 * Restarts a workload unless its pod template already names this value of the Secret.
 * Gives what its rollout still waits for, and throws once that has taken longer than `limit`.
 */
export async function restartFor(
  site: Site,
  secret: ObjectRef,
  { kind, name }: Workload,
  { value, limit }: { value: string; limit: number },
): Promise<string | undefined> {
  const [ref, title] = [{ namespace: secret.namespace, name }, `${kind}/${name}`];
  const object = await site.kube.get(WORKLOADS[kind], ref);
  if (!object) {
    throw new Error(`${title} does not exist in ${secret.namespace ?? ''}. Create it, or take it out of \`restart\`.`);
  }
  const state = parseAs(workloadSchema, object, title);
  // One annotation for each Secret, since a workload may use several.
  const annotation = `tokenwheel.dev/restart-${digest(secret.name)}`;
  const [held, since = ''] = state.spec.template.metadata?.annotations?.[annotation]?.split(' ') ?? [];
  if (held !== value) {
    const annotations = { [annotation]: `${value} ${timestamp(site.now())}` };
    await site.kube.patch(WORKLOADS[kind], ref, { spec: { template: { metadata: { annotations } } } });
    return `waiting for ${title} to restart`;
  }
  const lag = rolloutLag(kind, state);
  if (lag === undefined || site.now() - Date.parse(since) <= limit) return lag && `waiting for ${title}: ${lag}`;
  throw new Error(
    `${title} has not rolled out after ${formatDuration(limit)}: ${lag}. Mend it, or raise timeouts.rollout.`,
  );
}
