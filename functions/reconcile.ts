import type { SQSBatchResponse } from 'aws-lambda';
import * as z from 'zod';
import type { Redeliver } from '../shared/adapters/aws/queue.ts';
import { CLOSING_TIME } from '../shared/core/pass/pass.ts';
import type { PassResult } from '../shared/core/reconcile/close.ts';
import { reconcile } from '../shared/core/reconcile/reconcile.ts';
import { ALIVE_FOR, BEAT } from '../shared/core/store/live-lease.ts';
import { admitOffers } from '../shared/features/join/admit.ts';
import { workOnJob } from '../shared/features/remote/jobs.ts';
import { heartbeat } from '../shared/lib/heartbeat.ts';
import { loggedReason } from '../shared/model/bugs.ts';
import { SECOND } from '../shared/model/duration.ts';
import { messageSchema } from '../shared/model/messages/queue.ts';
import { jsonOf, parseAs } from '../shared/model/schema.ts';
import type { EngineDeps } from '../shared/ports/services/deps.ts';
import { withAdapters } from '../shared/wire/adapters.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { jobs } from '../shared/wire/jobs.ts';
import { lambda, type FunctionDefinition, type Invocation } from './stack.ts';

/**
 * By how often a message has been received: how long it holds up its cluster after a pass that threw. The first is when
 * the cluster is due again. Together they outlast a blip, and after the last the message is a dead letter anyway.
 */
const HOLD_UPS = [CLOSING_TIME, 10 * SECOND, 15 * SECOND, 20 * SECOND];

type Ports = EngineDeps & { redeliver?: Redeliver | undefined };

const recordSchema = z.object({
  messageId: z.string(),
  receiptHandle: z.string().optional(),
  body: z.string(),
  attributes: z
    .object({ SentTimestamp: z.coerce.number().optional(), ApproximateReceiveCount: z.coerce.number().optional() })
    .optional(),
});
const eventSchema = z.object({ Records: z.array(recordSchema) });

function measure({ events, status }: PassResult, count: Invocation<EngineDeps>['count']): void {
  const { clusters, slots, deliveries, findings, owed, aws, outageMargin } = status;
  const did = (...actions: string[]): number => events.filter(({ action }) => actions.includes(action)).length;
  count('Passes', 1);
  count('Rotations', did('minted', 'rotated', 'rolledBack'));
  count('Revocations', did('revoked'));
  count('FailingClusters', clusters.filter(({ state }) => state === 'failing').length);
  const failures = [...slots, ...deliveries, ...findings, ...owed].filter(({ state }) => state === 'failing');
  count('Failures', failures.length + Number(aws !== undefined));
  // `mayBeOffline` excuses a cluster's slots, but not a value that a consumer holds.
  const watched = [
    ...slots.filter(({ state }) => state !== 'offline'),
    ...deliveries.filter(({ namespace }) => !namespace),
  ];
  count('AtRisk', watched.filter(({ atRisk }) => atRisk).length);
  count('AccessExpiring', clusters.filter(({ warning }) => warning).length);
  if (outageMargin) count('OutageMarginSeconds', outageMargin.seconds);
}

/** Left alone, a failed message would block its cluster's group, emergencies included, for the whole visibility timeout. */
async function bringForward(
  { redeliver, log }: Ports,
  { receiptHandle, attributes }: z.infer<typeof recordSchema>,
): Promise<void> {
  if (receiptHandle === undefined) return;
  await redeliver?.(receiptHandle, HOLD_UPS[(attributes?.ApproximateReceiveCount ?? 1) - 1] ?? 0).catch(
    (error: unknown) => {
      log.warn('a failed message stays hidden for its whole timeout', { reason: loggedReason(log, error) });
    },
  );
}

/** Longer than a lease is seen to be alive, so that a message which comes again finds the cluster free for a revocation. */
const HIDDEN_FOR = ALIVE_FOR + BEAT + SECOND;

/** Hides messages only for as long as this worker lives, since a hidden one blocks its cluster's group. */
function whileAlive(
  { redeliver, clock }: Ports,
  records: readonly z.infer<typeof recordSchema>[],
  deadline: number,
): () => Promise<void> {
  const handles = redeliver ? records.flatMap(({ receiptHandle }) => receiptHandle ?? []) : [];
  // If this fails, they stay hidden for longer or come twice, and the lease makes that harmless.
  const hide = async (): Promise<boolean> => {
    await Promise.allSettled(handles.map(async (handle) => redeliver?.(handle, HIDDEN_FOR)));
    return handles.length > 0 && clock.now() < deadline;
  };
  const [first, stop] = [hide(), heartbeat(clock, BEAT, hide)];
  return async () => void (await Promise.all([first, stop()]));
}

/** From the queue: one pass for each cluster in the batch, or one job, side by side so that a silent one delays no other. */
export const definition: FunctionDefinition<Ports, z.infer<typeof eventSchema>, SQSBatchResponse> = {
  event: eventSchema,
  async work({ Records }, { ports: deps, remaining, count }) {
    const now = deps.clock.now();
    const deadline = now + remaining() - CLOSING_TIME - SECOND;
    const waited = now - (Records[0]?.attributes?.SentTimestamp ?? now);
    const failed = new Set<string>();
    const handle = async (body: string): Promise<void> => {
      try {
        const message = parseAs(messageSchema, jsonOf(body), 'the message');
        if ('job' in message) return await workOnJob(deps, jobs, message.job, deadline);
        if ('join' in message) return await admitOffers(deps, message.join);
        const result = await reconcile(deps, message.cluster, deadline, { inBatch: message.crowded, waited });
        if (result) measure(result, count);
      } catch (error) {
        deps.log.warn('a pass broke off', { reason: loggedReason(deps.log, error) });
        count('FailingClusters', 1);
        failed.add(body);
      }
    };
    const stopHiding = whileAlive(deps, Records, deadline);
    // Messages for one cluster are alike, so they share a pass and a fate, which keeps their group in order.
    await Promise.all([...new Set(Records.map(({ body }) => body))].map(handle));
    await stopHiding();
    const undone = Records.filter(({ body }) => failed.has(body));
    await Promise.all(undone.map((record) => bringForward(deps, record)));
    return { batchItemFailures: undone.map(({ messageId }) => ({ itemIdentifier: messageId })) };
  },
};

export const handler = lambda(definition, (log) => ({ ...withAdapters(functionDeps(log)), inStack: true }));
