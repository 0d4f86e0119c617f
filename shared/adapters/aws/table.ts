import {
  DeleteItemCommand,
  DynamoDBClient,
  GetItemCommand,
  paginateQuery,
  PutItemCommand,
  type AttributeValue,
  type QueryCommandInput,
} from '@aws-sdk/client-dynamodb';
import * as z from 'zod';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { SECOND } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import { parseAs } from '../../model/schema.ts';
import type { Row, RowKey, Table } from '../../ports/services/table.ts';
import { TABLE_LAYOUT } from './table-layout.ts';

type Item = Record<string, AttributeValue>;

const DUE = { S: 'due' };
const text = z.object({ S: z.string() }).transform(({ S }) => S);
const number = z.object({ N: z.string() }).transform(({ N }) => Number(N));
const dueSchema = z.object({ pk: text, sk: text, dueAt: number });
// A newer format may have no body, and must still be recognised as newer.
const itemSchema = dueSchema.extend({
  revision: text,
  format: number,
  body: text.default(''),
  dueAt: number.optional(),
  discardAt: number.optional(),
});

function keyOf({ partition, key }: RowKey): Item {
  return { pk: { S: partition }, sk: { S: key } };
}

function itemOf(row: Row): Item {
  return {
    ...keyOf(row),
    revision: { S: row.revision },
    format: { N: String(row.format) },
    body: { S: row.body },
    ...(row.dueAt !== undefined && { due: DUE, dueAt: { N: String(row.dueAt) } }),
    ...(row.discardAt !== undefined && { discardAt: { N: String(Math.ceil(row.discardAt / SECOND)) } }),
  };
}

function rowOf(item: Item): Row {
  const { pk, sk, discardAt, ...rest } = parseAs(itemSchema, item, 'an item of the table');
  return { partition: pk, key: sk, ...rest, ...(discardAt !== undefined && { discardAt: discardAt * SECOND }) };
}

/** The `Table` port. */
export function dynamoTable(TableName: string, aws?: AwsOptions): Table {
  const client = new DynamoDBClient(clientConfig(aws));
  const fail =
    (call: string) =>
    (error: unknown): never => {
      if (!isAwsError(error, 'ResourceNotFoundException')) throw awsError(error, `${call} on ${TableName}`);
      throw new InputError(
        `there is no deployment "${TableName}" in this account and region. Run \`tokenwheel init\` or \`cdk deploy\`, or check --name.`,
      );
    };
  const held = (call: string, write: Promise<unknown>): Promise<boolean> =>
    write.then(
      () => true,
      (error: unknown) => !isAwsError(error, 'ConditionalCheckFailedException') && fail(call)(error),
    );
  const queryAll = async (input: Omit<QueryCommandInput, 'TableName'>): Promise<Item[]> => {
    const pages: Item[][] = [];
    try {
      for await (const page of paginateQuery({ client }, { TableName, ...input })) pages.push(page.Items ?? []);
    } catch (error) {
      fail('Query')(error);
    }
    return pages.flat();
  };

  return {
    async get(key) {
      const { Item } = await client
        .send(new GetItemCommand({ TableName, Key: keyOf(key), ConsistentRead: true }))
        .catch(fail('GetItem'));
      return Item && rowOf(Item);
    },

    async query(partition, range) {
      const bound = range && ('prefix' in range ? range.prefix : range.from);
      const within = range && 'prefix' in range ? 'begins_with(sk, :bound)' : 'sk >= :bound';
      const items = await queryAll({
        ConsistentRead: true,
        KeyConditionExpression: bound ? `pk = :partition AND ${within}` : 'pk = :partition',
        ExpressionAttributeValues: { ':partition': { S: partition }, ...(bound && { ':bound': { S: bound } }) },
      });
      return items.map(rowOf);
    },

    put(row, expected) {
      // The SDK repeats a write whose reply was lost, and the repeat must not look like a lost race.
      const own = { ':own': { S: row.revision } };
      const condition =
        expected === 'absent'
          ? { ConditionExpression: 'attribute_not_exists(pk) OR revision = :own', ExpressionAttributeValues: own }
          : expected && {
              ConditionExpression: 'revision IN (:read, :own)',
              ExpressionAttributeValues: { ...own, ':read': { S: expected.revision } },
            };
      return held('PutItem', client.send(new PutItemCommand({ TableName, Item: itemOf(row), ...condition })));
    },

    delete(key, revision) {
      const condition = revision !== undefined && {
        ConditionExpression: 'attribute_not_exists(pk) OR revision = :read',
        ExpressionAttributeValues: { ':read': { S: revision } },
      };
      return held('DeleteItem', client.send(new DeleteItemCommand({ TableName, Key: keyOf(key), ...condition })));
    },

    async due(now) {
      const items = await queryAll({
        IndexName: TABLE_LAYOUT.dueIndex.name,
        KeyConditionExpression: 'due = :due AND dueAt <= :now',
        ExpressionAttributeValues: { ':due': DUE, ':now': { N: String(now) } },
      });
      return items
        .map((item) => parseAs(dueSchema, item, 'an item of the index'))
        .map(({ pk, sk, dueAt }) => ({ partition: pk, key: sk, dueAt }));
    },
  };
}
