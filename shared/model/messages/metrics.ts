export const METRIC_NAMESPACE = 'Tokenwheel';

/** All counts. Their one dimension is `service`, the deployment's name, so their number does not grow with the fleet. */
export type MetricName =
  | 'Ticks'
  | 'ClustersDue'
  | 'Passes'
  | 'Rotations'
  | 'Revocations'
  | 'FailingClusters'
  | 'Failures'
  | 'AtRisk'
  | 'AccessExpiring'
  | 'HeldRemovals'
  | 'UnsentNotices';

/** Each is named `<deployment>-<id>`. A stack whose configuration has `notify` also has `UnsentNotices`. */
export const ALARMS = [
  'AtRisk',
  'AccessExpiring',
  'FailingClusters',
  'Failures',
  'HeldRemovals',
  'DeadLetters',
  'Silence',
  'Stalled',
  'SweepSilence',
] as const;
