import type { Stack } from 'aws-cdk-lib';
import type { EventPattern } from 'aws-cdk-lib/aws-events';
import { secretsRead } from '../shared/config/secrets-read.ts';
import { selftestPrefix, TAG_CALLS, VALUE_CALLS } from '../shared/model/messages/secret-event.ts';
import { clusterSecretName } from '../shared/model/names.ts';
import { kinds } from '../shared/wire/kinds.ts';
import type { Blueprint } from './read-props.ts';

/** A pattern may have 2,048 characters. A prefix takes its own length twice, and this much for JSON and an ARN. */
const PATTERN_ROOM = 1700;
const AROUND_A_PREFIX = 100;

function fits(prefixes: readonly string[]): boolean {
  return prefixes.reduce((size, prefix) => size + 2 * prefix.length + AROUND_A_PREFIX, 0) <= PATTERN_ROOM;
}

/**
 * How the names start of the secrets whose changes matter, as narrowly as a pattern has room for; none if it has none. Of the deployment's
 * own prefix that is only some folders, so that no rotation invokes `changed`.
 */
export function watchedPrefixes({ name, config, prefixes }: Blueprint): string[] {
  const [own = '', ...others] = prefixes;
  const folders = secretsRead({ ...config, webhooks: new Map(), notify: [] }, kinds).flatMap(({ id }) => {
    // A whole ARN ends in six random characters.
    const secret = id.startsWith('arn:') ? id.replace(/^.*:|-[A-Za-z0-9]{6}$/g, '') : id;
    return secret.startsWith(own) ? own + (/^[^/]*\/?/.exec(secret.slice(own.length))?.[0] ?? '') : [];
  });
  const choices = [
    [clusterSecretName(name, ''), selftestPrefix(name), ...folders, ...others],
    prefixes,
    prefixes.map((prefix) => prefix.slice(0, 1)),
  ];
  return choices.map((choice) => [...new Set(choice)]).find(fits) ?? [];
}

/** By the id of its rule. Secrets Manager sends the first itself; the others need a trail. */
export function secretEventPatterns(stack: Stack, prefixes: readonly string[]): Record<string, EventPattern> {
  const source = ['aws.secretsmanager'];
  const names = prefixes.length > 0 ? prefixes.map((prefix) => ({ prefix })) : [{ exists: true }];
  const arn = `arn:${stack.partition}:secretsmanager:${stack.region}:${stack.account}:secret:`;
  const secretId = [...names, ...prefixes.map((prefix) => ({ prefix: arn + prefix }))];
  const [label, call] = ['Secret Label Updated', 'AWS API Call via CloudTrail'];
  return {
    [label]: { source, detailType: [label], detail: { labelUpdated: ['AWSCURRENT'], name: names } },
    [call]: {
      source,
      detailType: [call],
      detail: { eventName: [...VALUE_CALLS, ...TAG_CALLS], requestParameters: { secretId } },
    },
    SecretCreated: {
      source,
      detailType: [call],
      detail: { eventName: ['CreateSecret'], requestParameters: { name: names } },
    },
  };
}
