import { timestamp } from '../../ports/duration.ts';
import { count } from '../../ports/formats/text.ts';
import type { ClusterStatus, DeliveryStatus, FindingStatus, SlotStatus, State } from '../../ports/status.ts';
import { objectsOf, objectText, talliesOf, totalOf } from './counts.ts';
import type { Snapshot } from './snapshot.ts';

/** `bad` needs a person now, `warn` soon, and `quiet` is under way, away or set aside. */
export type Level = 'bad' | 'warn' | 'quiet' | 'good';
const LEVELS: readonly Level[] = ['bad', 'warn', 'quiet', 'good'];

/** A state, or a plainer word where the state would mislead: `expired`, `revoked`, `at risk`, `warning`. */
export interface Condition {
  label: string;
  level: Level;
}

export interface Concern extends Condition {
  kind: 'cluster' | 'slot' | 'delivery' | 'watched' | 'owed' | 'removals';
  name: string;
  state?: State | undefined;
  cluster?: string | undefined;
  credential?: string | undefined;
  /** What tells it from others of its name. */
  object?: string | undefined;
  reason?: string | undefined;
  slot?: SlotStatus | undefined;
  /** For a cluster: what shares its trouble. */
  affects?: { slots: SlotStatus[]; deliveries: DeliveryStatus[] } | undefined;
}

type Entry = Pick<SlotStatus, 'state' | 'reason' | 'warning' | 'expiresAt' | 'atRisk' | 'heldBy'>;

export function conditionOf({ state, reason, warning, expiresAt, atRisk, heldBy }: Entry, now: number): Condition {
  const level = state === 'failing' ? 'bad' : state === 'ready' ? 'good' : 'quiet';
  if (expiresAt !== undefined && Date.parse(expiresAt) <= now)
    return { label: 'expired', level: level === 'good' ? 'warn' : level };
  if (state === 'paused' && reason?.startsWith('revoked')) return { label: 'revoked', level: 'warn' };
  // It was revoked, at a source that cannot end its values.
  if (state === 'paused' && reason?.includes('cannot be revoked')) return { label: state, level: 'warn' };
  if (state === 'failing' || state === 'offline') return { label: state, level };
  if (atRisk) return { label: 'at risk', level: 'warn' };
  return warning !== undefined || heldBy ? { label: 'warning', level: 'warn' } : { label: state, level };
}

export function reasonText({ state, reason, warning, expiresAt, atRisk }: Entry): string | undefined {
  const next = state === 'paused' ? 'Run `tokenwheel resume`.' : '`tokenwheel run` tries now.';
  const late =
    atRisk && state !== 'failing' && state !== 'offline'
      ? `it is past its renewal, and expires at ${expiresAt ?? ''}. ${next}`
      : undefined;
  return [reason, warning ?? late].filter(Boolean).join('; ') || undefined;
}

export function deliveredText(delivery: DeliveryStatus): string | undefined {
  const { sourceCluster, cluster } = delivery;
  const from = sourceCluster && sourceCluster !== cluster && !sourceCluster.startsWith('@') && `from ${sourceCluster}`;
  return [objectText(delivery), from].filter(Boolean).join(' ') || undefined;
}

export function watchedText({ namespace, name }: FindingStatus): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** Whether an entry has nothing to tell but its cluster's trouble. */
export function sharesTrouble(entry: Entry, cluster: ClusterStatus | undefined): boolean {
  const away = entry.state === 'failing' || entry.state === 'offline';
  return away && entry.state === cluster?.state && entry.reason === cluster.reason && entry.warning === undefined;
}

