import { SECOND } from '../../model/duration.ts';
import type { ClusterStatus, SlotStatus } from '../../model/status.ts';
import { teamOf } from '../../model/teams.ts';
import { watchedText } from './concerns.ts';
import { objectsOf, STATES } from './counts.ts';
import type { Snapshot } from './snapshot.ts';

export const METRICS_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

type Labels = Readonly<Record<string, string | undefined>>;
/** Labels that several metrics share come as text, written once. With no value, there is no series. */
type Sample = readonly [labels: Labels | string, value: number | undefined];

/** Names from clusters get here, and may hold anything. */
function escaped(value: string): string {
  return value.replace(/[\\"\n]/g, (character) => (character === '\n' ? '\\n' : `\\${character}`));
}

function labelsText(labels: Labels): string {
  const pairs = Object.keys(labels)
    .filter((key) => labels[key])
    .map((key) => `${key}="${escaped(labels[key] ?? '')}"`);
  return pairs.length > 0 ? `{${pairs.join(',')}}` : '';
}

/** One metric in Prometheus' text format. It refuses two samples with the same labels, so `merge` makes them one. */
function gauge(name: string, help: string, samples: readonly Sample[], merge = Math.min): string {
  const series = new Map<string, number>();
  for (const [labels, value] of samples) {
    if (value === undefined) continue;
    const key = typeof labels === 'string' ? labels : labelsText(labels);
    const earlier = series.get(key);
    series.set(key, earlier === undefined ? value : merge(earlier, value));
  }
  const lines = [...series].map(([key, value]) => `tokenwheel_${name}${key} ${value}\n`);
  return `# HELP tokenwheel_${name} ${help}\n# TYPE tokenwheel_${name} gauge\n${lines.join('')}`;
}

function summed(name: string, help: string, samples: readonly Sample[]): string {
  return gauge(name, help, samples, (a, b) => a + b);
}

function seconds(time: string | undefined): number | undefined {
  return time === undefined ? undefined : Date.parse(time) / SECOND;
}

function clusterMetrics({ status: { clusters } }: Snapshot): string[] {
  const each = (name: string, help: string, value: (cluster: ClusterStatus) => number | undefined): string =>
    gauge(
      `cluster_${name}`,
      help,
      clusters.map((cluster) => [{ cluster: cluster.name }, value(cluster)]),
    );
  return [
    each('up', '1 if the cluster is ready: a recent pass reached it.', ({ state }) => Number(state === 'ready')),
    gauge(
      'cluster_state',
      'Always 1. The label says which state the cluster is in.',
      clusters.map(({ name, state }) => [{ cluster: name, state }, 1]),
    ),
    each('checked_timestamp_seconds', 'When a pass last reached the cluster.', ({ checkedAt }) => seconds(checkedAt)),
    each('access_expiry_timestamp_seconds', "When tokenwheel's own access ends.", (own) =>
      seconds(own.accessExpiresAt),
    ),
    each('access_at_risk', "1 if tokenwheel's own access will soon end.", ({ warning }) => Number(Boolean(warning))),
  ];
}

function slotMetrics({ status: { slots }, config }: Snapshot): string[] {
  const named = slots.map((slot) => ({
    slot,
    labels: labelsText({ credential: slot.credential, cluster: slot.cluster }),
  }));
  const each = (name: string, help: string, value: (slot: SlotStatus) => number | undefined): string =>
    gauge(
      `slot_${name}`,
      help,
      named.map(({ slot, labels }) => [labels, value(slot)]),
    );
  return [
    gauge(
      'slot_state',
      'Always 1. The label says which state the slot is in.',
      slots.map(({ credential, cluster, state }) => [
        { credential, cluster, team: teamOf(config, credential), state },
        1,
      ]),
    ),
    each('issued_timestamp_seconds', 'When the current value was issued.', ({ issuedAt }) => seconds(issuedAt)),
    each('renewal_timestamp_seconds', 'When the current value is to be renewed.', ({ renewAt, state }) =>
      state === 'paused' || state === 'removing' ? undefined : seconds(renewAt),
    ),
    each('expiry_timestamp_seconds', 'When the current value expires.', ({ expiresAt }) => seconds(expiresAt)),
    each('at_risk', '1 if the value is near expiry and has not been renewed.', ({ atRisk }) => Number(atRisk === true)),
  ];
}

function heldValueMetrics({ status: { deliveries }, config }: Snapshot): string[] {
  const holding = deliveries
    .filter(({ expiresAt, namespace, state }) => expiresAt && namespace === undefined && state !== 'removing')
    .map(({ name: delivery, cluster, credential, sourceCluster, expiresAt, atRisk }) => {
      const team = teamOf(config, delivery);
      return {
        expiresAt,
        atRisk,
        labels: labelsText({ delivery, cluster, team, credential, source_cluster: sourceCluster }),
      };
    });
  return [
    gauge(
      'delivery_expiry_timestamp_seconds',
      'When the value that a delivery holds expires.',
      holding.map(({ labels, expiresAt }) => [labels, seconds(expiresAt)]),
    ),
    gauge(
      'delivery_at_risk',
      '1 if the value that a delivery holds is near expiry, or past it.',
      holding.map(({ labels, atRisk }) => [labels, Number(atRisk === true)]),
      Math.max,
    ),
  ];
}

function otherMetrics({ status: { deliveries, findings, owed, heldRemovals, aws }, config }: Snapshot): string[] {
  const delivered = deliveries.flatMap((entry) => {
    const [counts, { name: delivery, cluster }] = [objectsOf(entry), entry];
    const team = teamOf(config, delivery);
    return STATES.map((state): Sample => [{ delivery, cluster, team, state }, counts[state] || undefined]);
  });
  return [
    summed('delivery_objects', "How many of a delivery's objects in a cluster are in this state.", delivered),
    summed(
      'watched_objects',
      'How many watched objects of a kind in a cluster are in this state.',
      findings.map(({ kind, cluster, state }) => [{ kind, cluster, state }, 1]),
    ),
    gauge(
      'watched_expiry_timestamp_seconds',
      'When a watched object expires.',
      findings.map((found) => [
        { kind: found.kind, cluster: found.cluster, object: watchedText(found) },
        seconds(found.expiresAt),
      ]),
    ),
    summed(
      'owed_revocations',
      'How many values should be dead and may still work.',
      owed.map(({ credential, cluster, state }) => [
        { credential, cluster, team: teamOf(config, credential), state },
        1,
      ]),
    ),
    gauge('held_removals', 'How many removals wait for sweep --confirm.', [[{}, heldRemovals]]),
    gauge('aws_failing', '1 if the work that belongs to no cluster is failing.', [[{}, Number(aws !== undefined)]]),
  ];
}

/** What `/metrics` answers. */
export function metricsText(snapshot: Snapshot): string {
  const { deployment, at, stalledSince, status } = snapshot;
  const { seconds: margin, ...limiting } = status.outageMargin ?? {};
  return [
    gauge('info', 'Always 1. The labels name the deployment.', [
      [{ deployment: deployment.name, region: deployment.region }, 1],
    ]),
    gauge('read_timestamp_seconds', 'When these metrics were read from the table.', [[{}, at / SECOND]]),
    gauge('stalled', '1 if work is due and passes have stopped.', [[{}, Number(stalledSince !== undefined)]]),
    gauge('outage_margin_seconds', 'How long renewals may stop before a value expires. The labels say which.', [
      [limiting, margin],
    ]),
    ...clusterMetrics(snapshot),
    ...slotMetrics(snapshot),
    ...heldValueMetrics(snapshot),
    ...otherMetrics(snapshot),
  ].join('');
}
