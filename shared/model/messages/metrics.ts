export const METRIC_NAMESPACE = 'Tokenwheel';

/** Counts, but for the margin. Their one dimension is `service`, the deployment's name, so their number does not grow with the fleet. */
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
  | 'OutageMarginSeconds'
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
