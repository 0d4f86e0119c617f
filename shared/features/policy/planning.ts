import { jobPartition } from '../../model/messages/job.ts';
import { clusterSecretName } from '../../model/names.ts';
import type { IamStatement } from '../../ports/integration.ts';
import type { PolicyScope } from './reading.ts';

/** `plan --remote`, and no other command. It reads no secret's value, and cannot change the configuration. */
export function planningStatements({ name, arn }: Pick<PolicyScope, 'name' | 'arn'>): IamStatement[] {
  const jobs = ['ping', 'plan'].map(jobPartition);
  const queue = arn({ service: 'sqs', resource: `${name}.fifo` });
  const inTable = (actions: string[], partitions: string[]): IamStatement => ({
    actions: actions.map((action) => `dynamodb:${action}`),
    resources: [arn({ service: 'dynamodb', resource: `table/${name}` })],
    conditions: { 'ForAllValues:StringEquals': { 'dynamodb:LeadingKeys': partitions } },
  });
  // For a stack with `kmsKey`. The command line cannot see which key that is, so the conditions are the limit.
  const withKey = (service: string, actions: string[], context: string, value: string): IamStatement => ({
    actions,
    resources: [arn({ service: 'kms', resource: 'key/*' })],
    conditions: {
      StringLike: { 'kms:ViaService': `${service}.*.amazonaws.com` },
      StringEquals: { [`kms:EncryptionContext:aws:${service}:${context}`]: value },
    },
  });
  return [
    inTable(['GetItem', 'Query'], ['documents', 'chunks']),
    inTable(['GetItem', 'PutItem', 'DeleteItem'], jobs),
    { actions: ['sqs:GetQueueUrl', 'sqs:SendMessage'], resources: [queue] },
    { actions: ['secretsmanager:ListSecrets'], resources: ['*'] },
    {
      actions: ['secretsmanager:DescribeSecret'],
      resources: [arn({ service: 'secretsmanager', resource: `secret:${clusterSecretName(name, '*')}` })],
    },
    withKey('dynamodb', ['kms:Decrypt'], 'tableName', name),
    withKey('sqs', ['kms:Decrypt', 'kms:GenerateDataKey'], 'arn', queue),
  ];
}
