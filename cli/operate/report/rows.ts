import {
  affectsText,
  concernsOf,
  conditionOf,
  deliveredText,
  hostsOf,
  reasonText,
  shortReason,
  slotReasonText,
  watchedText,
  type Concern,
  type Condition,
} from '../../../shared/features/monitor/concerns.ts';
import { objectsAtRisk, objectText, STATES, talliesOf, totalOf } from '../../../shared/features/monitor/counts.ts';
import type { Snapshot } from '../../../shared/features/monitor/snapshot.ts';
import { verdictOf, type Verdict } from '../../../shared/features/monitor/verdict.ts';
import { slotId } from '../../../shared/model/names.ts';
import type { ClusterStatus, DeliveryStatus, FindingStatus, SlotStatus, State } from '../../../shared/model/status.ts';
import { teamOf } from '../../../shared/model/teams.ts';
import { labelsText } from '../../output/style.ts';

/** The page's deliveries list the rest. */
const MOST_RECEIVERS = 3;

/** One thing on the page. The page's script lays rows out and filters them, and decides nothing else. */
interface Row extends Condition, Pick<SlotStatus, 'issuedAt' | 'renewAt' | 'expiresAt' | 'earlier'> {
  kind: Concern['kind'] | 'access';
  name: string;
  state?: State | undefined;
  cluster?: string | undefined;
  object?: string | undefined;
  reason?: string | undefined;
  checkedAt?: string | undefined;
  /** The value in force is not the newest, so it was not issued at the last rotation. */
  rolledBack?: boolean | undefined;
  /** A delivery whose value expires before its slot's, so that the slot's row does not speak for it. */
  behind?: boolean | undefined;
  receivers?: (Condition & { text: string })[] | undefined;
  moreReceivers?: number | undefined;
  /** For a cluster in trouble: what shares it, how much of that has expired, and what expires first. */
  affects?:
    { text: string; expired: number; next: Pick<SlotStatus, 'credential' | 'expiresAt'> | undefined } | undefined;
  /** Shown when the row is opened. */
  facts?: Record<string, string | undefined>;
  /** Other names by which the filter finds it. */
  also?: (string | undefined)[];
}

export interface ReportData {
  name: string;
  region: string;
  at: number;
  verdict: Verdict;
  /** What to do once the page is old. */
  refresh: string;
  tallies: { title: string; total: number; states: (Condition & { amount: number })[] }[];
  labels: [cluster: string, labels: string[]][];
  lists: Record<'attention' | 'waiting' | 'slots' | 'deliveries' | 'clusters' | 'watched' | 'access', Row[]>;
}

