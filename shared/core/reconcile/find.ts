import { digest } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import type { Cluster } from '../../model/cluster.ts';
import { PassLost } from '../../model/errors.ts';
import { foundSchema, type Found } from '../../model/found.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { parseAs } from '../../model/schema.ts';
import type { FinderDeclaration } from '../../ports/config.ts';
import { discoveryKey } from '../members/inventory.ts';
import { changeMembership } from '../members/membership.ts';
import type { Pass } from '../pass/pass.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { clusterStandingOf } from '../status/cluster.ts';
import { deliveryStatusOf } from '../status/delivery.ts';
import { slotStatusOf } from '../status/slot.ts';
import type { Membership } from '../store/membership-record.ts';
import type { FoundRecord } from '../store/records.ts';
import { expand } from '../wanted/expand.ts';
import { isNamespaceFinder } from '../wanted/namespaces.ts';

const MAX_FOUND_PER_CLUSTER = 5000;

/** The finders that gave a whole answer in this pass. */
export type Answered = FinderDeclaration[];

function keyOf(finder: string, { kind, namespace, name }: Found): string {
  return [finder, kind, namespace, name].join('/');
}

function foundBy(pass: PassReader, id: string): [string, FoundRecord][] {
  return pass.state.found.entries().filter(([, { finder }]) => finder === id);
}

/** The found objects that the sweep has let through its brake. */
function sweepable({ agenda }: PassReader): Set<string> {
  return new Set(agenda.requests.flatMap(({ found = [] }) => found));
}

function isDue(pass: PassReader, declaration: FinderDeclaration): boolean {
  const { id } = declaration;
  // A value is never sent by labels that have since been taken off.
  if (isNamespaceFinder(declaration)) return true;
  if (pass.resync || pass.state.record?.finders?.[id] !== '' || sweepable(pass).size > 0) return true;
  // An adopted object's status follows its slot, so it is looked at in every pass.
  return foundBy(pass, id).some(
    ([, found]) => found.credential ?? found.deleting ?? (found.changesAt ?? Infinity) <= pass.now(),
  );
}

function store(pass: PassWriter, id: string, objects: readonly Found[]): void {
  const { found } = pass.state;
  const keys = new Set(objects.map((object) => keyOf(id, object)));
  for (const [key] of foundBy(pass, id)) if (!keys.has(key)) found.delete(key);
  for (const object of objects) {
    const before = object.unknown || object.deleting ? found.get(keyOf(id, object)) : undefined;
    const pendingSince =
      object.finding?.state === 'pending' ? (found.get(keyOf(id, object))?.pendingSince ?? pass.now()) : undefined;
    const standing = { cluster: before?.cluster, credential: before?.credential, deliveries: before?.deliveries };
    // One listing of namespaces takes the place of any other.
    for (const [key, other] of object.listing ? found.entries() : [])
      if (other.listing && other.finder !== id) found.delete(key);
    found.set(keyOf(id, object), {
      ...(object.unknown
        ? { ...object, ...standing, sweep: object.sweep ?? before?.sweep }
        : { ...standing, ...object }),
      finder: id,
      pendingSince,
    });
  }
}

/** Asks each finder what is there, and works out anew what is wanted. It writes nothing. */
export async function look(pass: Pass): Promise<Answered> {
  const { state, wanted } = pass;
  const answered: Answered = [];
  const errors = Object.fromEntries(
    wanted.finders.map(({ id }) => [id, state.record?.finders?.[id] ?? 'not looked for yet']),
  );
  for (const declaration of wanted.finders.filter((finder) => isDue(pass, finder))) {
    if (!pass.hasTime()) break;
    try {
      // Namespaces are listed under another id once selectors use other labels, and are still the same ones.
      const before = isNamespaceFinder(declaration)
        ? state.found.values().filter(({ listing }) => listing)
        : foundBy(pass, declaration.id).map(([, found]) => found);
      const objects = await declaration.finder.find(pass.context, declaration.spec, before);
      if (objects.length > MAX_FOUND_PER_CLUSTER) {
        throw new Error(
          `there are ${objects.length} objects, and the limit is ${MAX_FOUND_PER_CLUSTER}. Name fewer namespaces.`,
        );
      }
      store(
        pass,
        declaration.id,
        objects.map((object) => parseAs(foundSchema, object, `what was found of ${object.kind}`)),
      );
      errors[declaration.id] = '';
      answered.push(declaration);
    } catch (error) {
      // Not seen is not gone: all that it found before still stands.
      if (pass.hasTime()) errors[declaration.id] = loggedReason(pass.deps.log, error);
    }
  }
  // What an edited entry found stays until the new one has answered, so that nothing is unwanted in between.
  if (pass.inventory.applied && Object.values(errors).every((error) => error === '')) {
    for (const [key, { finder }] of state.found.entries()) if (!Object.hasOwn(errors, finder)) state.found.delete(key);
  }
  if (wanted.finders.length > 0 || state.record?.finders) state.update({ finders: errors });
  if (answered.length > 0) pass.wanted = expand(pass.deps, pass.inventory, pass.name, state.found.values());
  return answered;
}

