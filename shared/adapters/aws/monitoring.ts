import {
  CloudWatchClient,
  DescribeAlarmsCommand,
  GetMetricStatisticsCommand,
  PutMetricDataCommand,
} from '@aws-sdk/client-cloudwatch';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { MINUTE } from '../../model/duration.ts';
import { METRIC_NAMESPACE as Namespace } from '../../model/messages/metrics.ts';
import type { Monitoring } from '../../ports/services/monitoring.ts';

function failedAt(call: string): (error: unknown) => never {
  return (error) => {
    throw awsError(error, call);
  };
}

/** The `Monitoring` port. Import it on first use. */
export function cloudWatch(deployment: string, aws?: AwsOptions): Monitoring {
  const client = new CloudWatchClient(clientConfig(aws));
  const Dimensions = [{ Name: 'service', Value: deployment }];
  return {
    async alarms(names) {
      const command = new DescribeAlarmsCommand({ AlarmNames: [...names] });
      const { MetricAlarms = [] } = await client.send(command).catch(failedAt('DescribeAlarms'));
      return MetricAlarms.map(({ AlarmName = '', StateValue, ActionsEnabled, AlarmActions = [] }) => ({
        name: AlarmName,
        firing: StateValue === 'ALARM',
        actions: ActionsEnabled === false ? [] : AlarmActions,
      }));
    },

    async hasData(MetricName, since) {
      const span = { StartTime: new Date(since), EndTime: new Date(Date.now() + MINUTE), Period: 300 };
      const command = new GetMetricStatisticsCommand({
        Namespace,
        MetricName,
        Dimensions,
        ...span,
        Statistics: ['Sum'],
      });
      const { Datapoints = [] } = await client.send(command).catch(failedAt('GetMetricStatistics'));
      return Datapoints.length > 0;
    },

    async record(points) {
      const MetricData = points.map(({ metric, value, at }) => ({
        MetricName: metric,
        Dimensions,
        Value: value,
        Unit: 'Count' as const,
        Timestamp: new Date(at),
      }));
      await client.send(new PutMetricDataCommand({ Namespace, MetricData })).catch(failedAt('PutMetricData'));
    },

    async subscribers(TopicArn) {
      const { paginateListSubscriptionsByTopic, SNSClient } = await import('@aws-sdk/client-sns');
      const arns: string[] = [];
      try {
        for await (const page of paginateListSubscriptionsByTopic(
          { client: new SNSClient(clientConfig(aws)) },
          { TopicArn },
        ))
          arns.push(...(page.Subscriptions ?? []).map(({ SubscriptionArn = '' }) => SubscriptionArn));
      } catch (error) {
        if (isAwsError(error, 'NotFoundException')) return undefined;
        throw awsError(error, `ListSubscriptionsByTopic on ${TopicArn}`);
      }
      return {
        confirmed: arns.filter((arn) => arn.startsWith('arn:')).length,
        pending: arns.filter((arn) => arn === 'PendingConfirmation').length,
      };
    },
  };
}
