import { groupBy } from '../../lib/group.ts';
import { isSameJson } from '../../lib/hash.ts';
import { MINUTE } from '../../model/duration.ts';
import { Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { refText } from '../../model/kube.ts';
import type { Fate } from '../../ports/delivery.ts';
import { deliveryKindOf } from '../../ports/integration.ts';
import { isBackingOff, progressAfter, tryStep, type Attempt } from '../pass/progress.ts';
import { isBeyondReach, outOfReach, whyAbandoned, type Reachability } from '../pass/reachability.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import type { Ledger } from '../store/ledger.ts';
import { deleteReceipt } from '../store/receipts.ts';
import type { DeliveryRecord, Progress, SlotRecord } from '../store/records.ts';
import { answersFor, isHeadKey } from '../wanted/fan-out.ts';
import { staysBehind } from '../wanted/withdrawn.ts';
import { callOffOvertaken } from './former-pass.ts';
import { awaitHeir } from './hand-over.ts';
import { aliasesOf, requireTime } from './release.ts';
import { clearSlot, isToClear, isUnwantedSlot, takeRevocations } from './remove-slot.ts';
import { requireStillUnwanted } from './unwanted.ts';

const FATES: Readonly<Record<Fate, string>> = {
  deleted: 'was deleted',
  kept: 'was kept',
  absent: 'was not there',
  foreign: "is someone else's, and was left alone",
};

/** An API server gives a write up after 34 s. The rest is for the way there, and for another worker's clock. */
const LATEST_LANDING = 2 * MINUTE;

/** With more objects of one name than this to remove. */
const WORTH_A_LISTING = 25;

/** Gives what became of its objects, if it had any. */
async function removeObjects(
  pass: PassActor,
  key: string,
  record: DeliveryRecord,
  reachability: Reachability,
): Promise<string | true> {
  const { section, place, memo, id = refText(place) } = record;
  // A key with a "?" is one that never had a place of its own.
  if (key.includes('?')) return true;
  requireStillUnwanted(pass, record);
  if (reachability === 'reached') await awaitHeir(pass, key, record);
  if ((await aliasesOf(pass)).some(({ wanted }) => wanted.deliveries.has(key)))
    return `${id} stays, since another name for this cluster wants it`;
  if (reachability !== 'reached') {
    if (!isBeyondReach(pass, reachability) && whyAbandoned(pass, record) === undefined) throw outOfReach();
    return `${id} is left behind, since its cluster cannot be reached`;
  }
  const keep = staysBehind(pass.deps, pass.inventory, pass.name, pass.wanted, pass.state, record);
  const leaving = await pass.context.once('leaving', async () =>
    groupBy(
      pass.state.deliveries.values().filter(({ removal }) => removal),
      (other) => other.place.name,
    ),
  );
  const many = (leaving.get(place.name)?.length ?? 0) > WORTH_A_LISTING;
  const mayLand = pass.now() < (record.unansweredAt ?? -Infinity) + LATEST_LANDING;
  const fate = await deliveryKindOf(pass.deps.kinds, section).remove(pass.context, { ...place, keep }, memo, many);
  if (mayLand && (fate === 'absent' || fate === 'foreign') && whyAbandoned(pass, record) === undefined)
    throw new Pending(`waiting to see whether a write to ${id} that got no answer lands`);
  return `${id} ${FATES[fate]}`;
}

async function removeDelivery(
  pass: PassActor,
  key: string,
  record: DeliveryRecord,
  reachability: Reachability,
): Promise<string | true> {
  const { from, formerly = [] } = record;
  const fate = await removeObjects(pass, key, record, reachability);
  requireTime(pass);
  for (const slot of from && record.fannedBy === undefined ? [from, ...formerly] : formerly)
    await deleteReceipt(pass.deps, slot, { cluster: pass.name, delivery: key });
  if (from && from.cluster !== pass.name && pass.inventory.clusters.has(from.cluster)) pass.wake(from.cluster);
  return fate;
}

/** `clear` gives false to keep the record, and otherwise what history is to add to the reason. */
async function clearAll<T extends Progress>(
  pass: PassWriter,
  ledger: Ledger<T>,
  entries: readonly [string, T][],
  subjectOf: (key: string, record: T) => { credential: string } | { delivery: string },
  clear: (key: string, record: T) => Promise<string | boolean>,
): Promise<void> {
  const due = entries.filter(
    ([, record]) => pass.agenda.asksResync || !isBackingOff(record, record.declared, pass.now()),
  );
  // Marked as under way first, which also stops a worker whose view is stale.
  for (const [key, record] of due) ledger.set(key, { ...record, pendingAt: pass.now() });
  await ledger.commit(due.map(([key]) => key));
  const [cleared, noted] = [new Set<string>(), pass.events.length];
  await pass.each(due, async ([key, record]) => {
    if (!pass.hasTime()) return;
    const [attempt, subject]: [Attempt, ReturnType<typeof subjectOf>] = [{}, subjectOf(key, record)];
    await tryStep(pass, attempt, async () => {
      const fate = await clear(key, record);
      if (fate === false || !record.removal) return;
      cleared.add(key);
      const { actor, reason } = record.removal;
      pass.note({ ...subject, action: 'removed', actor, reason: fate === true ? reason : `${reason}: ${fate}` });
    });
    const left = cleared.has(key) ? undefined : ledger.get(key);
    if (left) ledger.set(key, { ...left, ...progressAfter(pass, left, attempt, subject) });
  });
  // A value that is given up is in history before any write can drop its record.
  if (pass.events.slice(noted).some(({ action }) => action === 'kept' || action === 'abandoned'))
    await pass.saveHistory();
  for (const key of cleared) ledger.delete(key);
}

/** A fan-out's head goes by itself, after the last of its namespaces. */
function spentHeads({ state }: PassReader): [string, DeliveryRecord][] {
  const records = state.deliveries.entries();
  const removal = { actor: SCHEDULE_ACTOR, reason: 'it no longer selects any namespace' };
  return records
    .filter(
      ([key, head]) =>
        isHeadKey(key) && head.unwantedSince !== undefined && !records.some(([, other]) => answersFor(head, other)),
    )
    .map(([key, head]) => [key, { ...head, removal: head.removal ?? removal }]);
}

function newsOf(record: SlotRecord | undefined): unknown {
  return record && [record.condemned.length, record.purge, record.failure?.reason, record.removal?.stranded];
}

/** Removes the slots and deliveries whose removal has been allowed, and revokes what is owed of unwanted slots. */
export async function removeUnwanted(pass: PassWriter, reachability: Reachability): Promise<void> {
  await callOffOvertaken(pass);
  const { slots, deliveries } = pass.state;
  const clearDeliveries = (entries: [string, DeliveryRecord][]): Promise<void> =>
    clearAll(
      pass,
      deliveries,
      entries,
      (_key, { name }) => ({ delivery: name }),
      (key, record) => removeDelivery(pass, key, record, reachability),
    );
  const allowed = deliveries.entries().filter(([key, { removal }]) => removal && !isHeadKey(key));
  await clearDeliveries(allowed);
  await clearDeliveries(spentHeads(pass));
  // The namespaces that have gone may be the last that a receipt was waiting for.
  if (allowed.some(([key]) => !deliveries.get(key)))
    for (const [key, record] of deliveries.entries())
      if (isHeadKey(key) && pass.wanted.deliveries.has(key)) deliveries.set(key, { ...record, pendingAt: pass.now() });
  takeRevocations(pass);
  const unwanted = slots.entries().filter(([key, record]) => isUnwantedSlot(pass, key) && isToClear(record));
  await clearAll(
    pass,
    slots,
    unwanted,
    (credential) => ({ credential }),
    (credential, record) => clearSlot(pass, credential, record, reachability),
  );
  // The name's own pass keeps the outcome of a revocation that it has passed on.
  const hasNews = unwanted.some(([credential, record]) => !isSameJson(newsOf(record), newsOf(slots.get(credential))));
  if (pass.state.retiredAt !== undefined && hasNews && pass.inventory.clusters.has(pass.markedName))
    pass.wake(pass.markedName);
}
