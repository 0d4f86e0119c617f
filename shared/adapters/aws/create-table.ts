import { setTimeout as sleep } from 'node:timers/promises';
import {
  CreateTableCommand,
  DescribeTimeToLiveCommand,
  DynamoDBClient,
  UpdateContinuousBackupsCommand,
  UpdateTimeToLiveCommand,
  waitUntilTableExists,
} from '@aws-sdk/client-dynamodb';
import { withRetries } from '../../lib/retry.ts';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { SECOND } from '../../model/duration.ts';
import { TABLE_LAYOUT, tableShape } from './table-layout.ts';

/** For a while after a table has become active, DynamoDB is still setting up its backups. */
function recoverable(client: DynamoDBClient, TableName: string): Promise<unknown> {
  const command = new UpdateContinuousBackupsCommand({
    TableName,
    PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
  });
  return withRetries(
    { sleep },
    () => client.send(command),
    (error, failures) =>
      isAwsError(error, 'ContinuousBackupsUnavailableException') && failures < 60 ? 2 * SECOND : undefined,
  );
}

/** Makes the table as the construct would. Repeatable: false if it was there already. */
export async function createTable(TableName: string, aws?: AwsOptions): Promise<boolean> {
  const client = new DynamoDBClient(clientConfig(aws));
  const create = new CreateTableCommand({ TableName, ...tableShape() });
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
          TimeToLiveSpecification: { AttributeName: TABLE_LAYOUT.timeToLive, Enabled: true },
        }),
      );
    }
    await recoverable(client, TableName);
    return created;
  } catch (error) {
    throw awsError(error, `creating the table ${TableName}`);
  }
}
