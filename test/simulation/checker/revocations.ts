import type { Worker } from '../call.ts';
import { MAX_SKEW } from '../history.ts';
import { clusterOf, type Facts, type Order, type Value, Violation } from './facts.ts';
import { loginOf, nameOf, twinOf, REGISTRATIONS } from './roster.ts';
import type { Watch } from './watch.ts';
import { ACCESS, AWS, isFilledBy, type Wishes } from './wishes.ts';

// Promise 2: was the product entitled to end this value just now?

/** Two workers' clocks may differ by this much, and so may any time that they measure between them. */
export const SLACK = 2 * MAX_SKEW;

/** `revoke` stands until a later `resume` has been served, or for good if the table went with the mirror still marked. */
function isSlotRevoked(facts: Facts, { slot, mintedAt = 0 }: Value): boolean {
  return facts.ordersFor(slot, 'revoke').some(({ at }) => {
    const resumed = facts.ordersFor(slot, 'resume').find((order) => order.at > at + SLACK);
    return mintedAt <= (resumed?.closedAt ?? Infinity) || facts.tableLostAt > at;
  });
}

/** A `revoke` that is still owed after `resume` takes all that came before the next publication. */
function isOwed(facts: Facts, { slot, mintedAt = 0 }: Value): boolean {
  const publications = facts.publications.get(slot) ?? [];
  return facts
    .ordersFor(slot, 'revoke')
    .some((order) => order.at < mintedAt && !publications.some(({ at }) => at > order.closedAt && at < mintedAt));
}

/** A `revoke` that has yet to end what it was aimed at also takes what has been published and replaced meanwhile. */
function isOvertaken(facts: Facts, { slot, mintedAt = 0 }: Value, { startedAt }: Worker): boolean {
  const alive = facts.values.filter((other) => other.slot === slot && (other.endedAt ?? other.expiresAt) > startedAt);
  return facts
    .ordersFor(slot, 'revoke')
    .some(({ at }) => at < mintedAt && alive.some(({ publishedAt = Infinity }) => publishedAt < at));
}

/** A `--revoke-now` whose promotion lands after its request has closed still takes all that precedes the next publication. */
function followsLatePromotion(facts: Facts, { slot, mintedAt = 0 }: Value): boolean {
  const last = facts.publications.get(slot)?.findLast(({ at }) => at < mintedAt);
  return facts
    .ordersFor(slot, 'rotate')
    .some(({ revokeNow, closedAt }) => revokeNow && last && last.by.startedAt <= closedAt && closedAt < last.at);
}

function isCutShort(facts: Facts, value: Value): boolean {
  const { slot, name, mintedAt = 0, publishedAt } = value;
  if (publishedAt === undefined && (isOwed(facts, value) || followsLatePromotion(facts, value))) return true;
  if (facts.ordersFor(slot, 'revokeGeneration').some(({ generation }) => name.endsWith(generation ?? '?'))) return true;
  return facts.ordersFor(slot, 'rotate').some(({ revokeNow, closedAt }) => revokeNow && mintedAt <= closedAt);
}

/**
 * The name moved while an emergency had yet to end our access there. That access cannot end before all else in its
 * cluster has, so the outcome must be that of the other order: the move, and then the emergency.
 */
function movedInEmergency(facts: Facts, value: Value): boolean {
  const [cluster, { mintedAt = 0 }] = [clusterOf(value), value];
  const movedAt = facts.moves.get(cluster)?.find((at) => at >= mintedAt) ?? Infinity;
  const isToEnd = (access: Value, { askedAt }: Order): boolean =>
    access.slot === `${cluster}/${ACCESS}` &&
    access.host === value.host &&
    (access.mintedAt ?? 0) < askedAt &&
    access.works();
  const isOpen = (order: Order): boolean =>
    order.revokeNow &&
    order.askedAt <= mintedAt &&
    movedAt < order.closedAt &&
    facts.values.some((access) => isToEnd(access, order));
  return (
    facts.emergencies.some((at) => at <= mintedAt) && facts.ordersFor(`${cluster}/${ACCESS}`, 'rotate').some(isOpen)
  );
}

function requireReplaced(facts: Facts, value: Value, { startedAt }: Worker): void {
  const slots = facts.wishesSince(startedAt).map(({ slots: wanted }) => wanted.get(value.slot));
  const mirrored = slots.every((slot) => slot && facts.inForce(slot) === value);
  if (mirrored || facts.publications.get(value.slot)?.at(-1)?.value === value)
    throw new Violation('2: the current generation was revoked', value.name);
}

