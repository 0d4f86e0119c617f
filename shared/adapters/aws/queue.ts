import {
  ChangeMessageVisibilityCommand,
  GetQueueUrlCommand,
  SendMessageBatchCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { digest } from '../../lib/hash.ts';
import { withRetries } from '../../lib/retry.ts';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { SECOND } from '../../model/duration.ts';
import { envelopesFor, type Envelope } from '../../model/messages/queue.ts';
import type { Queue } from '../../ports/services/deps.ts';

const BATCH_SIZE = 10;
const ATTEMPTS = 3;

/** A batch can fail in part and still answer 200, which the SDK does not retry. */
class PartlyRefused extends Error {}

/** The consumer's side: has a message that it has received come again after this many milliseconds. */
export type Redeliver = (receipt: string, after: number) => Promise<void>;

/** The `Queue` port, on a FIFO queue with one group for each cluster. */
export function sqsQueue(QueueUrl: string, aws?: AwsOptions): Queue & { redeliver: Redeliver } {
  const client = new SQSClient(clientConfig(aws));

  async function sendBatch(envelopes: readonly Envelope[], cause: string): Promise<void> {
    let Entries = envelopes.map(({ group, message }, index) => ({
      Id: String(index),
      MessageBody: JSON.stringify(message),
      MessageGroupId: group,
      MessageDeduplicationId: digest([group, cause]),
    }));
    const attempt = async (): Promise<void> => {
      const { Failed = [] } = await client
        .send(new SendMessageBatchCommand({ QueueUrl, Entries }))
        .catch((error: unknown) => {
          throw awsError(error, 'SendMessageBatch');
        });
      Entries = Entries.filter((entry) => Failed.some(({ Id }) => Id === entry.Id));
      if (Failed.length > 0)
        throw new PartlyRefused(`the queue refused ${Failed.length} messages: ${Failed[0]?.Code ?? 'no reason given'}`);
    };
    await withRetries({ sleep }, attempt, (error, failures) =>
      error instanceof PartlyRefused && failures < ATTEMPTS ? 0 : undefined,
    );
  }

  return {
    async send(keys, cause) {
      const envelopes = envelopesFor(keys);
      const starts = Array.from({ length: Math.ceil(keys.length / BATCH_SIZE) }, (_, index) => index * BATCH_SIZE);
      await pMap(starts, (start) => sendBatch(envelopes.slice(start, start + BATCH_SIZE), cause), { concurrency: 8 });
    },

    async redeliver(ReceiptHandle, after) {
      const command = new ChangeMessageVisibilityCommand({
        QueueUrl,
        ReceiptHandle,
        VisibilityTimeout: after / SECOND,
      });
      await client.send(command).catch((error: unknown) => {
        throw awsError(error, 'ChangeMessageVisibility');
      });
    },
  };
}

/** The queue of a deployment's stack. Undefined if it has no stack. */
export async function findQueue(deployment: string, aws?: AwsOptions): Promise<Queue | undefined> {
  try {
    const command = new GetQueueUrlCommand({ QueueName: `${deployment}.fifo` });
    const { QueueUrl } = await new SQSClient(clientConfig(aws)).send(command);
    return QueueUrl === undefined ? undefined : sqsQueue(QueueUrl, aws);
  } catch (error) {
    if (isAwsError(error, 'QueueDoesNotExist')) return undefined;
    throw awsError(error, 'GetQueueUrl');
  }
}
