import { DAY, timestamp } from '../model/duration.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER } from '../model/names.ts';
import type { DeliveryRecord, Progress, SlotRecord } from '../model/records.ts';
import type { ClusterStatus, DeliveryStatus, FindingStatus, SlotStatus, State } from '../model/status.ts';
import { sameStamp, stampOf } from './delivery/decide.ts';
import type { WantedDelivery } from './delivery/wanted.ts';
import type { Wanted } from './expand.ts';
import type { Fleet } from './fleet.ts';
import { isAtRisk } from './slot/renewal.ts';
import type { WantedSlot } from './slot/wanted.ts';
import type { ClusterState } from './store/state.ts';

// Every state that users see is settled here, from records alone.

/** How long before an identity that we cannot renew lapses we start to warn. */
const ACCESS_WARNING = 14 * DAY;

interface Standing {
  state: State;
  reason?: string | undefined;
}

export interface ClusterStanding extends Standing {
  name: string;
  settle: number;
}

function time(milliseconds: number | undefined): string | undefined {
  return milliseconds === undefined ? undefined : timestamp(milliseconds);
}

/** Whether the cluster answered in its last pass. */
export function clusterStandingOf(fleet: Fleet, name: string, { record }: ClusterState): ClusterStanding {
  const cluster = fleet.clusters.get(name);
  const { settle, mayBeOffline } = fleet.config.settings;
  const about = { name, settle, reason: record?.failure?.reason };
  if (!cluster && name !== AWS_CLUSTER)
    return { ...about, state: 'removing', reason: about.reason ?? 'it has left the fleet' };
  if (!record) return { ...about, state: 'pending', reason: 'waiting for its first pass' };
  if (!record.failure) return { ...about, state: 'ready' };
  return { ...about, state: record.failure.unreachable && cluster && mayBeOffline(cluster) ? 'offline' : 'failing' };
}

export function clusterStatusOf(
  fleet: Fleet,
  standing: ClusterStanding,
  state: ClusterState,
  now: number,
): ClusterStatus {
  const { name } = standing;
  const cluster = fleet.clusters.get(name) ?? state.record?.cluster;
  const access = cluster?.managed ? state.slots.get(ACCESS_CREDENTIAL) : undefined;
  const expiresAt = access?.current?.expiresAt ?? state.record?.accessExpiresAt;
  const lapsing = access ? isAtRisk(access, now) : expiresAt !== undefined && expiresAt - now < ACCESS_WARNING;
  const trouble = standing.state === 'ready' ? access?.failure : undefined;
  return {
    name,
    labels: cluster?.labels ?? {},
    origin: cluster?.origin,
    state: trouble ? 'failing' : cluster?.leaving && standing.state === 'ready' ? 'removing' : standing.state,
    reason: trouble ? `tokenwheel's own access cannot be renewed: ${trouble.reason}` : standing.reason,
    accessExpiresAt: time(expiresAt),
    warning: lapsing
      ? `tokenwheel's access ends at ${time(expiresAt) ?? ''}. Renew its kubeconfig, or run \`tokenwheel clusters add ${name}\`.`
      : undefined,
  };
}

/** What slots and deliveries have in common. Undefined when there is nothing to say against `ready`. */
function standingOf(
  cluster: ClusterStanding,
  declared: string | undefined,
  record: Progress | undefined,
): Standing | undefined {
  const away = cluster.state === 'failing' || cluster.state === 'offline';
  if (declared === undefined) {
    const stuck = record?.failure && cluster.state === 'ready';
    return {
      state: stuck ? 'failing' : 'removing',
      reason: record?.failure?.reason ?? record?.waiting?.reason ?? 'it is no longer wanted',
    };
  }
  if (away) return { state: cluster.state, reason: cluster.reason };
  if (record?.declared !== declared) return { state: 'pending', reason: 'waiting for a pass' };
  if (record.failure) return { state: 'failing', reason: record.failure.reason };
  return record.waiting && { state: 'pending', reason: record.waiting.reason };
}