function requireMoved({ facts, removals, census }: Watch, value: Value, worker: Worker): void {
  for (const [id, running] of facts.running) {
    const restarts = ({ objects }: Wishes): unknown =>
      isFilledBy(objects.get(id), value.slot) && objects.get(id)?.restart.length;
    if (
      running === value &&
      facts.wishesSince(value.mintedAt ?? 0).every(restarts) &&
      !facts.wasDisturbed(id, value.mintedAt ?? 0)
    )
      throw new Violation('2: revoked while pods still used it', `${value.name} from ${id}`);
  }
  for (const { id, cluster, writtenAt } of facts.holdersOf(value)) {
    // A cluster's deliveries are given up with `--abandon`, or once it has left and taken its login along.
    const isGivenUp = facts.wasAbandoned(cluster, writtenAt) || !census.clusters.some(({ name }) => name === cluster);
    if (removals.allows(id, worker) && isGivenUp) continue;
    // One sweep may remove both a former cluster's value and the unwanted Secret that holds it.
    if (removals.allows(id, worker) && facts.moves.has(value.slot.slice(0, value.slot.indexOf('/')))) continue;
    // Once someone has deleted an object, nothing can stop a late worker from making it anew with what it had read.
    if (facts.wasDisturbed(id, writtenAt)) continue;
    // A lost table takes along all knowledge of deliveries that are no longer wanted.
    const wanted = facts.wishesSince(facts.tableLostAt).every(({ objects }) => objects.get(id)?.slot.id === value.slot);
    if (wanted || writtenAt > facts.tableLostAt)
      throw new Violation('2: revoked while a delivery held it', `${value.name} in ${id}`);
  }
}

/** No receipt means "not moved", even for a delivery that holds nothing at all. A fan-out waits only for what may hold it. */
function requireReceipts(facts: Facts, value: Value, replacedAt: number): void {
  // A founder is another tool's secret, which counts only once it has been read.
  const isUnread = (cluster: string): boolean =>
    facts.listedAt === undefined &&
    facts.tableLostAt === 0 &&
    facts.ground.logins.get(cluster) === REGISTRATIONS + cluster;
  for (const { id, cluster, fannedBy } of facts.wishes.objects.values()) {
    if (fannedBy || isUnread(cluster)) continue;
    if (!facts.wishesSince(value.mintedAt ?? 0).every(({ objects }) => isFilledBy(objects.get(id), value.slot)))
      continue;
    const { publication, voidAt = Infinity } = facts.reached.get(id) ?? {};
    const moved = publication && (publication.at >= replacedAt || facts.wasDisturbed(id, replacedAt));
    if (!moved || voidAt < replacedAt + facts.ground.climate.settle - SLACK)
      throw new Violation('2: revoked before a delivery had moved', `${value.name} for ${id}`);
  }
}

function requireWaited(facts: Facts, value: Value): void {
  const now = facts.ground.now();
  if (now < (value.mintedAt ?? 0) + facts.ground.climate.settle - SLACK)
    throw new Violation('2: revoked within settle of its minting', value.name);
  const publications = facts.publications.get(value.slot) ?? [];
  const last = publications.findLastIndex((publication) => publication.value === value);
  if (last < 0) return;
  const since = publications.slice(last + 1).map(({ at }) => at);
  const [replacedAt = now] = since;
  // It may have been condemned in a quiet spell, and be deleted only after another publication.
  if (!since.some((at, index) => (since[index + 1] ?? now) - at >= facts.ground.climate.settle - SLACK))
    throw new Violation('2: revoked within settle of a publication', value.name);
  requireReceipts(facts, value, replacedAt);
  // A first value that its worker never got to record, in a mirror since destroyed, looks like one never published.
  const [first, second] = publications;
  const { state, frozenFor, unsavedAt = -1, savedSlotsAt = -1 } = first.by;
  const isUnrecorded = state === 'crashed' || frozenFor > 0 || (unsavedAt >= first.at && savedSlotsAt < first.at);
  if (last === 0 && second && second.arn !== first.arn && isUnrecorded) return;
  const overlaps = facts
    .wishesSince(value.mintedAt ?? 0, 'unaware')
    .map(({ slots }) => slots.get(value.slot)?.overlap ?? Infinity);
  if (now < replacedAt + Math.min(...overlaps) - SLACK)
    throw new Violation('2: revoked within its overlap', value.name);
}

function requireWayIn({ facts, census }: Watch, cluster: string, value: Value, { startedAt }: Worker): void {
  // A removal cannot tell that its records were lost under it.
  if (facts.wasRemoved(cluster) && startedAt <= facts.tableLostAt) return;
  const staying = census.clusters.some(({ name, leaving }) => name === cluster && !leaving);
  if (staying && loginOf(facts.ground, cluster)?.token === value.text)
    throw new Violation('2: tokenwheel locked itself out', value.name);
}

/** A rename leaves no gap: while nothing is wrong, the other name takes a Secret over first. */
function requireHandedOver({ facts }: Watch, value: Value): void {
  if (facts.troubled || facts.wasHurried(`${AWS}/`, 0) || isCutShort(facts, value)) return;
  for (const { id } of facts.holdersOf(value)) {
    const heir = facts.wishes.objects
      .get(id)
      ?.claims.find(
        ({ slot }) => slot.cluster !== clusterOf(value) && twinOf(slot.cluster) === twinOf(clusterOf(value)),
      );
    if (heir && facts.ordersFor(heir.slot.id, 'pause', 'revoke').length === 0)
      throw new Violation('2: a rename left a gap', `${value.name} in ${id}`);
  }
}

