import { digest, isSameJson } from '../../../lib/hash.ts';
import { parseDuration } from '../../../model/duration.ts';
import { SECRET, type KubeObject } from '../../../model/kube.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Parcel, Readiness } from '../../../ports/delivery.ts';
import { noteOn, patchSeen } from '../objects/own-objects.ts';
import { restartsSchema, unpackMemo, type Restarts } from './memo.ts';
import { restartFor, titleOf, workloadOf, type Workload } from './rollout.ts';
import type { SecretSpec } from './schema.ts';
import { editionOf, stateOf } from './state.ts';

// Which workloads have had their restart is noted on the Secret, since GitOps takes what we put on a workload off again.

const RESTARTS_ANNOTATION = 'tokenwheel.dev/restarts';
/** The earlier form of that note: a digest of the value and the workloads, once all had rolled out. */
const RESTARTED_ANNOTATION = 'tokenwheel.dev/restarted';

function workloadsOf({ spec, variables }: Parcel<SecretSpec>): Workload[] {
  return spec.restart.map((entry) => workloadOf(entry, variables));
}

/** All that the Secret and the table know of the restarts for the data that it holds. */
export function restartsOf(parcel: Parcel<SecretSpec>, secret: KubeObject): Restarts {
  const [state, named] = [stateOf(secret), workloadsOf(parcel)];
  const edition = state ? editionOf(state) : '';
  const restarted = secret.metadata.annotations?.[RESTARTED_ANNOTATION];
  const allDone = restarted !== undefined && restarted === digest([state?.value ?? '', named]);
  const workloads: Restarts['workloads'] = Object.fromEntries(
    allDone ? named.map((workload) => [titleOf(workload), 'done']) : [],
  );
  for (const note of [unpackMemo(parcel.memo), noteOn(secret, RESTARTS_ANNOTATION, restartsSchema)]) {
    for (const [title, restart] of note?.edition === edition ? Object.entries(note.workloads) : []) {
      if (workloads[title] !== 'done') workloads[title] = restart;
    }
  }
  return { edition, workloads };
}

/** Restarts each workload that has not had its restart for this data. Gives what their rollouts still wait for. */
export async function restartAll(
  context: ClusterContext,
  parcel: Parcel<SecretSpec>,
  secret: KubeObject,
): Promise<Pick<Readiness, 'waiting' | 'limit'>> {
  if (parcel.spec.restart.length === 0) return {};
  const before = restartsOf(parcel, secret);
  const after = { ...before, workloads: { ...before.workloads } };
  const [value, limit] = [stateOf(secret)?.value ?? '', parseDuration(parcel.spec.timeouts.rollout)];
  // One that is missing or stuck must not keep the others on the earlier value.
  const outcomes = await Promise.allSettled(
    workloadsOf(parcel).map(async (workload) => {
      const earlier = before.workloads[titleOf(workload)];
      if (earlier === 'done') return undefined;
      const { restart, waiting, failure, drainedAt } = await restartFor(context, secret.metadata, workload, {
        value,
        limit,
        earlier,
      });
      after.workloads[titleOf(workload)] = (waiting ?? failure) ? restart : 'done';
      if (failure) throw new Error(failure);
      return { waiting, limit: Math.max(limit, (drainedAt ?? 0) - restart.since + limit) };
    }),
  );
  if (!isSameJson(before, after)) {
    const annotations = { [RESTARTS_ANNOTATION]: JSON.stringify(after) };
    await patchSeen(context, SECRET, secret, { metadata: { annotations } });
  }
  let slowest: Pick<Readiness, 'waiting' | 'limit'> = {};
  for (const outcome of outcomes) {
    if (outcome.status === 'rejected') throw outcome.reason;
    if (outcome.value?.waiting !== undefined && outcome.value.limit > (slowest.limit ?? -1)) slowest = outcome.value;
  }
  return slowest;
}
