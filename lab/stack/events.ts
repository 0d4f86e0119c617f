import * as z from 'zod';
import { CURRENT_STAGE, nameInArn } from '../../shared/model/aws/secrets.ts';
import type { AwsCall } from '../servers/aws.ts';

// A stand-in for EventBridge, in an account that has a trail.

const treeSchema = z.record(z.string(), z.unknown());
const matcherSchema = z.union([
  z.string(),
  z.strictObject({ exists: z.literal(true) }),
  z.strictObject({ prefix: z.string() }),
]);

/** Throws on what it does not know. */
export function matches(pattern: unknown, value: unknown): boolean {
  if (!Array.isArray(pattern)) {
    const given = treeSchema.safeParse(value).data;
    return Object.entries(treeSchema.parse(pattern)).every(([key, part]) => matches(part, given?.[key]));
  }
  return matcherSchema
    .array()
    .parse(pattern)
    .some((wanted) => {
      if (typeof wanted === 'string') return wanted === value;
      return 'exists' in wanted ? value !== undefined : typeof value === 'string' && value.startsWith(wanted.prefix);
    });
}

export function labelUpdated(name: string): object {
  return {
    source: 'aws.secretsmanager',
    'detail-type': 'Secret Label Updated',
    detail: { name, labelUpdated: CURRENT_STAGE },
  };
}

const parametersSchema = z.object({
  SecretId: z.string().optional(),
  Name: z.string().optional(),
  VersionStage: z.string().optional(),
  VersionStages: z.array(z.string()).default([CURRENT_STAGE]),
});

/** The events that a call gives rise to. */
export function eventsOf({ service, action, status, parameters }: AwsCall): object[] {
  if (service !== 'secretsmanager' || status !== 200 || /^(Get|List|Describe)/.test(action)) return [];
  const { SecretId: secretId, Name: name, VersionStage, VersionStages } = parametersSchema.parse(parameters);
  const trail = {
    source: 'aws.secretsmanager',
    'detail-type': 'AWS API Call via CloudTrail',
    detail: { eventName: action, requestParameters: { secretId, name } },
  };
  const stages = ['CreateSecret', 'PutSecretValue'].includes(action) ? VersionStages : [VersionStage];
  const id = name ?? secretId ?? '';
  return stages.includes(CURRENT_STAGE) ? [labelUpdated(id.startsWith('arn:') ? nameInArn(id) : id), trail] : [trail];
}
