import { EVENT_SOURCE } from '../../model/messages/bus-event.ts';
import type { Config } from '../../ports/config.ts';
import type { FormatArn, IamStatement, Kinds } from '../../ports/integration.ts';
import { forSecrets } from './reading.ts';

export const TABLE_ACTIONS: string[] = ['GetItem', 'Query', 'PutItem', 'DeleteItem'].map(
  (action) => `dynamodb:${action}`,
);

const KEEPING_SECRETS = [
  'CreateSecret',
  'DeleteResourcePolicy',
  'DeleteSecret',
  'DescribeSecret',
  'GetResourcePolicy',
  'GetSecretValue',
  'PutResourcePolicy',
  'PutSecretValue',
  'RemoveRegionsFromReplication',
  'ReplicateSecretToRegions',
  'RestoreSecret',
  'TagResource',
  'UntagResource',
  'UpdateSecret',
  'UpdateSecretVersionStage',
].map((action) => `secretsmanager:${action}`);

export interface PassRights {
  config: Config;
  kinds: Kinds;
  arn: FormatArn;
  /** Patterns of the names of the secrets that it may keep. */
  kept: readonly string[];
  /** ARNs and patterns of those that it only reads, and with which actions. */
  read: { resources: string[]; actions: string[] };
}

/** Whichever key encrypts these secrets, through Secrets Manager alone. The key's own policy still has its say. */
export function keysOf(secrets: string[], actions: string[]): IamStatement {
  return { actions, resources: ['*'], conditions: forSecrets(secrets) };
}

/** Just the secret of this name or ARN. An ARN ends in six random characters, which a given one may leave out. */
export function exactSecret(arn: FormatArn, id: string): string[] {
  return id.startsWith('arn:')
    ? [id, `${id}-??????`]
    : [arn({ service: 'secretsmanager', resource: `secret:${id}-??????` })];
}

/** What a pass needs beside the table, whether a function, `serve` or a command runs it. */
export function passingStatements({ config, kinds, arn, kept, read }: PassRights): IamStatement[] {
  // In every region, since a replica may have to be removed after the configuration has stopped naming its own.
  const own = kept.map((pattern) => arn({ service: 'secretsmanager', resource: `secret:${pattern}`, region: '*' }));
  return [
    {
      actions: ['events:PutEvents'],
      resources: [arn({ service: 'events', resource: 'event-bus/default' })],
      conditions: { 'ForAllValues:StringEquals': { 'events:source': EVENT_SOURCE } },
    },
    { actions: KEEPING_SECRETS, resources: own },
    { actions: ['secretsmanager:ListSecrets'], resources: ['*'] },
    // Secrets Manager tries a key before it takes it, and may then give this in place of an ARN.
    keysOf([...own, 'RequestToValidateKeyAccess'], ['kms:Decrypt', 'kms:Encrypt', 'kms:GenerateDataKey']),
    ...(read.resources.length > 0 ? [read, keysOf(read.resources, ['kms:Decrypt'])] : []),
    ...kinds.iam(config, arn),
  ];
}
