import type { Status } from '../../../shared/model/status.ts';
import { isRegistered, MAX_SKEW } from '../history.ts';
import { DEPLOYMENT, WORKLOAD } from '../scenery.ts';
import { mustBeListed } from './claims.ts';
import type { Excuse } from './excuses.ts';
import { clusterOf, type Facts, generationOf, OWNER_MARK, type Value, Violation } from './facts.ts';
import { formerLeftovers } from './former.ts';
import { holderOfLogin, nameOf, twinOf } from './roster.ts';
import type { Watch } from './watch.ts';
import { ACCESS, AWS, type SlotWish } from './wishes.ts';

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

/** So does one in a cluster that took its kubeconfig along, though another now has its name. Promise 11 keeps the order open. */
function hasStranded(facts: Facts, slot: string): boolean {
  const hasNoLogin = ({ host = '', mintedAt = 0 }: Value): boolean =>
    facts.undiscovered.has(host) || (facts.deregisteredAt.get(host) ?? -Infinity) >= mintedAt;
  return facts.values.some(
    (value) => value.slot === slot && facts.isFormer(value) && hasNoLogin(value) && value.works(),
  );
}

/** What a former cluster has stays until the name's slots have new values, which a paused one does not get. */
function isPausedIn({ paused }: Pick<Calm, 'paused'>, cluster: string): boolean {
  return [...paused].some((slot) => slot.startsWith(`${cluster}/`));
}

/** Promise 12: a former cluster keeps what it has until the name's own slots and Secrets are ready. */
function holdsFormers(facts: Facts, calm: Pick<Calm, 'paused'>, cluster: string): boolean {
  return isPausedIn(calm, cluster) || awaitsPaused(facts, calm, cluster);
}

/** A paused slot cannot fill the Secret that is to replace one in this cluster. */
function awaitsPaused({ wishes }: Facts, { paused }: Pick<Calm, 'paused'>, cluster: string): boolean {
  return [...wishes.objects.values()].some((object) => object.cluster === cluster && paused.has(object.slot.id));
}

/**
 * Garage is asked with a Secret of the slot's cluster, and a TokenReview with our login there. Once that cluster is rebuilt
 * or unlisted, a former cluster cannot see such a token refused.
 */
function diedUnseen(facts: Facts, value: Value): boolean {
  const isRebuilt = (facts.rebuiltAt.get(clusterOf(value)) ?? -1) >= (value.mintedAt ?? 0);
  if (value.works()) return false;
  if (value.host !== undefined) return isRebuilt && value.needsReview === true;
  return isRebuilt || facts.undiscovered.has(clusterOf(value));
}

/** Why a working value that is not in force should be dead by now, if it should. */
function leakOf(facts: Facts, value: Value, calm: Calm): string | undefined {
  const { wishes, tableLostAt, publications } = facts;
  const { name, mintedAt = 0 } = value;
  const slot = wishes.slots.get(value.slot);
  const inherited = mintedAt <= tableLostAt;
  const cluster = clusterOf(value);
  const unless = (excuse: Excuse | false | undefined, leak: string): string | undefined =>
    facts.excuse(name, excuse) ? undefined : leak;
  if (facts.excuse(name, facts.givenUp.get(generationOf(value)) ?? (value.irrevocable && 'irrevocable')))
    return undefined;
  // History cannot name a value that no record had.
  if (facts.excuse(name, (value.publishedAt === undefined || inherited) && facts.forsaking(cluster, mintedAt)))
    return undefined;
  const repeated =
    (facts.enrolledAt.get(value.host ?? '') ?? 0) >= mintedAt && slot !== undefined && !facts.isFormer(value);
  // What a joining cluster offers is its own until it has been admitted.
  const unheld =
    value.minter?.name.startsWith('join ') === true ||
    (value.slot.endsWith(ACCESS) && !value.stored && value.minter?.hindered === true);
  if (facts.excuse(name, unheld && !repeated && 'neverStored')) return undefined;
  if (facts.isFormer(value) || !slot) {
    const left = !slot && cluster !== AWS && !calm.members.includes(cluster) && !facts.wasRemoved(cluster);
    // The sweep finds every mark in a cluster of the fleet. Garage's are elsewhere.
    const isFindable =
      value.host !== undefined &&
      calm.members.includes(cluster) &&
      !facts.isFormer(value) &&
      !facts.cutOffAt.has(cluster);
    const unknown = !isFindable && (facts.excuseOutOfReach(value) || (value.tooLate && 'late') || (left && 'noWayIn'));
    const excuse =
      unknown ||
      ((isFindable && (inherited || value.tooLate) ? calm.paused.size > 0 : isPausedIn(calm, cluster)) && 'paused') ||
      (facts.holdersOf(value).some(({ cluster: where }) => awaitsPaused(facts, calm, where)) && 'paused') ||
      // The way in goes last, after a Secret that waits for its successor.
      (value.slot.endsWith(ACCESS) && facts.isFormer(value) && awaitsPaused(facts, calm, cluster) && 'paused') ||
      (isFindable && calm.down !== undefined && inherited && 'held');
    return unless(excuse, slot ? '5: a former cluster kept a working value' : '5: a removed slot left a working value');
  }
  if (facts.excuse(name, inherited && hasLostOrigin(facts, slot.id) && 'lostWithTable')) return undefined;
  if (mustStay(facts, slot.id, 'revoke')) return '3: a revoked slot kept a working value';
  if (facts.inForce(slot) === value || facts.excuse(name, calm.paused.has(slot.id) && 'paused')) return undefined;
  if (value.restoredAt !== undefined) return '3: what a restore brought back was not revoked again';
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
    const inDoubt = facts.wasDisturbed(slot.id, 0) || facts.mirrorsOf(slot.id).size > 1;
    if (!facts.excuse(name, inDoubt && 'inDoubt')) return '3: what was never published was never revoked';
  }

  const republished = publications.get(slot.id)?.some(({ value: { mintedAt = 0 } }) => mintedAt > tableLostAt);
  const everHeld =
    calm.down !== undefined && facts.wishesSince(0).some(({ routes }) => routes.has(`${slot.id} ${calm.down}`));
  if (slot.overlap === undefined || mintedAt >= calm.since) return undefined;
  // Promise 2 keeps it for a Secret that has been switched to a slot with nothing to give. It is judged after `resume`.
  // A receipt that names an older value holds up the later ones too.
  const upToIt = facts.values.filter((other) => other.slot === slot.id && (other.mintedAt ?? 0) <= mintedAt);
  const stuck = upToIt
    .flatMap((other) => facts.holdersOf(other))
    .some(({ id, cluster: where }) => {
      const wish = wishes.objects.get(id);
      return wish ? calm.paused.has(wish.slot.id) : awaitsPaused(facts, calm, where);
    });
  return unless(
    (everHeld && 'held') || (stuck && 'paused') || (inherited && !republished && 'lostWithTable'),
    '3: an earlier generation outlived its overlap',
  );
}

