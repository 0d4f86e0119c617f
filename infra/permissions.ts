import { ArnFormat, Stack } from 'aws-cdk-lib';
import { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { Construct } from 'constructs';
import { TABLE_LAYOUT } from '../shared/adapters/aws/table-layout.ts';
import { TABLE_ACTIONS } from '../shared/features/policy/passing.ts';
import type { FormatArn, IamStatement } from '../shared/ports/integration.ts';
import type { Storage } from './storage.ts';

type Conditions = Record<string, Record<string, string | string[]>>;
/** For each action of DynamoDB, the partitions that it may touch. */
export type TableUse = Partial<Record<'GetItem' | 'Query' | 'PutItem' | 'DeleteItem', string[]>>;

export function allow(actions: string[], resources: string[], conditions?: Conditions): PolicyStatement {
  return new PolicyStatement({ actions, resources, conditions });
}

export function statementOf({ actions, resources, conditions }: IamStatement): PolicyStatement {
  return allow(actions, resources, conditions);
}

/** The statements that the roles and the grants are put together from. */
export class Permissions {
  readonly stack: Stack;
  readonly arn: FormatArn = (parts) => this.stack.formatArn(parts);
  private readonly storage: Storage;
  private readonly key: IKey | undefined;

  constructor(scope: Construct, storage: Storage, key: IKey | undefined) {
    this.stack = Stack.of(scope);
    this.storage = storage;
    this.key = key;
  }

  /** Omitted: every partition. */
  table(use?: TableUse): PolicyStatement[] {
    const table = [this.storage.table.tableArn];
    const statements = use
      ? Object.entries(use).map(([action, partitions]) =>
          allow([`dynamodb:${action}`], table, { 'ForAllValues:StringEquals': { 'dynamodb:LeadingKeys': partitions } }),
        )
      : [allow(TABLE_ACTIONS, table)];
    return [...statements, ...this.ownKey('dynamodb', ['kms:Decrypt'])];
  }

  dueIndex(): PolicyStatement[] {
    const index = `${this.storage.table.tableArn}/index/${TABLE_LAYOUT.dueIndex.name}`;
    return [allow(['dynamodb:Query'], [index]), ...this.ownKey('dynamodb', ['kms:Decrypt'])];
  }

  queue(...actions: string[]): PolicyStatement[] {
    return [
      allow(actions, [this.storage.queue.queueArn]),
      ...this.ownKey('sqs', ['kms:Decrypt', 'kms:GenerateDataKey']),
    ];
  }

  secretArn(pattern: string, where: { region?: string; account?: string } = {}): string {
    const resource = { resource: 'secret', resourceName: pattern, arnFormat: ArnFormat.COLON_RESOURCE_NAME };
    return this.stack.formatArn({ service: 'secretsmanager', ...resource, ...where });
  }

  private ownKey(service: string, actions: string[]): PolicyStatement[] {
    const via = { StringLike: { 'kms:ViaService': `${service}.*.amazonaws.com` } };
    return this.key ? [allow(actions, [this.key.keyArn], via)] : [];
  }
}
