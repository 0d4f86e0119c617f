import type { Status } from '../../../shared/model/status.ts';
import { MAX_SKEW } from '../history.ts';
import { DEPLOYMENT, WORKLOAD } from '../scenery.ts';
import { mustBeListed } from './claims.ts';
import { generationOf, OWNER_MARK, Violation, type Facts, type Value } from './facts.ts';
import { formerLeftovers } from './former.ts';
import { nameOf, registeredNames, registrationOf } from './roster.ts';
import type { Watch } from './watch.ts';
import { AWS, type SlotWish } from './wishes.ts';

// What must come true, in time, once the faults have stopped.

export interface Calm {
  since: number;
  /** The slots that `status` says are paused. */
  paused: ReadonlySet<string>;
  down: string | undefined;
  /** The clusters that are still in the fleet. Nothing can be cleared up in one that has left. */
  members: readonly string[];
}

/** An order counts unless the table took it along or did not know the fleet yet, or its slot was not wanted at some time since. */
function standingOrders(facts: Facts, slot: string, action: string): Facts['orders'] {
  const readyAt = Math.max(facts.configuredAt, facts.listedAt ?? 0);
  return facts
    .ordersFor(slot, action)
    .filter(({ at }) => at > readyAt && facts.wishesSince(at).every(({ slots }) => slots.has(slot)));
}

function mustStay(facts: Facts, slot: string, action: 'pause' | 'revoke'): boolean {
  const resumes = facts.ordersFor(slot, 'resume');
  return standingOrders(facts, slot, action).some(({ askedAt, at }) =>
    resumes.every((resume) => resume.at < (resume.closedAt < at ? at : askedAt) - 2 * MAX_SKEW),
  );
}

function* slotFaults(facts: Facts, slot: SlotWish, { paused }: Calm): Generator<Violation> {
  const { id } = slot;
  if (paused.has(id)) {
    if (facts.ordersFor(id, 'pause', 'revoke', 'rollback').length === 0) yield new Violation('3: paused unasked', id);
    return;
  }
  if (mustStay(facts, id, 'pause') || mustStay(facts, id, 'revoke')) yield new Violation('3: a pause was lost', id);
  const rolledBackAt = facts.rolledBackAt.get(id) ?? 0;
  const undone =
    facts.ordersFor(id, 'resume').some(({ closedAt }) => closedAt >= rolledBackAt) ||
    facts.wishesSince(rolledBackAt).some(({ slots }) => !slots.has(id));
  if (rolledBackAt > facts.tableLostAt && !undone)
    yield new Violation('3: the rollback of a read source was undone', id);
  const value = facts.inForce(slot);
  if (!value?.works()) yield new Violation('1: no working value is in force', id);
  if (!slot.minted && value !== facts.values.findLast((read) => read.slot === id && !facts.isFormer(read)))
    yield new Violation('1: the mirror is behind its source', id);
}

/** Only the table knew where earlier declarations had minted. */
function hasLostOrigin({ reigns, tableLostAt }: Facts, slot: string): boolean {
  const origins = reigns
    .flatMap(({ wishes }) => wishes.slots.get(slot) ?? [])
    .map(({ declaration }) => JSON.stringify(declaration.serviceAccountToken));
  return tableLostAt > 0 && new Set(origins).size > 1;
}

/** A value of such an origin cannot be revoked, so whatever waits for its refusal waits until it expires. */
function awaitsExpiry(facts: Facts, slot: string): boolean {
  const isInherited = (value: Value): boolean =>
    value.slot === slot && (value.mintedAt ?? Infinity) <= facts.tableLostAt;
  return hasLostOrigin(facts, slot) && facts.values.some((value) => isInherited(value) && value.works());
}

/** A login that nothing revokes stays owed, and keeps its slot on record, until it expires. */
function hasLasting({ values, ground }: Facts, slot: string): boolean {
  return values.some((value) => value.slot === slot && value.irrevocable && value.expiresAt > ground.now() - MAX_SKEW);
}

