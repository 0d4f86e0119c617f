import type { MetricName } from '../../model/messages/metrics.ts';

export interface AlarmView {
  name: string;
  firing: boolean;
  /** The ARNs that it tells. None if its actions are turned off. */
  actions: string[];
}

/** CloudWatch and SNS, for one deployment. Only `selftest` and a first deploy call them. */
export interface Monitoring {
  /** Those of these alarms that exist. */
  alarms(names: readonly string[]): Promise<AlarmView[]>;
  /** Whether the metric has a data point since this time. */
  hasData(metric: MetricName, since: number): Promise<boolean>;
  record(points: readonly { metric: MetricName; value: number; at: number }[]): Promise<void>;
  /** Undefined if there is no such topic. */
  subscribers(topicArn: string): Promise<{ confirmed: number; pending: number } | undefined>;
}
