import type { CreateTableInput, KeySchemaElement } from '@aws-sdk/client-dynamodb';

/** The table's keys and index, for the adapter, `init`, the construct and the Terraform module alike. */
export const TABLE_LAYOUT = {
  partitionKey: 'pk',
  sortKey: 'sk',
  /** Epoch seconds. */
  timeToLive: 'discardAt',
  /** Sparse, and keys only: just the rows that have a `dueAt`. */
  dueIndex: { name: 'due', partitionKey: 'due', sortKey: 'dueAt' },
} as const;

function keySchema({ partitionKey, sortKey }: { partitionKey: string; sortKey: string }): KeySchemaElement[] {
  return [
    { AttributeName: partitionKey, KeyType: 'HASH' },
    { AttributeName: sortKey, KeyType: 'RANGE' },
  ];
}

/** In the words of DynamoDB's CreateTable. */
export function tableShape(): Omit<CreateTableInput, 'TableName'> {
  const { partitionKey, sortKey, dueIndex } = TABLE_LAYOUT;
  return {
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
  };
}
