import { namingSlot } from '../../core/status/advice.ts';
import { count } from '../../lib/text.ts';
import { timestamp } from '../../model/duration.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { DeliveryStatus, FindingStatus, SlotStatus, State, Status } from '../../model/status.ts';
import { objectsOf, objectText, totalOf } from './counts.ts';
import { sharesRiskAmong } from './shared-risk.ts';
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
  kind: 'cluster' | 'slot' | 'delivery' | 'watched' | 'owed' | 'removals' | 'passes' | 'aws';
  name: string;
  state?: State | undefined;
  cluster?: string | undefined;
  credential?: string | undefined;
  /** What tells it from others of its name. */
  object?: string | undefined;
  reason?: string | undefined;
  slot?: SlotStatus | undefined;
  delivery?: DeliveryStatus | undefined;
  /** For a cluster, or for passes that have stopped: what shares that trouble. */
  affects?: { clusters?: number; slots: SlotStatus[]; deliveries: DeliveryStatus[] } | undefined;
}

type Entry = Pick<
  SlotStatus,
  'state' | 'reason' | 'warning' | 'expiresAt' | 'atRisk' | 'heldBy' | 'stale' | 'lastReason'
>;
type Host = Pick<Entry, 'state' | 'reason'>;

const AWS_WORK = 'work outside clusters';

function isAway({ state }: Host): boolean {
  return state === 'failing' || state === 'offline';
}

export function conditionOf(entry: Entry, now: number): Condition {
  const { state, reason, warning, expiresAt, atRisk, heldBy } = entry;
  const level = state === 'failing' ? 'bad' : state === 'ready' ? 'good' : 'quiet';
  // `mayBeOffline` excuses a cluster and its slots, but not a value that a consumer holds.
  const endangersConsumer = atRisk && 'section' in entry && state !== 'failing';
  if (expiresAt !== undefined && Date.parse(expiresAt) <= now)
    return { label: 'expired', level: level === 'good' || endangersConsumer ? 'warn' : level };
  if (state === 'paused' && reason?.startsWith('revoked')) return { label: 'revoked', level: 'warn' };
  // It was revoked, at a source that cannot end its values.
  if (state === 'paused' && reason?.includes('cannot be revoked')) return { label: state, level: 'warn' };
  if (isAway(entry) && !endangersConsumer) return { label: state, level };
  if (atRisk) return { label: 'at risk', level: 'warn' };
  return warning !== undefined || heldBy ? { label: 'warning', level: 'warn' } : { label: state, level };
}

export function reasonText({ reason, warning }: Entry): string | undefined {
  return [reason, warning].filter(Boolean).join('; ') || undefined;
}

/** A slot that is only late or paused has no reason, and still a next step. */
export function slotReasonText(slot: SlotStatus): string | undefined {
  const { state, reason, warning, expiresAt = '', atRisk } = slot;
  const next = state === 'paused' ? 'Run `tokenwheel resume`.' : '`tokenwheel run` tries now.';
  const late = atRisk && !isAway(slot) ? `it is past its renewal, and expires at ${expiresAt}. ${next}` : undefined;
  const paused = state === 'paused' && reason === undefined ? 'it is not renewed until `tokenwheel resume`' : undefined;
  const advice = warning ?? late ?? paused;
  return reasonText({ state, reason, warning: advice && namingSlot(advice, slot) });
}

export function deliveredText(delivery: DeliveryStatus): string | undefined {
  const { sourceCluster, cluster } = delivery;
  const from = sourceCluster && sourceCluster !== cluster && !sourceCluster.startsWith('@') && `from ${sourceCluster}`;
  return [objectText(delivery), from].filter(Boolean).join(' ') || undefined;
}

export function watchedText({ namespace, name }: FindingStatus): string {
  return namespace ? `${namespace}/${name}` : name;
}

/** By name: each cluster, and the work that belongs to none if that fails. */
export function hostsOf({ clusters, aws }: Status): Map<string, Host> {
  const hosts = new Map<string, Host>(clusters.map((cluster) => [cluster.name, cluster]));
  return aws ? hosts.set(AWS_CLUSTER, aws) : hosts;
}

/** Whether an entry has nothing to tell but its cluster's trouble, or that passes have stopped. */
function sharesTrouble(entry: Entry, host: Host | undefined): boolean {
  if (entry.stale) return (entry.lastReason ?? entry.warning) === undefined;
  return isAway(entry) && entry.state === host?.state && entry.reason === host.reason && entry.warning === undefined;
}

function staleText({ lastReason, warning }: Entry): string {
  const causes = [lastReason && `last known: ${lastReason}`, warning].filter(Boolean);
  return causes.join('; ') || 'it has not been checked lately';
}