/** A slot that no record named stays whole, value and mirror, until all that might replace it has been ready. */
function isHeldStray({ wishes, publications, tableLostAt }: Facts, slot: string, down: string | undefined): boolean {
  const awaitsDown = [...wishes.slots.values(), ...wishes.objects.values()].some(({ cluster }) => cluster === down);
  return awaitsDown && (publications.get(slot)?.at(-1)?.by.startedAt ?? 0) <= tableLostAt && !wishes.slots.has(slot);
}

function* leftovers(facts: Facts, { down, members, paused }: Calm): Generator<Violation> {
  const { wishes, ground, tableLostAt } = facts;
  for (const delivered of facts.delivered.values()) {
    const { id, cluster, writtenAt } = delivered;
    // A replacement that was interrupted leaves only its spare.
    if (!facts.objectAt(delivered) && facts.spares(cluster).length === 0) continue;
    if (facts.wasAbandoned(cluster, writtenAt) && facts.excuse(id, 'abandoned')) continue;
    // What no record named stays until all that might replace it has been ready.
    if (facts.excuse(id, down !== undefined && writtenAt <= tableLostAt && !wishes.objects.has(id) && 'held')) continue;
    if (facts.excuse(id, !wishes.objects.has(id) && awaitsPaused(facts, { paused }, cluster) && 'paused')) continue;
    if (!wishes.objects.has(id) && cluster !== down && members.some((name) => twinOf(name) === cluster))
      yield new Violation('5: an unwanted delivery was never removed', id);
  }
  const wanted = new Set([...wishes.slots.values()].map(({ mirror }) => mirror));
  for (const { name, deleted, tags } of ground.secrets.secrets.values()) {
    const cluster = tags['tokenwheel.dev/cluster'] ?? '';
    if (tags[OWNER_MARK] !== ground.owner || deleted || cluster === down || wanted.has(name) || holderOfLogin(name))
      continue;
    const slot = `${cluster}/${tags['tokenwheel.dev/credential']}`;
    const madeAt = facts.publications.get(slot)?.at(-1)?.by.startedAt ?? 0;
    const excuse =
      facts.forsaking(cluster, madeAt) ||
      // A paused slot cannot fill the mirror that is to replace this one.
      ((paused.has(slot) || (!wishes.slots.has(slot) && isPausedIn({ paused }, cluster))) && 'paused') ||
      (isHeldStray(facts, slot, down) && 'held') ||
      // No pass runs under the name of a cluster that is neither in the fleet nor in the table.
      ((awaitsExpiry(facts, slot) || (madeAt <= tableLostAt && ![AWS, ...members].includes(cluster))) &&
        'lostWithTable');
    if (!facts.excuse(name, excuse)) yield new Violation('5: an unwanted mirror was never removed', name);
  }
}