/** What a former cluster has stays until the name's slots have new values, which a paused one does not get. */
function isPausedIn({ paused }: Pick<Calm, 'paused'>, cluster: string): boolean {
  return [...paused].some((slot) => slot.startsWith(`${cluster}/`));
}

/** Why a working value that is not in force should be dead by now, if it should. */
function leakOf(facts: Facts, value: Value, calm: Calm): string | undefined {
  const { wishes, tableLostAt, publications } = facts;
  const slot = wishes.slots.get(value.slot);
  const inherited = (value.mintedAt ?? 0) <= tableLostAt;
  const cluster = value.slot.slice(0, value.slot.indexOf('/'));
  if (facts.givenUp.has(generationOf(value)) || value.irrevocable) return undefined;
  if (facts.wasForsaken(cluster) && (value.publishedAt === undefined || inherited)) return undefined;
  // An `add` that was cut off before it stored anything, and never repeated, has told nobody of its token.
  const repeated = (facts.enrolledAt.get(value.host ?? '') ?? 0) >= (value.mintedAt ?? 0);
  if (value.minter?.match(/^(add|join) /) && value.publishedAt === undefined && !repeated) return undefined;
  if (facts.isFormer(value))
    return inherited || isPausedIn(calm, cluster) || value.tooLate
      ? undefined
      : '5: a former cluster kept a working value';
  if (!slot)
    return inherited ||
      value.tooLate ||
      isPausedIn(calm, cluster) ||
      !(calm.members.includes(cluster) || facts.wasRemoved(cluster))
      ? undefined
      : '5: a removed slot left a working value';
  if (inherited && hasLostOrigin(facts, slot.id)) return undefined;
  if (mustStay(facts, slot.id, 'revoke')) return '3: a revoked slot kept a working value';
  if (calm.paused.has(slot.id) || facts.inForce(slot) === value) return undefined;
  const undisputed = facts.ordersFor(slot.id, 'pause', 'revoke', 'rollback').length === 0;
  const cut = standingOrders(facts, slot.id, 'rotate').some(
    ({ revokeNow, at }) => revokeNow && at > (value.publishedAt ?? Infinity),
  );
  if (cut && undisputed) return '3: revokeNow left a working value';
  const traced = standingOrders(facts, slot.id, 'revokeGeneration').some(({ generation }) =>
    value.name.endsWith(generation ?? '?'),
  );
  if (traced && undisputed) return '3: a traced value was not revoked';
  if (value.publishedAt === undefined && !inherited) {
    // With the mirror tampered with or renamed, nobody can tell whether a promotion had landed.
    if (!facts.wasDisturbed(slot.id, 0) && facts.mirrorsOf(slot.id).size === 1)
      return '3: what was never published was never revoked';
  }

  const republished = publications.get(slot.id)?.some(({ value: { mintedAt = 0 } }) => mintedAt > tableLostAt);
  const everHeld =
    calm.down !== undefined && facts.wishesSince(0).some(({ routes }) => routes.has(`${slot.id} ${calm.down}`));
  if (slot.overlap === undefined || everHeld || (inherited && !republished)) return undefined;
  return (value.mintedAt ?? 0) < calm.since ? '3: an earlier generation outlived its overlap' : undefined;
}

