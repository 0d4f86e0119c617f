import { Duration } from 'aws-cdk-lib';
import {
  Alarm,
  ComparisonOperator,
  MathExpression,
  Metric,
  Stats,
  TreatMissingData,
  type AlarmProps,
} from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import { LONGEST_BACKOFF } from '../shared/core/pass/backoff.ts';
import { HOUR, MINUTE } from '../shared/model/duration.ts';
import { METRIC_NAMESPACE, type ALARMS, type MetricName } from '../shared/model/messages/metrics.ts';
import type { Blueprint } from './read-props.ts';

const STEP = 5;

export function metricOf(
  service: string,
  metricName: MetricName,
  minutes: number = STEP,
  statistic = Stats.SUM,
): Metric {
  const period = Duration.minutes(minutes);
  return new Metric({ namespace: METRIC_NAMESPACE, metricName, dimensionsMap: { service }, period, statistic });
}

type Rule = Partial<AlarmProps> & Pick<AlarmProps, 'metric'> & { alarmDescription: string };

function rulesOf({ name, config }: Blueprint, deadLetters: IQueue): Record<(typeof ALARMS)[number], Rule> {
  // A pass reports on its own cluster, so only a span in which every cluster has had one says that all is well.
  const betweenPasses = Math.max(Math.min(config.settings.resync, HOUR), LONGEST_BACKOFF);
  const steps = Math.ceil(betweenPasses / MINUTE / STEP) + 1;
  const once = (metric: MetricName): Omit<Rule, 'alarmDescription'> => ({
    metric: metricOf(name, metric),
    evaluationPeriods: steps,
    datapointsToAlarm: 1,
  });
  const silence = {
    comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
    treatMissingData: TreatMissingData.BREACHING,
  };
  const status = `\`tokenwheel --name ${name} status\``;
  return {
    AtRisk: {
      ...once('AtRisk'),
      alarmDescription: `A credential, or a value that a delivery holds, is near expiry and has not been replaced. Run ${status}: it names which, with the cause and the next step.`,
    },
    AccessExpiring: {
      ...once('AccessExpiring'),
      alarmDescription: `tokenwheel will soon lose its access to a cluster. Run ${status} to see which, then renew its kubeconfig or repeat \`clusters add\`.`,
    },
    FailingClusters: {
      metric: metricOf(name, 'FailingClusters', LONGEST_BACKOFF / MINUTE + STEP),
      evaluationPeriods: 3,
      alarmDescription: `A cluster stays failing, and nothing in it is renewed. Run ${status} for the reason, mend the route or the access, then \`run --resync --remote\`.`,
    },
    Failures: {
      metric: metricOf(name, 'Failures', steps * STEP),
      evaluationPeriods: 3,
      alarmDescription: `A slot, a delivery, a watched object or the work outside clusters stays failing. Run ${status}: each reason names its fix.`,
    },
    HeldRemovals: {
      metric: metricOf(name, 'HeldRemovals', 60, Stats.MAXIMUM),
      treatMissingData: TreatMissingData.IGNORE,
      alarmDescription: `More is to be removed than maxRemovals allows. Run ${status} and read what is "removing". Restore the configuration or the labels, or run \`sweep --confirm --remote\`.`,
    },
    DeadLetters: {
      metric: deadLetters.metricApproximateNumberOfMessagesVisible(),
      alarmDescription:
        "Passes broke off five times over. Read the reconcile function's log, mend the cause, then purge the dead-letter queue: the work is still due, so nothing needs replaying.",
    },
    Silence: {
      ...silence,
      metric: metricOf(name, 'Ticks'),
      evaluationPeriods: 2,
      alarmDescription: `The one-minute schedule has stopped, so nothing is renewed and other alarms are blind. Check that it is enabled, and read the dispatch function's log. Meanwhile run \`tokenwheel --name ${name} run\`.`,
    },
    Stalled: {
      metric: new MathExpression({
        expression: 'IF(FILL(due, 0) > 0 AND FILL(passes, 0) == 0, 1, 0)',
        usingMetrics: { due: metricOf(name, 'ClustersDue'), passes: metricOf(name, 'Passes') },
        period: Duration.minutes(STEP),
        label: 'Due, with no pass',
      }),
      evaluationPeriods: 3,
      alarmDescription: `Clusters are due and no pass ends. Check the reconcile function's trigger, throttles and log, and its route to AWS's APIs. Meanwhile run \`tokenwheel --name ${name} run\`.`,
    },
    ...(config.notify.length > 0 && {
      UnsentNotices: {
        metric: metricOf(name, 'UnsentNotices', STEP, Stats.MAXIMUM),
        evaluationPeriods: 3,
        alarmDescription:
          "A notice has waited 15 minutes for its webhook, so someone has not heard of a failure. The notify function's log names the secret and the reason.",
      },
    }),
    SweepSilence: {
      ...silence,
      metric: metricOf(name, 'HeldRemovals', 60, Stats.SAMPLE_COUNT),
      evaluationPeriods: 3,
      alarmDescription:
        "The hourly sweep has stopped, so no value is tried and nothing is removed. Check that its schedule is enabled, and read the sweep function's log.",
    },
  };
}

export function addAlarms(parent: Construct, blueprint: Blueprint, deadLetters: IQueue, topic?: ITopic): Alarm[] {
  const scope = new Construct(parent, 'Alarms');
  return Object.entries(rulesOf(blueprint, deadLetters)).map(([id, rule]) => {
    const alarm = new Alarm(scope, id, {
      alarmName: `${blueprint.name}-${id}`,
      threshold: 1,
      evaluationPeriods: 1,
      treatMissingData: TreatMissingData.NOT_BREACHING,
      ...rule,
      alarmDescription: `${rule.alarmDescription} See "${id}" in tokenwheel's docs/runbook.md.`,
    });
    if (topic) {
      alarm.addAlarmAction(new SnsAction(topic));
      alarm.addOkAction(new SnsAction(topic));
    }
    return alarm;
  });
}