export function* shortcomings(watch: Watch, calm: Calm): Generator<Violation> {
  const { facts, certificates } = watch;
  const { slots, objects } = facts.wishes;
  for (const cluster of calm.members.filter((name) => name !== calm.down && name === twinOf(name))) {
    const slot = facts.wishes.certificates.get(cluster);
    const excused = slot && (slot.cluster === calm.down || calm.paused.has(slot.id));
    if (!excused) yield* certificates.shortcomings(cluster, slot && facts.inForce(slot));
  }
  for (const slot of slots.values()) if (slot.cluster !== calm.down) yield* slotFaults(facts, slot, calm);
  for (const object of objects.values()) {
    if (
      [object.cluster, object.slot.cluster].includes(calm.down ?? '') ||
      object.claims.some(({ slot }) => calm.paused.has(slot.id))
    )
      continue;
    if (!object.claims.some(({ slot }) => facts.valueOf(facts.objectAt(object)) === facts.inForce(slot)))
      yield new Violation('3: a delivery does not hold the current value', object.id);
  }
  for (const value of facts.values) {
    if (value.mintedAt === undefined || value.slot.startsWith(`${calm.down ?? ''}/`) || !value.works()) continue;
    const leak = leakOf(facts, value, calm);
    if (leak) yield new Violation(leak, value.name);
  }
  yield* leftovers(facts, calm);
  yield* watch.fleet.shortcomings();
  yield* formerLeftovers(watch, (cluster) => holdsFormers(facts, calm, cluster), calm.down);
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
        [hasLasting, awaitsExpiry, hasStranded].some((waits) => waits(facts, `${cluster}/${credential}`)),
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
  { facts, census, fleet }: Watch,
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
  const shown = clusters.filter(({ origin, state }) => origin === 'registered' && state !== 'removing');
  const registered = census.clusters.filter((member) => isRegistered(member) && !member.leaving);
  for (const { name } of [...registered, ...shown]) {
    const [asked, said] = [registered, shown].map(
      (all) =>
        all
          .filter((each) => each.name === name)
          .map(({ labels = {} }) => Object.entries(labels).sort())
          .join(' ') || all.some((each) => each.name === name),
    );
    if (asked !== said) yield new Violation('11: status shows another fleet', `${name}: ${said}`);
  }
  const isCutOff = (generation: string): boolean =>
    facts.values.some(
      (value) =>
        generationOf(value) === generation &&
        (facts.excuseOutOfReach(value) === 'noWayIn' || diedUnseen(facts, value)) &&
        facts.excuse(value.name, 'noWayIn'),
    );
  for (const entry of owed.filter(
    ({ cluster, former, credential }) =>
      cluster !== down &&
      [AWS, ...members].includes(cluster) &&
      !(former && (credential === ACCESS ? holdsFormers(facts, { paused }, cluster) : isPausedIn({ paused }, cluster))),
  ))
    if (
      !(entry.former && isCutOff(entry.generation)) &&
      !paused.has(`${entry.cluster}/${entry.credential}`) &&
      !hasLasting(facts, `${entry.cluster}/${entry.credential}`) &&
      !awaitsExpiry(facts, `${entry.cluster}/${entry.credential}`)
    )
      yield new Violation('3: what is owed was never settled', JSON.stringify(entry));
  const excused = deliveries.filter(
    ({ sourceCluster, credential, state, cluster }) =>
      (state === 'pending' && isRollingOut(facts, cluster)) ||
      (state === 'removing' && holdsFormers(facts, { paused }, cluster)) ||
      (down && sourceCluster === down) ||
      paused.has(`${sourceCluster}/${credential}`),
  );
  const revocable = slots.filter(
    ({ cluster, credential, state }) =>
      !paused.has(`${cluster}/${credential}`) &&
      !awaitsExpiry(facts, `${cluster}/${credential}`) &&
      !(state === 'removing' && isHeldStray(facts, `${cluster}/${credential}`, down)) &&
      !(state === 'removing' && (hasLasting(facts, `${cluster}/${credential}`) || isPausedIn({ paused }, cluster))),
  );
  // A worker that thaws after an uninstall writes its records anew, and with no configuration nothing clears them.
  if (
    facts.departures.some(({ cluster, at }) => cluster === undefined && at < facts.thawedCallAt) &&
    members.length === 0
  )
    return;
  // A stray login of the cluster that stays down cannot be ended either.
  const isDown = (name: string, reason = ''): boolean =>
    down !== undefined && fleet.hostsOf(name).includes(down) && reason.includes(`${down} is down`);
  const free = clusters.filter(
    ({ name, state, reason }) =>
      !(
        state === 'removing' &&
        name !== nameOf(name) &&
        (holdsFormers(facts, { paused }, nameOf(name)) || isDown(name, reason))
      ),
  );
  for (const entry of [...free, ...revocable, ...deliveries.filter((delivery) => !excused.includes(delivery))]) {
    const cluster = 'cluster' in entry ? entry.cluster : entry.name;
    if (cluster !== down && entry.state !== 'ready' && entry.state !== 'paused')
      yield new Violation('3: status never came right', JSON.stringify(entry));
  }
}
