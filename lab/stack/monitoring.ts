import {
  PutMetricAlarmCommand,
  PutMetricDataCommand,
  type CloudWatchClient,
  type MetricDatum,
} from '@aws-sdk/client-cloudwatch';
import * as z from 'zod';

// Stand-ins for what CloudWatch does by itself. No alarm is ever evaluated.

const directiveSchema = z.object({
  Namespace: z.string(),
  Dimensions: z.tuple([z.array(z.string())]),
  Metrics: z.array(z.object({ Name: z.string() })),
});
const recordSchema = z.looseObject({
  _aws: z.object({ Timestamp: z.number(), CloudWatchMetrics: z.tuple([directiveSchema]) }),
});

/** Gives moto the latest value of each metric in a function's log. */
export async function publishMetrics(client: CloudWatchClient, log: string): Promise<void> {
  const latest = new Map<string, MetricDatum>();
  let namespace: string | undefined;
  for (const line of log.split('\n').filter((each) => each.startsWith('{"_aws"'))) {
    const record = recordSchema.parse(JSON.parse(line));
    const [{ Namespace, Dimensions, Metrics }] = record._aws.CloudWatchMetrics;
    namespace = Namespace;
    for (const { Name: MetricName } of Metrics) {
      latest.set(MetricName, {
        MetricName,
        Dimensions: Dimensions[0].map((Name) => ({ Name, Value: String(record[Name]) })),
        Value: Number([record[MetricName]].flat()[0]),
        Timestamp: new Date(record._aws.Timestamp),
      });
    }
  }
  if (namespace)
    await client.send(new PutMetricDataCommand({ Namespace: namespace, MetricData: [...latest.values()] }));
}

const alarmSchema = z.object({
  AlarmName: z.string(),
  AlarmActions: z.array(z.string()).optional(),
  ComparisonOperator: z.enum(['GreaterThanThreshold', 'GreaterThanOrEqualToThreshold', 'LessThanThreshold']),
  EvaluationPeriods: z.number(),
  Threshold: z.number(),
});

/** Gives moto an alarm with a template's name and actions. */
export async function publishAlarm(client: CloudWatchClient, properties: unknown): Promise<void> {
  const rule = { Namespace: 'Any', MetricName: 'Any', Statistic: 'Sum', Period: 60, ActionsEnabled: true } as const;
  await client.send(new PutMetricAlarmCommand({ ...rule, ...alarmSchema.parse(properties) }));
}