class Rows {
  private readonly snapshot: Snapshot;
  private readonly clusters: Map<string, ClusterStatus>;
  private readonly hosts: ReturnType<typeof hostsOf>;
  private readonly slotExpiries: Map<string, string | undefined>;
  private readonly receivers = new Map<string, DeliveryStatus[]>();

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
    this.clusters = new Map(snapshot.status.clusters.map((cluster) => [cluster.name, cluster]));
    this.hosts = hostsOf(snapshot.status);
    this.slotExpiries = new Map(
      snapshot.status.slots.map((slot) => [slotId(slot.cluster, slot.credential), slot.expiresAt]),
    );
    for (const delivery of snapshot.status.deliveries) {
      const { credential, sourceCluster, namespace } = delivery;
      if (credential === undefined || sourceCluster === undefined || namespace !== undefined) continue;
      const list = this.receivers.get(slotId(sourceCluster, credential)) ?? [];
      list.push(delivery);
      this.receivers.set(slotId(sourceCluster, credential), list);
    }
  }

  slot(slot: SlotStatus): Row {
    const { credential, cluster, state, issuedAt, expiresAt, earlier } = slot;
    const receivers = (this.receivers.get(slotId(cluster, credential)) ?? []).toSorted(
      (a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state),
    );
    return {
      kind: 'slot',
      name: credential,
      ...this.standing(slot, slotReasonText(slot)),
      issuedAt,
      renewAt: state === 'paused' || state === 'removing' ? undefined : slot.renewAt,
      expiresAt,
      earlier,
      rolledBack:
        earlier?.some((other) => other.revokeAt && Date.parse(other.issuedAt) > Date.parse(issuedAt ?? '')) ||
        undefined,
      receivers: receivers.slice(0, MOST_RECEIVERS).map((delivery) => ({
        ...conditionOf(delivery, this.snapshot.at),
        text: `${objectText(delivery) ?? delivery.name} in ${delivery.cluster}`,
      })),
      moreReceivers: Math.max(0, receivers.length - MOST_RECEIVERS) || undefined,
      facts: { Generation: slot.generation, 'In Secrets Manager': slot.mirror },
      also: this.named(credential, ...receivers.map(({ name }) => name)),
    };
  }

  delivery(delivery: DeliveryStatus): Row {
    const { name, credential, sourceCluster, generation, expiresAt, namespace } = delivery;
    const slotExpiry = this.slotExpiries.get(slotId(sourceCluster ?? '', credential ?? ''));
    return {
      kind: 'delivery',
      name,
      ...this.standing(delivery),
      object: deliveredText(delivery),
      expiresAt,
      behind: (namespace === undefined && delivery.state !== 'removing' && expiresAt !== slotExpiry) || undefined,
      facts: { Credential: credential, Generation: generation },
      also: [...this.named(name, credential), sourceCluster, namespace],
    };
  }

  cluster(cluster: ClusterStatus): Row {
    const { name, state, checkedAt, labels, accessExpiresAt } = cluster;
    const standing = {
      ...conditionOf(cluster, this.snapshot.at),
      state,
      reason: shortReason(cluster, this.hosts) ?? reasonText(cluster),
    };
    const facts = { Labels: labelsText(labels) || undefined, "tokenwheel's access ends": accessExpiresAt };
    return { kind: 'cluster', name, cluster: name, ...standing, checkedAt, facts };
  }

  /** Only for what expires next. */
  access(cluster: ClusterStatus): Row {
    return {
      ...this.cluster(cluster),
      kind: 'access',
      name: "tokenwheel's access",
      expiresAt: cluster.accessExpiresAt,
    };
  }

  watched(found: FindingStatus): Row {
    const details = Object.entries(found.details ?? {});
    return {
      kind: 'watched',
      name: found.kind,
      ...this.standing(found),
      object: watchedText(found),
      expiresAt: found.expiresAt,
      facts: Object.fromEntries(
        details.map(([key, value]) => [key, typeof value === 'string' ? value : JSON.stringify(value)]),
      ),
    };
  }

  concern(concern: Concern): Row {
    const { slot, delivery, affects, credential, ...told } = concern;
    if (slot) return this.slot(slot);
    if (delivery) return this.delivery(delivery);
    const cluster = told.kind === 'cluster' ? this.clusters.get(told.name) : undefined;
    if (!cluster && !affects) return { ...told, also: this.named(told.name, credential) };
    const { slots = [], deliveries = [] } = affects ?? {};
    const leftOf = ({ expiresAt = '' }: Pick<SlotStatus, 'expiresAt'>): number =>
      Date.parse(expiresAt) - this.snapshot.at;
    const [next] = [...slots, ...deliveries].filter((entry) => leftOf(entry) > 0).sort((a, b) => leftOf(a) - leftOf(b));
    const text = affectsText(concern);
    const expired =
      slots.filter((entry) => leftOf(entry) <= 0).length +
      objectsAtRisk(deliveries.filter((entry) => leftOf(entry) <= 0));
    return {
      ...(cluster ? this.cluster(cluster) : told),
      affects: text
        ? { text, expired, next: next && { credential: next.credential ?? '', expiresAt: next.expiresAt } }
        : undefined,
      // A search for a credential must find the cluster that has taken it down.
      also: this.named(
        ...[...slots, ...deliveries].map((entry) => entry.credential),
        ...deliveries.map(({ name }) => name),
        ...(told.kind === 'passes' ? this.snapshot.status.clusters.filter(({ stale }) => stale) : []).map(
          ({ name }) => name,
        ),
      ),
    };
  }

  private standing(
    entry: SlotStatus | DeliveryStatus | FindingStatus,
    own = reasonText(entry),
  ): Condition & Partial<Row> {
    const { state, cluster } = entry;
    const reason = shortReason(entry, this.hosts) ?? own;
    return { ...conditionOf(entry, this.snapshot.at), state, cluster, reason };
  }

  /** These names, and their teams. */
  private named(...names: (string | undefined)[]): string[] {
    const all = names.flatMap((name) => (name ? [name, teamOf(this.snapshot.config, name) ?? name] : []));
    return [...new Set(all)];
  }
}

export function reportData(snapshot: Snapshot): ReportData {
  const { deployment, at, status } = snapshot;
  const rows = new Rows(snapshot);
  const concerns = concernsOf(snapshot);
  return {
    name: deployment.name,
    region: deployment.region,
    at,
    verdict: verdictOf(snapshot, concerns),
    refresh: 'Reload it, or run `tokenwheel report` again.',
    tallies: talliesOf(status).map(({ many, counts }) => ({
      title: many,
      total: totalOf(counts),
      states: STATES.flatMap((state) =>
        counts[state] ? { ...conditionOf({ state }, at), amount: counts[state] } : [],
      ),
    })),
    labels: status.clusters.map(({ name, labels }) => [name, Object.entries(labels).map((pair) => pair.join('='))]),
    lists: {
      attention: concerns.filter(({ level }) => level !== 'quiet').map((concern) => rows.concern(concern)),
      waiting: concerns.filter(({ level }) => level === 'quiet').map((concern) => rows.concern(concern)),
      slots: status.slots.map((slot) => rows.slot(slot)),
      deliveries: status.deliveries.map((delivery) => rows.delivery(delivery)),
      clusters: status.clusters.map((cluster) => rows.cluster(cluster)),
      watched: status.findings.map((found) => rows.watched(found)),
      access: status.clusters.filter(({ accessExpiresAt }) => accessExpiresAt).map((cluster) => rows.access(cluster)),
    },
  };
}