/** All that is not simply ready, worst first. What fails only because its cluster does is told once, with the cluster. */
export function concernsOf({ status, at }: Snapshot): Concern[] {
  const clusters = new Map(status.clusters.map((cluster) => [cluster.name, cluster]));
  const affected = new Map<string, NonNullable<Concern['affects']>>(
    status.clusters.map(({ name }) => [name, { slots: [], deliveries: [] }]),
  );
  const isOwnConcern = (entry: Entry & { cluster: string }): boolean =>
    conditionOf(entry, at).level !== 'good' && !sharesTrouble(entry, clusters.get(entry.cluster));
  const told = (entry: Entry): Condition & Pick<Concern, 'state' | 'reason'> => ({
    ...conditionOf(entry, at),
    state: entry.state,
    reason: reasonText(entry),
  });
  const own: Concern[] = [];
  for (const slot of status.slots) {
    const { credential, cluster } = slot;
    if (isOwnConcern(slot)) own.push({ kind: 'slot', name: credential, credential, cluster, slot, ...told(slot) });
    if (slot.state === clusters.get(cluster)?.state) affected.get(cluster)?.slots.push(slot);
  }
  for (const delivery of status.deliveries) {
    const { name, credential, cluster } = delivery;
    if (isOwnConcern(delivery))
      own.push({ kind: 'delivery', name, credential, cluster, object: deliveredText(delivery), ...told(delivery) });
    if (delivery.state === clusters.get(cluster)?.state) affected.get(cluster)?.deliveries.push(delivery);
  }
  for (const found of status.findings.filter(isOwnConcern))
    own.push({ kind: 'watched', name: found.kind, cluster: found.cluster, object: watchedText(found), ...told(found) });
  for (const { credential, cluster, former, generation, state, reason } of status.owed) {
    const about = { name: credential, credential, cluster: former ?? cluster, object: `generation ${generation}` };
    own.push({ kind: 'owed', ...about, ...told({ state, reason }) });
  }
  const ofClusters = status.clusters.map((cluster): Concern => {
    const away = cluster.state === 'failing' || cluster.state === 'offline';
    const affects = away ? affected.get(cluster.name) : undefined;
    return { kind: 'cluster', name: cluster.name, cluster: cluster.name, ...told(cluster), affects };
  });
  const held: Concern[] =
    status.heldRemovals > 0
      ? [{ kind: 'removals', name: '', label: 'held', level: 'bad', reason: heldText(status.heldRemovals) }]
      : [];
  return [...ofClusters, ...own, ...held]
    .filter(({ level }) => level !== 'good')
    .sort((a, b) => LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level));
}

export function heldText(held: number): string {
  return `${count(held, 'removal')} held, as more than maxRemovals or as a likely typo. Check \`tokenwheel plan\`, then run \`tokenwheel sweep --confirm\`.`;
}

/** `3 slots, 1 delivery`. */
export function affectsText({ affects }: Concern): string | undefined {
  const slots = affects?.slots.length ?? 0;
  const deliveries = affects?.deliveries.reduce((sum, delivery) => sum + totalOf(objectsOf(delivery)), 0) ?? 0;
  const parts = [slots > 0 && count(slots, 'slot'), deliveries > 0 && count(deliveries, 'delivery', 'deliveries')];
  return parts.filter(Boolean).join(', ') || undefined;
}

export interface Verdict {
  level: Level;
  headline: string;
  details: string[];
}

/** The first thing to read. */
export function verdictOf({ status, stalledSince, at }: Snapshot, concerns: readonly Concern[]): Verdict {
  const tallies = talliesOf(status);
  const inState = (state: State): string =>
    tallies.flatMap(({ one, many, counts }) => (counts[state] ? count(counts[state], one, many) : [])).join(', ');
  const expired = status.slots.filter((slot) => slot.state === 'failing' && conditionOf(slot, at).label === 'expired');
  const warnings = concerns.filter(({ level }) => level === 'warn').length;
  const findings: [Level, string | false][] = [
    ['bad', stalledSince !== undefined && 'Passes have stopped: nothing is being renewed.'],
    ['bad', inState('failing') && `Failing: ${inState('failing')}.`],
    ['bad', expired.length > 0 && `${count(expired.length, 'slot has', 'slots have')} expired.`],
    ['bad', status.heldRemovals > 0 && `${count(status.heldRemovals, 'removal is', 'removals are')} held.`],
    ['warn', warnings > 0 && `${count(warnings, 'warning')}.`],
  ];
  const [first, ...others] = findings.flatMap(([level, text]) => (text ? [{ level, text }] : []));
  const stalled =
    stalledSince !== undefined &&
    `Work has been due since ${timestamp(stalledSince)}. Check the stack's schedule, or that \`tokenwheel serve\` is running. \`tokenwheel run\` does the work now.`;
  const offline = inState('offline') && `Offline, as allowed: ${inState('offline')}.`;
  return {
    level: first?.level ?? (tallies.length > 0 ? 'good' : 'quiet'),
    headline: first?.text ?? (tallies.length > 0 ? 'Nothing needs attention.' : 'There is nothing to show.'),
    details: [stalled, ...others.map(({ text }) => text), offline].flatMap((text) => text || []),
  };
}
