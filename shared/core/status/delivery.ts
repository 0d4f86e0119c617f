import { formatDuration, HOUR, timestamp } from '../../model/duration.ts';
import type { DeliveryStatus } from '../../model/status.ts';
import { deliveredAs, sameStamp, stampOf } from '../deliveries/decide.ts';
import { WAIT_LIMIT } from '../pass/progress.ts';
import type { DeliveryRecord, SlotKey, SlotRecord } from '../store/records.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { namingCluster, namingSlot, slotText } from './advice.ts';
import { firstToExpire, isHeldAtRisk, writtenValue, type HeldValue } from './held.ts';
import { certificateWarning } from './slot.ts';
import {
  failing,
  standingOf,
  time,
  troubleOf,
  unwantedStanding,
  type ClusterStanding,
  type Standing,
} from './standing.ts';

/** The slot that fills a delivery, as its cluster's records have it. */
export interface Filler {
  record: SlotRecord | undefined;
  /** Its cluster may be offline, and is. */
  offline?: boolean | undefined;
  /** Its name has come back to this cluster, whose records say nothing yet of what happened in between. */
  outdated?: boolean | undefined;
  /** Since when its cluster has answered, and turned passes away. */
  refusedSince?: number | undefined;
  /** How its cluster stands, if that is at hand. */
  cluster?: Standing | undefined;
}

function isAway(cluster: Standing | undefined): boolean {
  return cluster?.state === 'failing' || cluster?.state === 'offline';
}

/** Why a slot gives no new value, with the next step, as the end of a sentence about one of its deliveries. */
function obstacleAt(from: SlotKey | undefined, { record, cluster }: Filler, now: number): string | undefined {
  if (!from) return undefined;
  const source = `its source, ${slotText(from)},`;
  if (record?.paused) return namingSlot(`${source} is ${record.paused}. Run \`tokenwheel resume\`.`, from);
  if (isAway(cluster)) return `${source} is ${cluster?.state ?? ''}: ${cluster?.reason ?? ''}`;
  const trouble = troubleOf(record, now);
  return trouble && `${source} is failing: ${namingSlot(trouble, from)}`;
}

function joined(...clauses: (string | undefined)[]): string {
  return clauses.filter(Boolean).join('; ');
}

/** Why what a delivery holds does not work, if that is known. */
function deathOf(held: HeldValue | undefined, now: number): string | undefined {
  if (!held) return undefined;
  const { generation, expiresAt = Infinity, isRevoked } = held;
  if (expiresAt <= now) return `it holds a value that expired at ${timestamp(expiresAt)}`;
  // Safeguard: a delivery that holds a revoked value is failing.
  return isRevoked ? `it holds generation ${generation}, which has been revoked` : undefined;
}

/** Why a delivery that has no trouble of its own has not been given a better value. */
function whyNotReplaced(from: SlotKey | undefined, held: HeldValue, filler: Filler, now: number): string {
  if (!held.isCurrent && filler.record?.current) return 'there is a newer one. `tokenwheel run` delivers it now.';
  return obstacleAt(from, filler, now) ?? 'its source has no newer one yet. `tokenwheel run` tries now.';
}

