import { DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import type { Context } from 'aws-lambda';
import { handler as dispatch } from '../../functions/dispatch.ts';
import { handler as reconcile } from '../../functions/reconcile.ts';
import { handler as sweep } from '../../functions/sweep.ts';

// A stand-in for Lambda, its schedules and its queue poller, around the real handlers. The soak kills it at will.

export type Report = { busy: true } | { heap: number };

const QueueUrl = process.env.TOKENWHEEL_QUEUE_URL;
const timeout = Number(process.env.SOAK_TIMEOUT);
const sqs = new SQSClient();

function context(): Context {
  const deadline = Date.now() + timeout;
  return { functionName: 'soak', getRemainingTimeInMillis: () => deadline - Date.now() } as Context;
}

function report(news: Report): void {
  process.send?.(news);
}

process.on('disconnect', () => process.exit());
// A handler logs its own failure.
setInterval(() => dispatch({}, context()).catch(() => undefined), 5_000);
setInterval(() => sweep({}, context()).catch(() => undefined), 240_000);

for (;;) {
  const { Messages = [] } = await sqs.send(
    new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, WaitTimeSeconds: 2 }),
  );
  if (Messages.length === 0) continue;
  report({ busy: true });
  const Records = Messages.map(({ MessageId, Body }) => ({ messageId: MessageId, body: Body }));
  const { batchItemFailures } = await reconcile({ Records }, context());
  for (const { MessageId, ReceiptHandle } of Messages) {
    if (!batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === MessageId))
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle })).catch(() => undefined);
  }
  globalThis.gc?.();
  report({ heap: process.memoryUsage().heapUsed });
}