/** The clusters that these finders have found, by their key in the inventory. */
export function discoveries(pass: PassReader, answered: Answered): Record<string, Cluster[]> {
  const identity = ({ name, access }: Cluster): string => digest([name, access]);
  const known =
    answered.length > 0
      ? Object.entries(pass.inventory.membership.discovered).filter(([key]) =>
          key.startsWith(discoveryKey(pass.name, '')),
        )
      : [];
  const firstSeen = new Map(
    known.flatMap(([, clusters]) => clusters.map((cluster) => [identity(cluster), cluster.since])),
  );
  const now = pass.now();
  const clustersOf = (id: string): Cluster[] =>
    foundBy(pass, id)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([, { cluster }]) =>
        cluster ? [{ ...cluster, origin: 'discovered' as const, since: firstSeen.get(identity(cluster)) ?? now }] : [],
      );
  return Object.fromEntries(
    answered
      .filter(({ finder }) => finder.section === 'discover')
      .map(({ id }) => [discoveryKey(pass.name, id), clustersOf(id)]),
  );
}

/** One object's trouble is its own, and shows in its finding. */
async function forEachFound(
  pass: PassWriter,
  answered: Answered,
  work: (declaration: FinderDeclaration, found: FoundRecord, key: string) => Promise<void>,
): Promise<void> {
  for (const declaration of answered) {
    await pass.each(foundBy(pass, declaration.id), async ([key, found]) => {
      if (!pass.hasTime()) return;
      await work(declaration, found, key).catch((error: unknown) => {
        if (error instanceof PassLost) throw error;
        pass.state.found.set(key, {
          ...found,
          finding: { ...found.finding, state: 'failing', reason: loggedReason(pass.deps.log, error) },
        });
      });
    });
  }
}

/**
 * Adds what was discovered to the fleet, and lets finders lay claim to what they adopt. Gives the credentials that
 * must not be started yet: without its claim, an object's deletion would go unseen.
 */
export async function takeUp(pass: PassWriter, answered: Answered): Promise<Set<string>> {
  const discovered = discoveries(pass, answered);
  if (Object.keys(discovered).length > 0) {
    await pass.state.found.commit();
    const current = new Set(pass.wanted.finders.map(({ id }) => discoveryKey(pass.name, id)));
    const merged = ({ discovered: before }: Membership): Membership['discovered'] => {
      const kept = Object.entries(before).filter(
        ([key]) => current.has(key) || !key.startsWith(discoveryKey(pass.name, '')),
      );
      return { ...Object.fromEntries(kept), ...discovered };
    };
    const { membership } = pass.inventory;
    const unchanged = digest(merged(membership)) === digest(membership.discovered);
    const woken = unchanged
      ? []
      : await changeMembership(pass.deps, (latest) => void (latest.discovered = merged(latest)));
    for (const name of woken) pass.wake(name);
  }
  const unclaimed = new Set(pass.state.found.values().flatMap(({ credential }) => credential?.name ?? []));
  await forEachFound(pass, answered, async ({ finder, spec }, found) => {
    await finder.claim?.(pass.context, spec, found);
    unclaimed.delete(found.credential?.name ?? '');
  });
  return new Set([...unclaimed].filter((credential) => !pass.state.slots.get(credential)));
}

/** Tells each found object how it stands. In a sweep, removes those that their finder says are done with. */
export async function report(pass: PassWriter, answered: Answered): Promise<void> {
  const { state, wanted } = pass;
  const standing = clusterStandingOf(pass.inventory, pass.name, state);
  const allowed = sweepable(pass);
  await forEachFound(pass, answered, async ({ finder, spec }, found, key) => {
    // One that could not be checked still counts against the brake, and stays.
    if (found.sweep !== undefined && !found.unknown && allowed.has(key) && finder.remove) {
      await finder.remove(pass.context, spec, found);
      state.found.delete(key);
      const reason = `${found.kind} ${found.namespace}/${found.name}: ${found.sweep}`;
      return pass.note({ actor: SCHEDULE_ACTOR, action: 'swept', reason });
    }
    if (!finder.report) return;
    const credential = found.credential?.name ?? '';
    const stored = state.slots.get(credential);
    const [slot, record] = [wanted.slots.get(credential), stored?.removal?.stranded ? undefined : stored];
    const names = new Set(found.deliveries?.map(({ name }) => name));
    const keys = [...wanted.deliveries, ...state.deliveries.entries()]
      .filter(([, { name }]) => names.has(name))
      .map(([own]) => own);
    await finder.report(pass.context, spec, found, {
      slot: (slot ?? record) ? slotStatusOf(standing, credential, slot, record, pass.now()) : undefined,
      deliveries: [...new Set(keys)].map((own) =>
        deliveryStatusOf(standing, wanted.deliveries.get(own), state.deliveries.get(own), { record }, pass.now()),
      ),
    });
  });
}