function deliveryStanding(
  cluster: ClusterStanding,
  delivery: WantedDelivery,
  record: DeliveryRecord | undefined,
  filler: Filler,
  now: number,
): Standing {
  const [{ from }, source] = [delivery, filler.record];
  if (delivery.head) {
    const unlisted: Standing = { state: 'pending', reason: 'waiting for its namespaces to be listed' };
    return (
      standingOf(cluster, delivery.declared, record, undefined, now) ??
      (delivery.head.listed ? { state: 'ready' } : unlisted)
    );
  }
  if (record?.yieldsTo !== undefined)
    return (
      standingOf(cluster, delivery.declared, record, undefined, now) ?? {
        state: 'paused',
        reason: deliveredAs(record.yieldsTo),
      }
    );
  // How it fared with an earlier value says nothing of this one.
  const untried = !sameStamp(record?.tried, stampOf(source));
  const written = writtenValue(record, source);
  const dead = deathOf(written, now);
  const standing = standingOf(cluster, delivery.declared, untried ? undefined : record, dead, now);
  if (written && dead !== undefined && standing?.reason === dead)
    return failing(joined(dead, whyNotReplaced(from, written, filler, now)));
  if (standing && !(untried && standing.state === 'pending')) return standing;
  // It is condemned before it is deleted, and the pass may not live to record that it was.
  const marked = source?.condemned.find(({ generation }) => generation === record?.holds?.generation);
  if (marked) {
    const fate = marked.stranded === undefined ? 'is being revoked' : `should be dead, but ${marked.stranded}`;
    return { state: 'pending', reason: `the value that it holds ${fate}` };
  }
  // Whether that value still works is in the former cluster's records, not in these.
  if (from && source?.current?.former !== undefined) {
    const reason = `its value is from ${source.current.former}, the cluster that ${from.cluster} led to before`;
    return source.paused
      ? failing(namingSlot(`${reason}, and may have been revoked. Run \`tokenwheel resume\` for a new one.`, from))
      : { state: 'pending', reason };
  }
  if (!from || source?.current) {
    const ready = !untried && !filler.outdated && sameStamp(record?.holds, stampOf(source));
    // A cluster that has been rebuilt or restored refuses what it minted too, and no sweep can try that.
    if (ready && source?.current?.revision === undefined && now > (filler.refusedSince ?? now) + HOUR)
      return { state: 'pending', reason: joined('its value may no longer work', obstacleAt(from, filler, now)) };
    return ready ? { state: 'ready' } : { state: 'pending', reason: 'waiting for the next reconcile' };
  }
  const reason = joined(`waiting for ${slotText(from)} to have a value`, obstacleAt(from, filler, now));
  if (now <= (record?.newSince ?? now) + WAIT_LIMIT) return { state: 'pending', reason };
  if (filler.offline || source?.paused) return { state: source?.paused ? 'paused' : 'offline', reason };
  return failing(`still not done after ${formatDuration(WAIT_LIMIT)}: ${reason}`);
}

/** What a delivery says of a value that still works, and is near its end. A certificate has a warning of its own. */
function endingOf(
  standing: Standing,
  from: SlotKey | undefined,
  held: HeldValue,
  filler: Filler,
  now: number,
): Pick<DeliveryStatus, 'reason' | 'warning'> {
  if (held.known?.certificate || held.expiresAt === undefined || held.expiresAt <= now) return {};
  const ending = `it holds a value that expires at ${timestamp(held.expiresAt)}`;
  return standing.state === 'ready'
    ? { warning: joined(ending, whyNotReplaced(from, held, filler, now)) }
    : { reason: joined(ending, standing.reason) };
}

export function deliveryStatusOf(
  cluster: ClusterStanding,
  delivery: WantedDelivery | undefined,
  record: DeliveryRecord | undefined,
  filler: Filler,
  now: number,
): DeliveryStatus {
  const from = delivery ? delivery.from : record?.from;
  const place = delivery?.place ?? record?.place;
  const held = firstToExpire(record, filler.record);
  const atRisk = delivery && held && isHeldAtRisk(held, filler.record, now);
  const { state, reason } = delivery
    ? deliveryStanding(cluster, delivery, record, filler, now)
    : unwantedStanding(cluster, record, now);
  const standing = { state, reason: reason && namingCluster(reason, cluster.name) };
  return {
    name: delivery?.name ?? record?.name ?? '',
    cluster: cluster.name,
    ...standing,
    section: delivery?.kind.section ?? record?.section ?? '',
    id: record?.id ?? (place?.name ? `${place.namespace}/${place.name}` : undefined),
    credential: from?.credential,
    sourceCluster: from?.cluster,
    generation: record?.yieldsTo === undefined ? record?.holds?.generation : undefined,
    expiresAt: time(held?.expiresAt),
    atRisk: atRisk || undefined,
    warning: delivery?.head
      ? delivery.head.doubt
      : delivery && (certificateWarning(held?.known, now) ?? record?.warning),
    ...(atRisk && endingOf(standing, from, held, filler, now)),
  };
}