function slotStanding(
  cluster: ClusterStanding,
  slot: WantedSlot | undefined,
  record: SlotRecord | undefined,
  now: number,
): Standing {
  const standing = standingOf(cluster, slot?.declared, record);
  if (!slot || !record) return standing ?? { state: 'pending' };
  const revoking = record.purge !== undefined || record.condemned.some(({ confirm }) => confirm);
  const halted = record.paused === 'paused' && record.condemned.length === 0;
  if (revoking)
    return (
      standing ?? { state: 'pending', reason: halted ? 'revoking; the rest waits for `tokenwheel resume`' : 'revoking' }
    );
  if (record.paused)
    return { state: 'paused', reason: record.paused === 'revoked' ? 'revoked, until `tokenwheel resume`' : undefined };
  if (standing) return standing;
  const { endsAt } = slot.declaration;
  if (endsAt !== undefined && now >= endsAt) return { state: 'paused', reason: `it ended at ${timestamp(endsAt)}` };
  const expiresAt = record.current?.expiresAt ?? Infinity;
  if (expiresAt <= now)
    return {
      state: 'failing',
      reason: `it expired at ${timestamp(expiresAt)}. Check that passes run, and that its source renews.`,
    };
  if (!record.current) return { state: 'pending', reason: 'waiting for its first value' };
  return {
    state: 'ready',
    reason: record.heldBy && `earlier generations stay valid until ${record.heldBy.join(', ')} has moved`,
  };
}

export function slotStatusOf(
  cluster: ClusterStanding,
  credential: string,
  slot: WantedSlot | undefined,
  record: SlotRecord | undefined,
  now: number,
): SlotStatus {
  const current = record?.current;
  const overlap = slot?.declaration.overlap;
  const earlier = record?.replaced
    .filter(({ expiresAt, revision }) => revision === undefined && (expiresAt ?? Infinity) > now)
    .map(({ generation, issuedAt, expiresAt, replacedAt }) => ({
      generation,
      issuedAt: timestamp(issuedAt),
      expiresAt: time(expiresAt),
      revokeAt: time(
        overlap === undefined ? undefined : Math.max(replacedAt + overlap, (current?.seenAt ?? 0) + cluster.settle),
      ),
    }));
  return {
    credential,
    cluster: cluster.name,
    ...slotStanding(cluster, slot, record, now),
    mirror: slot?.mirror ?? record?.mirror,
    generation: current?.generation,
    jti: current?.jti,
    issuedAt: time(current?.issuedAt),
    expiresAt: time(current?.expiresAt),
    renewAt: time(record?.renewAt),
    atRisk: (slot && record && isAtRisk(record, now)) || undefined,
    earlier: earlier?.length ? earlier : undefined,
    heldBy: record?.heldBy,
  };
}

export function deliveryStatusOf(
  cluster: ClusterStanding,
  delivery: WantedDelivery | undefined,
  record: DeliveryRecord | undefined,
  source: SlotRecord | undefined,
): DeliveryStatus {
  const from = delivery ? delivery.from : record?.from;
  const place = delivery?.place ?? record?.place;
  const untried = delivery && cluster.state === 'ready' && !sameStamp(record?.tried, stampOf(source));
  const empty =
    from && !source?.current ? `waiting for ${from.credential} in ${from.cluster} to have a value` : undefined;
  const standing = untried ? undefined : standingOf(cluster, delivery?.declared, record);
  const behind = empty ?? (sameStamp(record?.holds, stampOf(source)) && !untried ? undefined : 'waiting for a pass');
  return {
    name: delivery?.name ?? record?.name ?? '',
    cluster: cluster.name,
    ...(standing ?? { state: behind ? 'pending' : 'ready', reason: behind }),
    section: delivery?.kind.section ?? record?.section ?? '',
    id: record?.id ?? (place?.name ? `${place.namespace}/${place.name}` : undefined),
    credential: from?.credential,
    sourceCluster: from?.cluster,
    generation: record?.holds?.generation,
  };
}

export function findingsOf(
  fleet: Fleet,
  cluster: ClusterStanding,
  state: ClusterState,
  wanted: Wanted,
): FindingStatus[] {
  const here = { cluster: cluster.name, namespace: '' };
  const blind = wanted.finders.flatMap(({ id, finder }): FindingStatus[] => {
    const reason = state.record?.finders?.[id];
    return reason && cluster.state === 'ready'
      ? [{ kind: finder.kind, ...here, name: '', state: 'failing', reason }]
      : [];
  });
  const shadowed = fleet.shadowed
    .filter(({ host }) => host === cluster.name)
    .map(({ cluster: { name } }): FindingStatus => ({
      kind: 'Cluster',
      ...here,
      name,
      state: 'paused',
      reason: 'another cluster has this name already, so the one found here is left out',
    }));
  const watched = state.found
    .values()
    .flatMap(({ kind, namespace, name, finding }): FindingStatus[] =>
      finding ? [{ kind, cluster: cluster.name, namespace, name, ...finding, expiresAt: time(finding.expiresAt) }] : [],
    );
  return [...blind, ...shadowed, ...watched];
}
