import { CreateQueueCommand, DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { VirtualClock } from '../../../lab/memory/clock.ts';
import { MemoryQueue } from '../../../lab/memory/queue.ts';
import { awsClientConfig } from '../../../lab/servers/aws.ts';
import { sqsQueue } from '../../../shared/adapters/aws/queue.ts';
import { SECOND } from '../../../shared/model/duration.ts';
import { contract } from '../../support/contract.ts';
import { eventually, lab } from '../../support/lab.ts';

function openTwin(hiddenSeconds = 600) {
  const clock = new VirtualClock();
  const queue = new MemoryQueue(clock, hiddenSeconds * SECOND);
  return {
    send: (clusters, cause) => queue.send(clusters, cause),
    async receive() {
      clock.advance(SECOND);
      return queue.receive().map((message) => ({ ...message, finish: () => queue.delete(message) }));
    },
  };
}

async function openReal(hiddenSeconds = 600) {
  const aws = awsClientConfig(lab().aws, 'QUEUE');
  const client = new SQSClient(aws);
  const Attributes = { FifoQueue: 'true', VisibilityTimeout: String(hiddenSeconds) };
  const { QueueUrl } = await client.send(new CreateQueueCommand({ QueueName: `${randomUUID()}.fifo`, Attributes }));
  return {
    ...sqsQueue(QueueUrl, aws),
    async receive() {
      const { Messages = [] } = await client.send(new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }));
      return Messages.map(({ Body, ReceiptHandle }) => ({
        ...JSON.parse(Body),
        finish: () => client.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle })),
      }));
    },
  };
}

const clustersOf = (messages) => messages.map(({ cluster }) => cluster).sort();

export const queueContract = contract(
  'the queue',
  { twin: () => ({ open: openTwin }), real: () => ({ open: openReal }) },
  (it) => {
    test('carries one message for each cluster, ten at a time', async () => {
      const queue = await it.open();
      const clusters = ['@aws', ...Array.from({ length: 24 }, (_, index) => `edge-${index}`)];
      await queue.send([], 'tick');
      await queue.send(clusters, 'tick');
      const batches = [await queue.receive(), await queue.receive(), await queue.receive(), await queue.receive()];
      expect(batches.map(({ length }) => length)).toEqual([10, 10, 5, 0]);
      expect(clustersOf(batches.flat())).toEqual(clusters.sort());
    });

    test('says which messages were sent in a crowd', async () => {
      const queue = await it.open();
      await queue.send(['alone'], 'one');
      await queue.send(
        Array.from({ length: 21 }, (_, index) => `edge-${index}`),
        'two',
      );
      const messages = [...(await queue.receive()), ...(await queue.receive()), ...(await queue.receive())];
      expect(messages).toHaveLength(22);
      expect(clustersOf(messages.filter(({ crowded }) => !crowded))).toEqual(['alone']);
    });

    test('drops a repeat of the same cluster and cause, and no other', async () => {
      const queue = await it.open();
      await queue.send(['a'], 'one');
      await queue.send(['a', 'b'], 'one');
      await queue.send(['b'], 'two');
      expect(clustersOf(await queue.receive())).toEqual(['a', 'b', 'b']);
    });

    test("holds back a cluster's messages while one of them is being worked on", async () => {
      const queue = await it.open();
      await queue.send(['a'], 'one');
      const [first] = await queue.receive();
      await queue.send(['a', 'b'], 'two');
      expect(clustersOf(await queue.receive())).toEqual(['b']);
      await first.finish();
      expect(clustersOf(await queue.receive())).toEqual(['a']);
    });

    test('brings back a message that was never finished', async () => {
      const queue = await it.open(2);
      await queue.send(['a'], 'one');
      expect(clustersOf(await queue.receive())).toEqual(['a']);
      await eventually(async () => expect(clustersOf(await queue.receive())).toEqual(['a']));
    });
  },
);
