import { Duration, type RemovalPolicy } from 'aws-cdk-lib';
import { AttributeType, BillingMode, ProjectionType, Table, TableEncryption } from 'aws-cdk-lib/aws-dynamodb';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';
import { TABLE_LAYOUT } from '../shared/adapters/aws/table-layout.ts';

export const PASS_TIMEOUT: Duration = Duration.minutes(3);

export interface Storage {
  table: Table;
  queue: Queue;
  deadLetters: Queue;
}

export function addStorage(
  scope: Construct,
  name: string,
  key: IKey | undefined,
  removalPolicy: RemovalPolicy,
): Storage {
  const { partitionKey, sortKey, timeToLive, dueIndex } = TABLE_LAYOUT;
  const table = new Table(scope, 'Table', {
    tableName: name,
    partitionKey: { name: partitionKey, type: AttributeType.STRING },
    sortKey: { name: sortKey, type: AttributeType.STRING },
    timeToLiveAttribute: timeToLive,
    billingMode: BillingMode.PAY_PER_REQUEST,
    pointInTimeRecoverySpecification: { pointInTimeRecoveryEnabled: true },
    ...(key && { encryption: TableEncryption.CUSTOMER_MANAGED, encryptionKey: key }),
    removalPolicy,
  });
  table.addGlobalSecondaryIndex({
    indexName: dueIndex.name,
    partitionKey: { name: dueIndex.partitionKey, type: AttributeType.STRING },
    sortKey: { name: dueIndex.sortKey, type: AttributeType.NUMBER },
    projectionType: ProjectionType.KEYS_ONLY,
  });

  const fifo = {
    fifo: true,
    enforceSSL: true,
    encryption: key ? QueueEncryption.KMS : QueueEncryption.SQS_MANAGED,
    encryptionMasterKey: key,
  };
  const deadLetters = new Queue(scope, 'DeadLetters', {
    ...fifo,
    queueName: `${name}-dead-letters.fifo`,
    retentionPeriod: Duration.days(14),
  });
  const queue = new Queue(scope, 'Queue', {
    ...fifo,
    queueName: `${name}.fifo`,
    // Lambda demands the function's timeout. The function shortens it as it starts, since it holds up a cluster.
    visibilityTimeout: PASS_TIMEOUT.plus(Duration.seconds(30)),
    deadLetterQueue: { queue: deadLetters, maxReceiveCount: 5 },
  });
  return { table, queue, deadLetters };
}