function* leftovers(facts: Facts, { down, members, paused }: Calm): Generator<Violation> {
  const { wishes, ground, tableLostAt } = facts;
  for (const delivered of facts.delivered.values()) {
    const { id, cluster, writtenAt } = delivered;
    // A replacement that was interrupted leaves only its spare.
    if (!facts.objectAt(delivered) && facts.spares(cluster).length === 0) continue;
    if (facts.wasAbandoned(cluster, writtenAt)) continue;
    // A paused slot cannot fill the Secret that is to replace this one.
    const successors = [...wishes.objects.values()].filter((object) => object.cluster === cluster);
    if (successors.some(({ slot }) => paused.has(slot.id))) continue;
    if (!wishes.objects.has(id) && cluster !== down && members.includes(cluster))
      yield new Violation('5: an unwanted delivery was never removed', id);
  }
  const wanted = new Set([...wishes.slots.values()].map(({ mirror }) => mirror));
  for (const { name, deleted, tags } of ground.secrets.secrets.values()) {
    const cluster = tags['tokenwheel.dev/cluster'] ?? '';
    // No pass runs under the name of a cluster that is neither in the fleet nor in the table.
    const forgotten = tableLostAt > 0 && ![AWS, ...members].includes(cluster);
    const ours =
      tags[OWNER_MARK] === ground.owner &&
      cluster !== down &&
      !forgotten &&
      !facts.wasForsaken(cluster) &&
      !name.startsWith('tokenwheel/clusters/');
    // A paused slot cannot fill the mirror that is to replace this one.
    const slot = `${cluster}/${tags['tokenwheel.dev/credential']}`;
    const held =
      paused.has(slot) || (!wishes.slots.has(slot) && isPausedIn({ paused }, cluster)) || awaitsExpiry(facts, slot);
    // A frozen worker's create has landed after its cluster was removed.
    const late = !members.includes(cluster) && (facts.publications.get(slot)?.at(-1)?.by.frozenFor ?? 0) > 0;
    if (ours && !deleted && !held && !late && !wanted.has(name))
      yield new Violation('5: an unwanted mirror was never removed', name);
  }
}

export function* shortcomings(watch: Watch, calm: Calm): Generator<Violation> {
  const { facts, certificates } = watch;
  const { slots, objects } = facts.wishes;
  for (const cluster of calm.members.filter((name) => name !== calm.down)) {
    const slot = facts.wishes.certificates.get(cluster);
    const excused = slot ? slot.cluster === calm.down || calm.paused.has(slot.id) : facts.tableLostAt > 0;
    if (!excused) yield* certificates.shortcomings(cluster, slot && facts.inForce(slot));
  }
  for (const slot of slots.values()) if (slot.cluster !== calm.down) yield* slotFaults(facts, slot, calm);
  for (const object of objects.values()) {
    if ([object.cluster, object.slot.cluster].includes(calm.down ?? '') || calm.paused.has(object.slot.id)) continue;
    if (facts.valueOf(facts.objectAt(object)) !== facts.inForce(object.slot))
      yield new Violation('3: a delivery does not hold the current value', object.id);
  }
  for (const value of facts.values) {
    if (value.mintedAt === undefined || value.slot.startsWith(`${calm.down ?? ''}/`) || !value.works()) continue;
    const leak = leakOf(facts, value, calm);
    if (leak) yield new Violation(leak, value.name);
  }
  yield* leftovers(facts, calm);
  yield* formerLeftovers(facts, (cluster) => isPausedIn(calm, cluster));
  if (watch.spent() > 0 && !facts.wasRemoved('hub')) yield new Violation('5: an adopted object was never swept', 'hub');
  for (const { row, action, cluster, credentials, revokeNow, closedAt, tried } of facts.orders) {
    const resumed = credentials?.some((credential) => facts.ordersFor(`${cluster}/${credential}`, 'resume').length > 0);
    const awaitsResume =
      (revokeNow || (action === 'revoke' && resumed)) &&
      credentials?.some((credential) => calm.paused.has(`${cluster}/${credential}`));
    // Nothing is left to do in a cluster that has been removed, and nothing can be done in one that took its login along.
    const moot = cluster !== AWS && !calm.members.includes(cluster);
    const revokes = revokeNow || action.startsWith('revoke');
    const lasts =
      revokes &&
      tried &&
      credentials?.some((credential) =>
        [hasLasting, awaitsExpiry].some((waits) => waits(facts, `${cluster}/${credential}`)),
      );
    if (closedAt === Infinity && !awaitsResume && !lasts && !moot && cluster !== calm.down && action !== 'sweep')
      yield new Violation('3: a request was never served', `${action} ${row}`);
  }
}

