import { EventBridgeClient, PutEventsCommand, type PutEventsRequestEntry } from '@aws-sdk/client-eventbridge';
import { setMaxListeners } from 'node:events';
import pMap from 'p-map';
import { awsError, clientConfig, type AwsOptions } from '../../model/aws/calls.ts';
import { SECOND } from '../../model/duration.ts';
import { DETAIL_TYPES, EVENT_SOURCE } from '../../model/messages/bus-event.ts';
import type { EventBus } from '../../ports/services/deps.ts';

const BATCH_SIZE = 10;
const ATTEMPTS = 3;
/** With its reason cut to this, a full batch is far below the 256 KB that one call takes. */
const LONGEST_REASON = 1000;
/** A pass publishes in the few seconds that it has for closing, and a VPC may have no route to EventBridge. */
const TIME_LIMIT = 3 * SECOND;

/** The `EventBus` port, on the account's default bus. */
export function eventBridge(deployment: string, aws?: AwsOptions, timeLimit: number = TIME_LIMIT): EventBus {
  const client = new EventBridgeClient(clientConfig(aws));

  async function put(Entries: PutEventsRequestEntry[], abortSignal: AbortSignal, attempt: number = 1): Promise<void> {
    const { Entries: results = [] } = await client
      .send(new PutEventsCommand({ Entries }), { abortSignal })
      .catch((error: unknown) => {
        throw awsError(error, 'PutEvents');
      });
    // A batch can fail in part and still answer 200. The results are in the order of the entries.
    const failed = Entries.filter((_entry, index) => results[index]?.ErrorCode);
    if (failed.length === 0) return;
    if (attempt < ATTEMPTS) return put(failed, abortSignal, attempt + 1);
    throw new Error(`the bus refused ${failed.length} events: ${results.find((each) => each.ErrorCode)?.ErrorCode}`);
  }

  return {
    async publish(events) {
      const entries = events
        .filter(({ action }) => DETAIL_TYPES.has(action))
        .map((event) => ({
          Source: EVENT_SOURCE,
          DetailType: DETAIL_TYPES.get(event.action),
          Time: new Date(event.at),
          Detail: JSON.stringify({ deployment, ...event, reason: event.reason.slice(0, LONGEST_REASON) }),
        }));
      const batches = Array.from({ length: Math.ceil(entries.length / BATCH_SIZE) }, (_, index) =>
        entries.slice(index * BATCH_SIZE, (index + 1) * BATCH_SIZE),
      );
      const signal = AbortSignal.timeout(timeLimit);
      // Every call listens to it.
      setMaxListeners(0, signal);
      const errors: unknown[] = [];
      await pMap(batches, (batch) => put(batch, signal).catch((error: unknown) => errors.push(error)), {
        concurrency: 8,
      });
      if (errors.length > 0) throw errors[0];
    },
  };
}
