import { ArnFormat } from 'aws-cdk-lib';
import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { keysOf, exactSecret, passingStatements } from '../shared/features/policy/passing.ts';
import { CLEAR_TRIALS } from '../shared/features/selftest/store.ts';
import { jobPartition } from '../shared/model/messages/job.ts';
import { METRIC_NAMESPACE } from '../shared/model/messages/metrics.ts';
import { HOOKS_PARTITION } from '../shared/model/webhook.ts';
import { kinds } from '../shared/wire/kinds.ts';
import { allow, type Permissions, statementOf } from './permissions.ts';
import type { Blueprint } from './read-props.ts';
import { prefixesReadByArn } from './secret-scope.ts';

// What each function may do. test/infra/functions.lab.test.ts holds these against the calls that the bundles make.

const SEND = 'sqs:SendMessage';
/** What a pass needs, whether a function or the command line runs it. */
function passing(may: Permissions, { prefixes, config }: Blueprint): PolicyStatement[] {
  const foreign = prefixesReadByArn(config, prefixes).map((prefix) =>
    may.secretArn(`${prefix}*`, { region: '*', account: '*' }),
  );
  const kept = prefixes.map((prefix) => `${prefix}*`);
  const read = { actions: ['secretsmanager:GetSecretValue'], resources: foreign };
  return [...may.table(), ...passingStatements({ config, kinds, arn: may.arn, kept, read }).map(statementOf)];
}

export function operatorStatements(may: Permissions, blueprint: Blueprint, alarmTopicArn?: string): PolicyStatement[] {
  const alarms = { resource: 'alarm', resourceName: `${blueprint.name}-*`, arnFormat: ArnFormat.COLON_RESOURCE_NAME };
  return [
    ...passing(may, blueprint),
    ...may.dueIndex(),
    ...may.queue(SEND, 'sqs:GetQueueUrl'),
    // For `selftest`.
    allow(['cloudwatch:DescribeAlarms'], [may.stack.formatArn({ service: 'cloudwatch', ...alarms })]),
    allow(['cloudwatch:GetMetricStatistics'], ['*']),
    ...(alarmTopicArn === undefined ? [] : [allow(['sns:ListSubscriptionsByTopic'], [alarmTopicArn])]),
  ];
}

export function reconcileStatements(may: Permissions, blueprint: Blueprint): PolicyStatement[] {
  return [
    ...passing(may, blueprint),
    ...may.queue(
      SEND,
      'sqs:ReceiveMessage',
      'sqs:DeleteMessage',
      'sqs:ChangeMessageVisibility',
      'sqs:GetQueueAttributes',
    ),
  ];
}

export function dispatchStatements(may: Permissions): PolicyStatement[] {
  return [...may.dueIndex(), ...may.queue(SEND)];
}

export function sweepStatements(may: Permissions): PolicyStatement[] {
  return [
    ...may.table({
      GetItem: ['chunks', 'schedule', 'sweep'],
      Query: ['documents', 'schedule', 'state', 'offers', 'joinTokens', 'selftests'],
      PutItem: [jobPartition(CLEAR_TRIALS.name), 'requests', 'schedule', 'sweep'],
      DeleteItem: ['joinTokens', 'joinUses'],
    }),
    ...may.queue(SEND),
  ];
}

export function changedStatements(may: Permissions): PolicyStatement[] {
  return [
    ...may.table({
      GetItem: ['chunks', 'schedule', 'selftests'],
      Query: ['documents', 'schedule', 'state'],
      PutItem: ['requests', 'schedule', 'selftests'],
    }),
    ...may.queue(SEND),
  ];
}

/** It faces the internet: it reads no secret but the hooks' keys, and cannot change the configuration. */
export function webhookStatements(may: Permissions, { config }: Blueprint): PolicyStatement[] {
  const keys = [...new Set([...config.webhooks.values()].flatMap(({ secret }) => exactSecret(may.arn, secret)))];
  const written = [HOOKS_PARTITION, 'requests', 'schedule'];
  return [
    ...may.table({
      GetItem: ['chunks', 'outcomes', 'state', ...written],
      Query: ['documents', 'outcomes', 'requests', 'schedule', 'state'],
      PutItem: written,
    }),
    ...may.queue(SEND),
    ...(keys.length > 0
      ? [allow(['secretsmanager:GetSecretValue'], keys), statementOf(keysOf(keys, ['kms:Decrypt']))]
      : []),
  ];
}

/** It faces the internet: it reads no secret, and can only leave an offer for `reconcile` to judge. */
export function joinStatements(may: Permissions, { name }: Blueprint): PolicyStatement[] {
  const written = ['joinUses', 'offers'];
  return [
    ...may.table({
      GetItem: ['chunks', 'joinTokens', ...written],
      Query: ['documents', 'state'],
      PutItem: written,
      DeleteItem: ['offers'],
    }),
    ...may.queue(SEND),
    allow(['secretsmanager:CreateSecret', 'secretsmanager:DescribeSecret'], [may.secretArn(`${name}/inbox/*`)]),
  ];
}

/** It posts to the internet: it reads no secret but the webhooks' URLs, and writes only what it has told them. */
export function notifyStatements(may: Permissions, { config }: Blueprint): PolicyStatement[] {
  const urls = [...new Set(config.notify.flatMap(({ secret }) => exactSecret(may.arn, secret)))];
  return [
    ...may.table({
      GetItem: ['chunks', 'notices', 'sweep'],
      Query: ['documents', 'history', 'requests', 'schedule', 'state'],
      PutItem: ['notices'],
      DeleteItem: ['notices'],
    }),
    allow(['secretsmanager:GetSecretValue'], urls),
    statementOf(keysOf(urls, ['kms:Decrypt'])),
  ];
}

export function configureStatements(may: Permissions, assetBucketArn: string): PolicyStatement[] {
  return [
    ...may.table({
      GetItem: ['chunks', 'schedule'],
      Query: ['documents', 'schedule', 'state'],
      PutItem: ['documents', 'chunks', 'history', 'schedule'],
      DeleteItem: ['chunks'],
    }),
    ...may.queue(SEND),
    allow(['cloudwatch:PutMetricData'], ['*'], { StringEquals: { 'cloudwatch:namespace': METRIC_NAMESPACE } }),
    allow(['cloudwatch:GetMetricStatistics', 'lambda:GetAccountSettings'], ['*']),
    // Not this deploy's asset alone: a rollback asks for the one before.
    allow(['s3:GetObject'], [`${assetBucketArn}/*.json`]),
  ];
}
