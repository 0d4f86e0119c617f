import { Stack } from 'aws-cdk-lib';
import { Dashboard, GraphWidget, SingleValueWidget, Stats, LogQueryWidget } from 'aws-cdk-lib/aws-cloudwatch';
import type { ILogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import type { MetricName } from '../shared/model/messages/metrics.ts';
import { metricOf } from './alarms.ts';

const FULL_WIDTH = 24;

export function addDashboard(scope: Construct, name: string, passLog: ILogGroup): Dashboard {
  const graph = (title: string, ...metrics: MetricName[]): GraphWidget =>
    new GraphWidget({
      title,
      left: metrics.map((metric) => metricOf(name, metric)),
      leftYAxis: { min: 0, showUnits: false },
      width: FULL_WIDTH / 2,
    });
  const margin = new SingleValueWidget({
    title: 'Outage margin: `tokenwheel status` names what limits it',
    // Long enough for every cluster to have had a pass.
    metrics: [metricOf(name, 'OutageMarginSeconds', 60, Stats.MINIMUM)],
    width: FULL_WIDTH,
  });
  // Metrics only count, so the names come from the log.
  const failures = new LogQueryWidget({
    title: 'What began to fail',
    logGroupNames: [passLog.logGroupName],
    queryLines: [
      'fields @timestamp, message, cluster, credential, delivery, reason',
      'filter level in ["WARN", "ERROR"]',
      'sort @timestamp desc',
      'limit 50',
    ],
    width: FULL_WIDTH,
  });
  return new Dashboard(scope, 'Dashboard', {
    // Dashboards of every region share one set of names.
    dashboardName: `${name}-${Stack.of(scope).region}`,
    widgets: [
      [graph('Rotations', 'Rotations', 'Revocations'), graph('Work', 'Ticks', 'ClustersDue', 'Passes')],
      [
        graph('Failing, summed over passes', 'FailingClusters', 'Failures'),
        graph('Waiting for a person, summed over passes', 'AtRisk', 'AccessExpiring', 'HeldRemovals'),
      ],
      [margin],
      [failures],
    ],
  });
}