/** An emergency's purge may first have to wait for a frozen worker's lease. */
const PURGE_TIME = 10 * 60_000;

/** An add or a removal ends the access that was there before it, without a publication to wait for. */
export function judgeRevocation(watch: Watch, value: Value, worker: Worker): Value['endedBy'] {
  const isAccess = value.slot.endsWith(ACCESS);
  if (isAccess) requireWayIn(watch, clusterOf(value), value, worker);
  try {
    return judgeEnding(watch, value, worker);
  } catch (violation) {
    const replaced = isAccess && watch.fleet.commandsSince(clusterOf(value), value.mintedAt ?? 0).length > 0;
    if (!watch.facts.excuse(value.name, replaced && 'replacedByCommand')) throw violation;
    return 'order';
  }
}

/** Its minter had not yet read that the name has moved, and asked Garage with the former cluster's Secret. */
function cameThroughFormer({ calledBy, ground, moves }: Facts, value: Value): boolean {
  const cluster = clusterOf(value);
  const twins = [...((value.minter && calledBy.get(value.minter)) ?? [])].filter((host) => nameOf(host) === cluster);
  const present = ground.clusters.get(cluster)?.name;
  const readBy = (moves.get(cluster)?.at(-1) ?? -Infinity) + ground.climate.settle;
  const isEarly = (value.minter?.startedAt ?? Infinity) < readBy || value.beforeCallOff === true;
  return isEarly && present !== undefined && twins.length > 0 && !twins.includes(present);
}

function judgeEnding(watch: Watch, value: Value, worker: Worker): Value['endedBy'] {
  const { facts, removals } = watch;
  const cluster = clusterOf(value);
  if (isSlotRevoked(facts, value)) return 'order';
  if (value.restoredAt !== undefined && facts.publications.get(value.slot)?.at(-1)?.value !== value) return 'order';
  if (removals.allows(value.slot, worker)) {
    requireHandedOver(watch, value);
    return 'order';
  }
  // Under minimal rights, an emergency cannot tell a frozen worker's unpublished token from a thief's.
  // A command that was itself frozen asks for its purge late.
  const asked = [
    ...facts.emergencies,
    ...facts.orders.filter(({ row }) => row.includes('#purge-')).map(({ at }) => at),
  ];
  const isRecent = asked.some((at) => at > facts.ground.now() - PURGE_TIME);
  // What a worker has itself failed to stage, nobody can publish, however long its cluster has held the purge up.
  const isGivenUp = worker.hindered ? asked.length > 0 : isRecent && !value.stored;
  const isPurged = value.minter === worker ? isGivenUp : isRecent;
  if (facts.excuse(value.name, watch.document.rights && isPurged && value.publishedAt === undefined && 'purged'))
    return 'order';
  // An emergency also ends what is waiting for its removal.
  const unwanted = facts.wishesSince(worker.startedAt).some(({ slots }) => !slots.has(value.slot));
  // A Garage serves both clusters, so its tokens may be cleaned up with either.
  const movedSince = facts.moves.get(cluster)?.some((at) => at > (value.mintedAt ?? 0));
  const isFormers =
    facts.isFormer(value) || (value.host === undefined && (movedSince || cameThroughFormer(facts, value)));
  if ((unwanted || isFormers) && facts.wasHurried(value.slot, value.mintedAt ?? 0)) return 'order';
  if (isFormers && movedInEmergency(facts, value)) return 'order';
  // An order to revoke holds even if nothing is to replace what it revokes.
  if (unwanted && isCutShort(facts, value)) return 'order';
  if (isFormers) {
    if (!unwanted) requireReplaced(facts, value, worker);
    if (!unwanted && !isCutShort(facts, value)) requireMoved(watch, value, worker);
    return 'order';
  }
  // An emergency or a removal had begun on it in a former cluster, before its name came back.
  const isFormersPass = watch.leases.holdsFormerOf(worker, cluster, facts.moves.get(cluster)?.at(-1) ?? 0);
  if (movedSince && isFormersPass && facts.wasHurried(value.slot, value.mintedAt ?? 0)) return 'order';
  requireReplaced(facts, value, worker);
  if (removals.wasAllowedAfter(value.slot, value.mintedAt ?? 0)) return 'order';
  // A former cluster's removal goes through with what it has begun to revoke, though its name has come back to it.
  const swept = facts.orders.some(
    (order) => order.action === 'remove' && order.cluster.startsWith(`${cluster}@`) && order.at > (value.mintedAt ?? 0),
  );
  const removed = facts.departures.some(
    (each) => each.cluster === cluster && each.formerOnly && !each.keep && each.at > (value.mintedAt ?? 0),
  );
  if (movedSince && (swept || removed)) {
    if (!isCutShort(facts, value)) requireMoved(watch, value, worker);
    return 'order';
  }
  if (isCutShort(facts, value) || isOvertaken(facts, value, worker)) return 'schedule';
  requireMoved(watch, value, worker);
  requireWaited(facts, value);
  return 'schedule';
}
