import {
  CreateTableCommand,
  DescribeTimeToLiveCommand,
  DynamoDBClient,
  UpdateTimeToLiveCommand,
  waitUntilTableExists,
  type KeySchemaElement,
} from '@aws-sdk/client-dynamodb';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { TABLE_LAYOUT } from './table-layout.ts';

function keySchema({ partitionKey, sortKey }: { partitionKey: string; sortKey: string }): KeySchemaElement[] {
  return [
    { AttributeName: partitionKey, KeyType: 'HASH' },
    { AttributeName: sortKey, KeyType: 'RANGE' },
  ];
}

/** Makes the table as the construct would. Repeatable: false if it was there already. */
export async function createTable(TableName: string, aws?: AwsOptions): Promise<boolean> {
  const client = new DynamoDBClient(clientConfig(aws));
  const { partitionKey, sortKey, dueIndex, timeToLive } = TABLE_LAYOUT;
  const create = new CreateTableCommand({
    TableName,
    BillingMode: 'PAY_PER_REQUEST',
    AttributeDefinitions: [
      ...[partitionKey, sortKey, dueIndex.partitionKey].map((AttributeName) => ({
        AttributeName,
        AttributeType: 'S' as const,
      })),
      { AttributeName: dueIndex.sortKey, AttributeType: 'N' },
    ],
    KeySchema: keySchema(TABLE_LAYOUT),
    GlobalSecondaryIndexes: [
      { IndexName: dueIndex.name, KeySchema: keySchema(dueIndex), Projection: { ProjectionType: 'KEYS_ONLY' } },
    ],
  });
  try {
    const created = await client.send(create).then(
      () => true,
      (error: unknown) => {
        if (isAwsError(error, 'ResourceInUseException')) return false;
        throw error;
      },
    );
    await waitUntilTableExists({ client, maxWaitTime: 180, minDelay: 1, maxDelay: 5 }, { TableName });
    // Turning it on twice is an error.
    const { TimeToLiveDescription } = await client.send(new DescribeTimeToLiveCommand({ TableName }));
    if (TimeToLiveDescription?.TimeToLiveStatus === 'DISABLED') {
      await client.send(
        new UpdateTimeToLiveCommand({
          TableName,
          TimeToLiveSpecification: { AttributeName: timeToLive, Enabled: true },
        }),
      );
    }
    return created;
  } catch (error) {
    throw awsError(error, `creating the table ${TableName}`);
  }
}
