import * as z from 'zod';
import { digest } from '../../../lib/hash.ts';
import { formatDuration, MINUTE, timestamp } from '../../../model/duration.ts';
import { isRefused } from '../../../model/errors.ts';
import type { KubeObject, ObjectRef, Resource } from '../../../model/kube.ts';
import { objectNameSchema } from '../../../model/names.ts';
import { parseAs, stringMap } from '../../../model/schema.ts';
import { render, type Variables } from '../../../model/template.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import { valid } from '../objects/checks.ts';
import type { Restart } from './memo.ts';
import { podsFrom } from './pods.ts';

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
    template: z.looseObject({ metadata: z.looseObject({ annotations: stringMap.optional() }).optional() }),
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

export const RESTART_MARK = 'tokenwheel.dev/restart-';

/** From `KIND/NAME`. */
export function splitWorkload(entry: string): Workload {
  const slash = entry.indexOf('/');
  return { kind: entry.slice(0, slash).toLowerCase() as Workload['kind'], name: entry.slice(slash + 1) };
}

export function workloadOf(entry: string, variables: Variables): Workload {
  const { kind, name } = splitWorkload(entry);
  return { kind, name: valid(objectNameSchema, render(name, variables)) };
}

export function titleOf({ kind, name }: Workload): string {
  return `${kind}/${name}`;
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
 * Taking our annotation off can bring the earlier template back, and with it the earlier pods. The rollout then looks
 * complete, so only the pods can show whether it happened.
 */
async function undoneLag(
  context: ClusterContext,
  object: KubeObject,
  { spec, status }: WorkloadState,
  { since, from }: Restart,
): Promise<string | undefined> {
  const hasPods = status.replicas + status.desiredNumberScheduled > 0;
  if (!hasPods || (from !== undefined && from !== digest(spec.template))) return undefined;
  const undone = 'our annotation was taken off its pod template';
  try {
    const pod = (await podsFrom(context, object, since)).find(({ metadata }) => !metadata.deletionTimestamp);
    return (
      pod && `${undone} before the pod ${pod.metadata.name} was replaced, so it needs a \`kubectl rollout restart\``
    );
  } catch (error) {
    if (!isRefused(error, 403)) throw error;
    return `${undone}, and it takes the right to list pods in ${object.metadata.namespace ?? ''} to see whether they were replaced`;
  }
}

/** No controller counts a pod that is being deleted, though it runs until its `deletionTimestamp`. */
async function lastToDrain(
  context: ClusterContext,
  object: KubeObject,
  { since }: Restart,
): Promise<{ name: string; at: number } | undefined> {
  // The cluster's clock may be ahead of ours.
  return (await podsFrom(context, object, since + MINUTE))
    .map(({ metadata: { name, deletionTimestamp } }) => ({ name, at: Date.parse(deletionTimestamp ?? '') }))
    .filter(({ at }) => at > context.now())
    .sort((a, b) => b.at - a.at)[0];
}

export interface Rollout {
  restart: Restart;
  /** When the grace period ends of the last earlier pod, if that is all that it waits for. */
  drainedAt?: number | undefined;
  /** With neither of these, it is complete. */
  waiting?: string | undefined;
  failure?: string | undefined;
}

/** Restarts a workload, unless it was restarted `earlier` or its pod template names this value of the Secret. */
export async function restartFor(
  context: ClusterContext,
  secret: ObjectRef,
  workload: Workload,
  { value, limit, earlier }: { value: string; limit: number; earlier: Restart | undefined },
): Promise<Rollout> {
  const { kind, name } = workload;
  const [ref, title] = [{ namespace: secret.namespace, name }, titleOf(workload)];
  const object = await context.kube.get(WORKLOADS[kind], ref);
  if (!object) {
    throw new Error(`${title} does not exist in ${secret.namespace ?? ''}. Create it, or take it out of \`restart\`.`);
  }
  const state = parseAs(workloadSchema, object, title);
  // One annotation for each Secret, since a workload may use several.
  const annotation = `${RESTART_MARK}${digest(secret.name)}`;
  const [held, heldSince = ''] = state.spec.template.metadata?.annotations?.[annotation]?.split(' ') ?? [];
  const restart = earlier ?? (held === value ? { since: Date.parse(heldSince) || 0 } : undefined);
  let lag = rolloutLag(kind, state);
  if (!restart) {
    const since = context.now();
    const annotations = { [annotation]: `${value} ${timestamp(since)}` };
    await context.kube.patch(WORKLOADS[kind], ref, { spec: { template: { metadata: { annotations } } } });
    const from = lag === undefined ? digest(state.spec.template) : undefined;
    return { restart: { since, from }, waiting: `waiting for ${title} to restart` };
  }
  if (held !== value) lag ??= await undoneLag(context, object, state, restart);
  const pod = lag === undefined ? await lastToDrain(context, object, restart) : undefined;
  if (pod) {
    const waiting = `waiting for ${title}: the earlier pod ${pod.name} is draining, until ${timestamp(pod.at)} at most`;
    return { restart, waiting, drainedAt: pod.at };
  }
  if (lag === undefined || context.now() - restart.since <= limit) {
    return { restart, waiting: lag && `waiting for ${title}: ${lag}` };
  }
  const failure = `${title} has not rolled out after ${formatDuration(limit)}: ${lag}. Fix it, or raise timeouts.rollout.`;
  return { restart, failure };
}
