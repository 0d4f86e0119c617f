import type { ClusterStatus, DeliveryStatus, SlotStatus, Status } from '../../../shared/model/status.ts';
import { isUntroubled } from '../call.ts';
import { HOUR, MINUTE } from '../history.ts';
import { generationOf, Violation, type Facts, type Value } from './facts.ts';
import { twinOf } from './roster.ts';
import { AWS, type ObjectWish } from './wishes.ts';

// Promise 11: whatever `status` says, at any moment, is so or was so recently.

/** How old an observation may be: three resyncs and five minutes, and the length of a pass on a clock that is off. */
function recently({ ground }: Facts): number {
  return ground.now() - 3 * ground.climate.resync - 7 * MINUTE;
}
/** The last check may have come just before a resync, which alone looks for what others have changed. */
function unnoticedSince(facts: Facts): number {
  return recently(facts) - facts.ground.climate.resync;
}

/** A record names this many earlier generations. Older ones are found by their marks. */
const MOST_EARLIER = 12;

export function mustBeListed(facts: Facts, value: Value): boolean {
  const { mintedAt, publishedAt, slot, expiresAt } = value;
  if (mintedAt === undefined || publishedAt === undefined || facts.givenUp.has(generationOf(value))) return false;
  if (value.restoredAt !== undefined && facts.excuse(value.name, 'restored')) return false;
  // Renamed with its publication in doubt, it is known by its mark alone, and this one has none.
  if (value.irrevocable && facts.mirrorsOf(slot).size > 1 && !facts.wasCurrent.has(generationOf(value))) return false;
  const later = facts.publications.get(slot)?.filter(({ at }) => at > publishedAt) ?? [];
  // A clock that is ahead sees it expire a little early.
  return later.length <= MOST_EARLIER && expiresAt > facts.ground.now() + MINUTE && value.works();
}

/** What someone else has done to a value may show only when the hourly sweep tries it. An expiry is known beforehand. */
function isDeadUnawares(facts: Facts, { endedBy, endedAt = 0, expiresAt }: Value): boolean {
  const now = facts.ground.now();
  const untried = endedAt > unnoticedSince(facts) - HOUR || facts.sweepMissedAt > now - HOUR;
  return endedBy === 'outsider' && untried && expiresAt > now;
}

function requireSeen(facts: Facts, cluster: string, what: string): void {
  if (cluster !== AWS && (facts.reachedAt.get(twinOf(cluster)) ?? 0) < recently(facts))
    throw new Violation('11: ready, and not seen for long', what);
}

function judgeCluster(facts: Facts, { name, state, checkedAt }: ClusterStatus): void {
  if (state !== 'ready') return;
  requireSeen(facts, name, name);
  if (Date.parse(checkedAt ?? '') > (facts.reachedAt.get(twinOf(name)) ?? 0) + 2 * MINUTE)
    throw new Violation('11: checked later than it last answered', `${name} at ${checkedAt}`);
}

/** Another tool has pointed its secret elsewhere, which disturbs also what has come to be wanted since. */
function hasJustMoved(facts: Facts, cluster: string): boolean {
  const isRecent = facts.moves.get(cluster)?.some((at) => at > unnoticedSince(facts));
  const isUntold = facts.registeredByOthers.has(cluster) || facts.awaitsCallOff(cluster);
  return facts.excuse(cluster, isUntold && isRecent && 'repointed');
}

function judgeSlot(facts: Facts, { cluster, credential, state }: SlotStatus): void {
  const id = `${cluster}/${credential}`;
  const slot = facts.wishes.slots.get(id);
  const longAgo = unnoticedSince(facts);
  if (state !== 'ready' || !slot) return;
  requireSeen(facts, cluster, id);
  if (hasJustMoved(facts, cluster) || facts.wasDisturbed(id, longAgo) || facts.forcedEmpty.has(id)) return;
  const value = facts.inForce(slot);
  if (!value || !(value.works() || isDeadUnawares(facts, value)))
    throw new Violation('11: a slot is ready with no working value', id);
  const overdue = facts.values.findLast(
    (read) => read.slot === id && read.host === value.host && (read.offeredAt ?? Infinity) < longAgo,
  );
  if (overdue && facts.values.indexOf(overdue) > facts.values.indexOf(value))
    throw new Violation('11: a slot is ready, and long behind its source', id);
  if (!facts.isBound(slot)) throw new Violation('11: a slot is ready without the rights that it declares', id);
}

