import * as z from 'zod';
import { ACCOUNT, REGION, type AwsCall } from '../servers/aws.ts';

/** What IAM is asked. */
export interface Access {
  action: string;
  resource: string;
  context?: Record<string, string | string[]>;
}

const text = z.string().optional();
const keyed = z.object({ pk: z.object({ S: z.string() }) }).optional();
const parametersSchema = z.object({
  ...{ TableName: text, IndexName: text, Key: keyed, Item: keyed },
  ExpressionAttributeValues: z.object({ ':partition': z.object({ S: z.string() }).optional() }).optional(),
  ...{ QueueName: text, QueueUrl: text, SecretId: text, Name: text, Tags: z.unknown().optional() },
  Entries: z.array(z.object({ EventBusName: text, Source: text })).default([]),
  ...{ name: text, RoleArn: text, TopicArn: text, Namespace: text, AlarmNames: z.array(z.string()).optional() },
});

export function secretArn(id: string, region: string = REGION): string {
  return id.startsWith('arn:') ? id : `arn:aws:secretsmanager:${region}:${ACCOUNT}:secret:${id}-aB3dE6`;
}

/** What IAM would be asked for a call that the lab recorded. */
export function accessesOf({ service, action: name, region, parameters }: AwsCall): Access[] {
  const given = parametersSchema.parse(parameters);
  const action = `${service}:${name}`;
  const arn = (resource: string, of: string = service): string => `arn:aws:${of}:${region}:${ACCOUNT}:${resource}`;
  switch (service) {
    case 'dynamodb': {
      if (given.IndexName) return [{ action, resource: arn(`table/${given.TableName}/index/${given.IndexName}`) }];
      const partition = (given.Key ?? given.Item)?.pk ?? given.ExpressionAttributeValues?.[':partition'];
      const context = partition && { 'dynamodb:LeadingKeys': partition.S };
      return [{ action, resource: arn(`table/${given.TableName}`), context }];
    }
    case 'sqs':
      return [
        {
          action: action.replace(/Batch$/, ''),
          resource: arn(given.QueueName ?? given.QueueUrl?.split('/').at(-1) ?? ''),
        },
      ];
    case 'secretsmanager': {
      const resource = name === 'ListSecrets' ? '*' : secretArn(given.SecretId ?? given.Name ?? '', region);
      const tagging = name === 'CreateSecret' && given.Tags ? [{ action: 'secretsmanager:TagResource', resource }] : [];
      return [{ action, resource }, ...tagging];
    }
    case 'events':
      return given.Entries.map(({ EventBusName = 'default', Source = '' }) => ({
        action,
        resource: arn(`event-bus/${EventBusName}`),
        context: { 'events:source': Source },
      }));
    case 'monitoring': {
      const alarms = given.AlarmNames?.map((alarm) => arn(`alarm:${alarm}`, 'cloudwatch'));
      const context = given.Namespace === undefined ? undefined : { 'cloudwatch:namespace': given.Namespace };
      return (alarms ?? ['*']).map((resource) => ({ action: `cloudwatch:${name}`, resource, context }));
    }
    case 'sns':
      return [{ action, resource: given.TopicArn ?? '*' }];
    case 'eks':
      return [{ action, resource: given.name ? arn(`cluster/${given.name}`) : '*' }];
    case 'lambda':
      return [{ action, resource: '*' }];
    case 'sts':
      // GetCallerIdentity needs no permission.
      return name === 'GetCallerIdentity' ? [] : [{ action, resource: given.RoleArn ?? '*' }];
    case 's3':
      if (name.startsWith('GET /')) return [{ action: 's3:GetObject', resource: `arn:aws:s3:::${name.slice(5)}` }];
  }
  throw new Error(`the lab does not know what IAM is asked for ${action}`);
}