function isRollingOut({ ground }: Facts, cluster: string): boolean {
  const { metadata, status } = ground.clusters.get(cluster)?.objects.peek(DEPLOYMENT, WORKLOAD) ?? {};
  return (status as { observedGeneration?: number } | undefined)?.observedGeneration !== metadata?.generation;
}

/** When all is well in the world, `status` must come to say so. */
export function* complaints(
  facts: Facts,
  { clusters, slots, deliveries, owed }: Status,
  { paused, down, members }: Calm,
): Generator<Violation> {
  for (const value of facts.values.filter(({ mintedAt = 0 }) => mintedAt > facts.tableLostAt)) {
    const seen = [AWS, ...members].some((name) => name !== down && value.slot.startsWith(`${name}/`));
    if (
      seen &&
      !facts.known.has(generationOf(value)) &&
      !facts.wasDisturbed(value.slot, 0) &&
      mustBeListed(facts, value)
    )
      yield new Violation('11: a value that works was never listed', value.name);
  }
  const registered = registeredNames(facts.ground).filter((name) => name === nameOf(name));
  const shown = clusters.filter(({ origin, state }) => origin === 'registered' && state !== 'removing');
  for (const name of new Set([...registered, ...shown.map((cluster) => cluster.name)])) {
    const views = [registrationOf(facts.ground, name), shown.find((cluster) => cluster.name === name)];
    const [stored, said] = views.map((view) => view && Object.entries(view.labels).sort().join(' '));
    if (stored !== said) yield new Violation('3: the fleet is not as it is registered', `${name}: ${said}`);
  }
  for (const entry of owed.filter(
    ({ cluster, former }) =>
      cluster !== down && [AWS, ...members].includes(cluster) && !(former && isPausedIn({ paused }, cluster)),
  ))
    if (
      !paused.has(`${entry.cluster}/${entry.credential}`) &&
      !hasLasting(facts, `${entry.cluster}/${entry.credential}`) &&
      !awaitsExpiry(facts, `${entry.cluster}/${entry.credential}`)
    )
      yield new Violation('3: what is owed was never settled', JSON.stringify(entry));
  const excused = deliveries.filter(
    ({ sourceCluster, credential, state, cluster }) =>
      (state === 'pending' && isRollingOut(facts, cluster)) ||
      (state === 'removing' && isPausedIn({ paused }, cluster)) ||
      (down && sourceCluster === down) ||
      paused.has(`${sourceCluster}/${credential}`),
  );
  const revocable = slots.filter(
    ({ cluster, credential, state }) =>
      !paused.has(`${cluster}/${credential}`) &&
      !awaitsExpiry(facts, `${cluster}/${credential}`) &&
      !(state === 'removing' && (hasLasting(facts, `${cluster}/${credential}`) || isPausedIn({ paused }, cluster))),
  );
  // A worker that thaws after an uninstall writes its records anew, and with no configuration nothing clears them.
  if (
    facts.departures.some(({ cluster, at }) => cluster === undefined && at < facts.thawedCallAt) &&
    members.length === 0
  )
    return;
  const free = clusters.filter(
    ({ name, state }) => !(state === 'removing' && name !== nameOf(name) && isPausedIn({ paused }, nameOf(name))),
  );
  for (const entry of [...free, ...revocable, ...deliveries.filter((delivery) => !excused.includes(delivery))]) {
    const cluster = 'cluster' in entry ? entry.cluster : entry.name;
    if (cluster !== down && entry.state !== 'ready' && entry.state !== 'paused')
      yield new Violation('3: status never came right', JSON.stringify(entry));
  }
}