/** When a namespace last changed or, until a list in this cluster has shown that, when one last came back short. */
function shownFrom({ namespaceChangedAt, namespaceLists }: Facts, cluster: string, namespace: string): number {
  const changedAt = namespaceChangedAt.get(namespace);
  if (changedAt === undefined) return -Infinity;
  let from = changedAt;
  for (const list of namespaceLists) {
    if (list.cluster !== twinOf(cluster) || list.at < changedAt) continue;
    if (list.whole && isUntroubled(list.worker)) break;
    if (!list.whole) from = list.at;
  }
  return from;
}

/** A fan-out that is ready speaks for each of its namespaces, but for one that has only just come, or been listed. */
function judgeDelivery(facts: Facts, delivery: DeliveryStatus): void {
  const { cluster, id: place, state, section, namespaces, name, sourceCluster } = delivery;
  if (state !== 'ready' || section !== 'secrets') return;
  const isSettled = (namespace: string): boolean => shownFrom(facts, cluster, namespace) < recently(facts);
  for (const object of facts.wishes.objects.values()) {
    const isMember = object.fannedBy === name && object.cluster === cluster && object.slot.cluster === sourceCluster;
    if (namespaces ? isMember && isSettled(object.namespace) : object.id === `${twinOf(cluster)}/${place}`)
      judgeObject(facts, object);
  }
}

function judgeObject(facts: Facts, object: ObjectWish): void {
  const { id, cluster } = object;
  requireSeen(facts, cluster, id);
  if (
    hasJustMoved(facts, cluster) ||
    facts.wasDisturbed(id, unnoticedSince(facts)) ||
    facts.forcedEmpty.has(object.slot.id)
  )
    return;
  const value = facts.valueOf(facts.objectAt(object));
  // An immutable Secret is gone for a moment whenever it is replaced.
  if (!facts.objectAt(object) && facts.spareOf(object)) return;
  if (!value || !(value.works() || isDeadUnawares(facts, value)))
    throw new Violation('11: a delivery is ready with no working value', id);
}

function requireNothingForgotten(facts: Facts, { slots, owed }: Status): void {
  const listed = new Set(
    [...slots, ...slots.flatMap(({ earlier = [] }) => earlier), ...owed].map((each) => each.generation),
  );
  for (const { generation } of slots) if (generation !== undefined) facts.wasCurrent.add(generation);
  // The value in force is not one that should be dead, and a slot whose promotion is in doubt does not say `ready`.
  const isInDoubt = (value: Value): boolean =>
    facts.publications.get(value.slot)?.at(-1)?.value === value &&
    !facts.isFormer(value) &&
    slots.some(
      ({ cluster, credential, state }) =>
        value.slot === `${cluster}/${credential}` && (state === 'failing' || state === 'pending'),
    );
  // Another may take an intent's place before a frozen worker promotes, or before a read shows that a dead one did.
  // The next pass finds that out.
  const isLate = (value: Value): boolean => {
    const last = facts.publications.get(value.slot)?.at(-1);
    const unseen = last && (last.by.frozenFor > 0 || last.by.state === 'crashed');
    return (
      last?.value === value &&
      unseen === true &&
      last.at > facts.ground.now() - facts.ground.climate.settle - 2 * MINUTE
    );
  };
  for (const value of facts.values) {
    const generation = generationOf(value);
    if (listed.has(generation)) facts.known.add(generation);
    else if (facts.known.has(generation) && !isInDoubt(value) && !isLate(value) && mustBeListed(facts, value))
      throw new Violation('11: a value that works is no longer listed', value.name);
  }
}

export function judgeStatus(facts: Facts, status: Status, access: SlotStatus[]): void {
  for (const cluster of status.clusters) judgeCluster(facts, cluster);
  for (const slot of status.slots) judgeSlot(facts, slot);
  for (const delivery of status.deliveries) judgeDelivery(facts, delivery);
  requireNothingForgotten(facts, { ...status, slots: [...status.slots, ...access] });
}