/** What to say in place of a reason that is told once, on another row. */
export function shortReason(entry: Entry & { cluster?: string }, hosts: ReadonlyMap<string, Host>): string | undefined {
  if (entry.stale) return staleText(entry);
  if (!sharesTrouble(entry, hosts.get(entry.cluster ?? ''))) return undefined;
  return entry.cluster === AWS_CLUSTER ? `the ${AWS_WORK} is failing` : `its cluster is ${entry.state}`;
}

/** One row for all that no pass has checked lately. */
function stoppedPasses({ clusters, slots, deliveries, aws }: Status): Concern[] {
  const unchecked = clusters.filter(({ stale }) => stale);
  const all = aws?.stale ? [...unchecked, aws] : unchecked;
  if (all.length === 0) return [];
  const last = all.reduce((latest, { checkedAt }) => Math.max(latest, Date.parse(checkedAt ?? '') || 0), 0);
  const what =
    unchecked.length === 0 ? `the ${AWS_WORK}` : unchecked.length === 1 ? unchecked[0]?.name : 'these clusters';
  const since = last > 0 ? `since ${timestamp(last)}` : 'yet';
  const reason = `no pass has checked ${what ?? ''} ${since}. Check that the schedule is running. \`tokenwheel run\` checks now.`;
  const affects = {
    clusters: unchecked.length,
    slots: slots.filter(({ stale }) => stale),
    deliveries: deliveries.filter(({ stale }) => stale),
  };
  return [{ kind: 'passes', name: '', label: 'stopped', level: 'bad', state: 'failing', reason, affects }];
}

/** All that is not simply ready, worst first. What fails only because its cluster does is told once, with the cluster. */
export function concernsOf({ status, at }: Snapshot): Concern[] {
  const hosts = hostsOf(status);
  const affected = new Map<string, NonNullable<Concern['affects']>>(
    [...hosts].flatMap(([name, host]) => (isAway(host) ? [[name, { slots: [], deliveries: [] }]] : [])),
  );
  const isOwnConcern = (entry: Entry & { cluster: string }): boolean =>
    conditionOf(entry, at).level !== 'good' && !sharesTrouble(entry, hosts.get(entry.cluster));
  const told = (entry: Entry, reason = reasonText(entry)): Condition & Pick<Concern, 'state' | 'reason'> => ({
    ...conditionOf(entry, at),
    state: entry.state,
    reason: entry.stale ? staleText(entry) : reason,
  });
  const own: Concern[] = [];
  for (const slot of status.slots) {
    const { credential, cluster } = slot;
    if (isOwnConcern(slot))
      own.push({ kind: 'slot', name: credential, credential, cluster, slot, ...told(slot, slotReasonText(slot)) });
    if (slot.state === hosts.get(cluster)?.state) affected.get(cluster)?.slots.push(slot);
  }
  const sharesRisk = sharesRiskAmong(status.slots);
  for (const delivery of status.deliveries) {
    const { name, credential, cluster, state } = delivery;
    if (isOwnConcern(delivery) && !(state === 'ready' && sharesRisk(delivery))) {
      const about = { name, credential, cluster, object: deliveredText(delivery), delivery };
      own.push({ kind: 'delivery', ...about, ...told(delivery) });
    }
    if (state === hosts.get(cluster)?.state) affected.get(cluster)?.deliveries.push(delivery);
  }
  for (const found of status.findings.filter(isOwnConcern))
    own.push({ kind: 'watched', name: found.kind, cluster: found.cluster, object: watchedText(found), ...told(found) });
  for (const { credential, cluster, former, generation, state, reason } of status.owed) {
    const about = { name: credential, credential, cluster: former ?? cluster, object: `generation ${generation}` };
    own.push({ kind: 'owed', ...about, ...told({ state, reason }) });
  }
  const hasCause = (entry: Entry): boolean => !sharesTrouble(entry, undefined);
  const ofClusters = status.clusters.filter(hasCause).map((cluster): Concern => {
    const { name } = cluster;
    return { kind: 'cluster', name, cluster: name, ...told(cluster), affects: affected.get(name) };
  });
  const ofAws: Concern[] =
    status.aws && hasCause(status.aws)
      ? [{ kind: 'aws', name: AWS_WORK, ...told(status.aws), affects: affected.get(AWS_CLUSTER) }]
      : [];
  const held: Concern[] =
    status.heldRemovals > 0
      ? [{ kind: 'removals', name: '', label: 'held', level: 'bad', reason: heldText(status.heldRemovals) }]
      : [];
  return [...stoppedPasses(status), ...ofAws, ...ofClusters, ...own, ...held]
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
  const clusters = affects?.clusters ?? 0;
  const parts = [
    clusters > 0 && count(clusters, 'cluster'),
    slots > 0 && count(slots, 'slot'),
    deliveries > 0 && count(deliveries, 'delivery', 'deliveries'),
  ];
  return parts.filter(Boolean).join(', ') || undefined;
}
