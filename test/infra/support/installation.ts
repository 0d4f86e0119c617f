import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { CreateQueueCommand, DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { awsCalls, awsSettings } from '../../../lab/servers/aws.ts';
import type { LabDeployment } from '../../../lab/servers/deployment.ts';
import { sqsQueue } from '../../../shared/adapters/aws/queue.ts';
import { askResource, startApi } from '../../../lab/stack/http.ts';
import { startFunction } from '../../../lab/stack/lambda.ts';
import { RUNTIME_CLIENT, startUnderRuntimeClient } from './runtime-client.ts';
import type { Synthesized } from './synth.ts';

const start = RUNTIME_CLIENT ? startUnderRuntimeClient : startFunction;

/** Makes the template's queue and its configuration's asset in the lab, and gives the custom resource's properties. */
export async function provide(wheel: LabDeployment, stack: Synthesized) {
  const { QueueName, VisibilityTimeout } = stack.at('Wheel/Queue');
  const queue = { QueueName, Attributes: { FifoQueue: 'true', VisibilityTimeout: String(VisibilityTimeout) } };
  const { QueueUrl } = await new SQSClient(wheel.aws).send(new CreateQueueCommand(queue));
  stack.refs[stack.idOf('Wheel/Queue')] = QueueUrl;
  const properties = stack.at('Wheel/Configuration');
  const { Bucket, Key } = properties;
  const s3 = new S3Client(wheel.aws);
  await s3.send(new CreateBucketCommand({ Bucket }));
  await s3.send(new PutObjectCommand({ Bucket, Key, Body: readFileSync(stack.asset(Key)) }));
  return properties;
}

/**
 * A synthesized stack's functions, each started from its asset with the template's environment and an access key of
 * its own. Unlike under the lab's runner, nothing happens until a test says so.
 */
export async function install(wheel: LabDeployment, stack: Synthesized, moreEnv: Record<string, string> = {}) {
  const properties = await provide(wheel, stack);
  const { endpoint, credentials } = wheel.aws;
  const keyOf = (name: string) => `${credentials.accessKeyId}${name.toUpperCase()}`;
  const running = new Map<string, ReturnType<typeof start>>();
  const sqs = new SQSClient(wheel.aws);
  const QueueUrl = stack.refs[stack.idOf('Wheel/Queue')];
  const api = await startApi(() => [{ key: 'POST /v1/hooks/{name}', invoke: (event) => invoke('webhook', event) }]);

  function invoke(name: string, event: unknown) {
    if (!running.has(name)) {
      const { Code, Handler, Environment, Timeout } = stack.at(`Wheel/${name}/Function`);
      const env = { ...awsSettings(endpoint, keyOf(name)), ...Environment.Variables, ...moreEnv };
      if (env.TOKENWHEEL_API_URL === `${stack.idOf('Wheel/Api')}.ApiEndpoint`) env.TOKENWHEEL_API_URL = api.url;
      running.set(name, start({ folder: stack.asset(Code.S3Key), handler: Handler, env, timeoutSeconds: Timeout }));
    }
    return running.get(name).invoke(event);
  }

  async function consume(handle: (record: { messageId: string; body: string }) => Promise<void>): Promise<void> {
    for (;;) {
      const { Messages = [] } = await sqs.send(new ReceiveMessageCommand({ QueueUrl }));
      if (Messages.length === 0) return;
      const [{ MessageId: messageId, Body: body, ReceiptHandle }] = Messages;
      await handle({ messageId, body });
      await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
    }
  }

  /** Hands each message to `reconcile`, until the queue is empty. */
  const drain = () =>
    consume(async (record) => {
      const { batchItemFailures } = await invoke('reconcile', { Records: [record] });
      if (batchItemFailures.length > 0) throw new Error(running.get('reconcile').output().slice(-2000));
    });

  function cloudFormation(RequestType: string, event: object = {}, refusals = 0) {
    const request = {
      RequestType,
      StackId: 'arn:aws:cloudformation:us-east-1:123456789012:stack/Test/1',
      RequestId: randomUUID(),
      LogicalResourceId: 'Configuration',
      ...(RequestType !== 'Create' && { PhysicalResourceId: wheel.name }),
      ResourceProperties: properties,
      ...event,
    };
    return askResource((whole) => invoke('configure', whole), request, refusals);
  }

  return {
    invoke,
    drain,
    cloudFormation,
    keyOf,
    discardMessages: () => consume(async () => undefined),
    /** Does what is due, without waiting for the next minute's tick. */
    async work() {
      const due = await wheel.deps.table.due(Date.now());
      await sqsQueue(QueueUrl, wheel.aws).send(
        due.map(({ key }) => key),
        randomUUID(),
      );
      await drain();
    },
    /** Invokes a function with the input of its schedule. */
    fire: (name: string) => invoke(name, JSON.parse(stack.at(`Wheel/${name}/Schedule`).Target.Input)),
    calls: (name: string) => awsCalls(endpoint, keyOf(name)),
    logs: () => [...running.values()].map((each) => each.output()).join('\n'),
    QueueUrl,
    stop: () => Promise.all([api.close(), ...[...running.values()].map((each) => each.stop())]),
  };
}
export type Installation = Awaited<ReturnType<typeof install>>;
