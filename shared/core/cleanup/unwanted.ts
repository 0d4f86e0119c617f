import { Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { teamFor } from '../../model/teams.ts';
import type { Inventory } from '../members/inventory.ts';
import { dueAtOnce, inDoubt } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { holderOf } from '../slots/mirror.ts';
import { listMirrors } from '../slots/observe.ts';
import type { Ledger } from '../store/ledger.ts';
import { type FoundRecord, LEFT_UNDONE, type Progress } from '../store/records.ts';
import { newSlotRecord, withUntried } from '../store/slot-record.ts';
import type { ReadonlyState } from '../store/state.ts';
import { selectorsOf } from '../wanted/doubts.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { linkKey, linksAfter } from '../wanted/links.ts';
import { withDeclaration } from '../wanted/slots.ts';
import { sourcesOnRecord } from '../wanted/sources.ts';
import { isSlotLostByLabels, relabelledFor } from '../wanted/withdrawn.ts';

/** Whether absence from `wanted` means anything. With no configuration, or a list that was never read, it does not. */
export function knowsWhatIsWanted(inventory: Inventory, name: string, state: ReadonlyState, wanted: Wanted): boolean {
  if (inventory.removalOf(name) || state.retiredAt !== undefined) return true;
  const looked = wanted.finders.every(({ id }) => state.record?.finders?.[id] === '');
  return inventory.applied !== undefined && inventory.complete && looked;
}

const DECLARER_DELETED = 'the object that declared it was deleted';

/** The sweep judged by the configuration of its time. A finder that has been declared since may want the thing again. */
export function requireStillUnwanted({ inventory, name, state, wanted }: PassReader, { removal }: Progress): void {
  const isSwept = removal && removal.goesWith === undefined && removal.reason !== DECLARER_DELETED;
  if (isSwept && !knowsWhatIsWanted(inventory, name, state, wanted))
    throw new Pending('waiting to see whether it is wanted again');
}

/** What was to go with a cluster that is staying after all waits like anything else, from now. */
function unlessCalledOff<T extends Progress>(pass: PassReader, record: T): T {
  const { inventory } = pass;
  const cluster = record.removal?.goesWith;
  const stays = cluster !== undefined && inventory.clusters.has(cluster) && !inventory.isLeaving(cluster);
  return stays ? { ...record, removal: undefined, unwantedSince: pass.now() } : record;
}

/** A removal that had begun may have deleted something, so it is not ready before it has been looked at. */
export function wantedAgain<T extends Progress>(record: T): T {
  const declared = record.removal ? LEFT_UNDONE : record.declared;
  return { ...record, declared, removal: undefined, unwantedSince: undefined, pendingAt: 0 };
}

function mark<T extends Progress>(
  pass: PassWriter,
  ledger: Ledger<T>,
  wanted: ReadonlyMap<string, unknown>,
  allowance: (key: string, record: T) => Progress['removal'],
): void {
  const known = knowsWhatIsWanted(pass.inventory, pass.name, pass.state, pass.wanted);
  for (const [key, stored] of ledger.entries()) {
    const record = unlessCalledOff(pass, stored);
    if (wanted.has(key)) {
      if (record.unwantedSince === undefined) continue;
      ledger.set(key, { ...dueAtOnce(wantedAgain(stored)), waiting: undefined });
      continue;
    }
    const allowed = allowance(key, record);
    if (!known && !allowed) continue;
    const declared = (record.failure ?? record.waiting) ? LEFT_UNDONE : record.declared;
    const quiet =
      record.unwantedSince === undefined || allowed
        ? { declared, failure: undefined, waiting: undefined, pendingAt: undefined }
        : {};
    ledger.set(key, {
      ...record,
      ...quiet,
      unwantedSince: record.unwantedSince ?? pass.now(),
      removal: allowed ?? record.removal,
    });
  }
}

/** After a lost table, an object that is being deleted has no records, and its removal would seem to be done. */
function recordDeleted(pass: PassWriter, deleted: readonly FoundRecord[]): void {
  const { slots, deliveries } = pass.state;
  const declared = expand(
    pass.deps,
    pass.inventory,
    pass.name,
    deleted.map((found) => ({ ...found, deleting: false })),
  );
  for (const [credential, slot] of declared.slots) {
    if (pass.wanted.slots.has(credential) || slots.get(credential)) continue;
    slots.set(credential, withDeclaration(newSlotRecord(slot.mirror, pass.now()), slot, pass.now()));
  }
  for (const [key, { kind, name, place, from }] of declared.deliveries) {
    if (!pass.wanted.deliveries.has(key) && !deliveries.get(key))
      deliveries.set(key, { section: kind.section, name, place, from });
  }
}

/**
 * Notes what last chose each record, and which were lost by labels. Edits that make nothing due count too: one must
 * neither pass for the cause of a later loss, nor hide that of an earlier one.
 */
function noteChoices({ inventory, settings, name: cluster, state: { slots, deliveries }, wanted }: PassWriter): void {
  const change = <T extends Progress>(ledger: Ledger<T>, key: string, record: T, next: Partial<T>): void => {
    if (Object.entries(next).some(([field, value]) => record[field as keyof T] !== value))
      ledger.set(key, { ...record, ...next });
  };
  for (const [credential, record] of slots.entries()) {
    const selectedBy = record.selectedBy && selectorsOf(inventory, 'credentials', credential);
    if (wanted.slots.has(credential))
      change(slots, credential, record, {
        selectedBy,
        team: teamFor(settings, credential)?.name,
        relabelled: undefined,
      });
    else
      change(slots, credential, record, {
        relabelled: isSlotLostByLabels(inventory, { cluster, credential }, record) ? cluster : undefined,
      });
  }
  for (const [key, record] of deliveries.entries()) {
    const selectedBy = record.selectedBy && selectorsOf(inventory, record.section, record.name);
    change(
      deliveries,
      key,
      record,
      wanted.deliveries.has(key)
        ? { selectedBy, relabelled: undefined }
        : { relabelled: relabelledFor(inventory, cluster, record) },
    );
  }
}

/** The removal that a record gets, or gets anew, because its cluster is leaving or the one that fills it is. */
function withCluster(
  { inventory, name, seat }: PassReader,
  { removal, unwantedSince = Infinity }: Progress,
  source?: string,
): Progress['removal'] {
  // What turns up after its cluster has gone waits for the sweep, like any stray.
  const standing = inventory.removalOf(name);
  const own = seat.member.state === 'gone' && !removal && unwantedSince > (standing?.at ?? 0) ? undefined : standing;
  const order = own ?? (source === undefined || source === name ? undefined : inventory.removalOf(source));
  if (!order) return undefined;
  // Safeguard: --keep survives a kill.
  const next = {
    ...order,
    keep: order.keep,
    abandon: own?.abandon,
    at: removal?.at ?? order.at,
    goesWith: own ? name : source,
  };
  return removal && !removal.keep === !next.keep && !removal.abandon === !next.abandon ? undefined : next;
}

/** Starts the clock on what is no longer wanted, stops it on what is wanted again, and notes what may now be removed. */
export function markUnwanted(pass: PassWriter): void {
  const { state, wanted } = pass;
  const orders = pass.agenda.requests.filter(({ action }) => action === 'remove');
  // A sweep that arrives late says nothing of what has been declared and dropped again since it looked.
  const ordered = (
    list: 'credentials' | 'deliveries' | 'links' | 'mirrors',
    key: string,
    { unwantedSince = Infinity, removal }: Progress,
  ): Progress['removal'] => {
    const order = removal
      ? undefined
      : orders.find((request) => unwantedSince <= request.at && request[list]?.includes(key));
    return order && { actor: order.actor, reason: order.reason, at: order.at };
  };
  for (const [key, record] of state.deliveries.entries())
    if (record.removal && record.failure && wanted.deliveries.has(key))
      state.deliveries.set(key, inDoubt(pass, record));
  const deleted = state.found.values().filter(({ deleting }) => deleting);
  if (deleted.length > 0) recordDeleted(pass, deleted);
  const byDeletion = { actor: SCHEDULE_ACTOR, reason: DECLARER_DELETED, at: pass.now() };

  mark(pass, state.slots, wanted.slots, (credential, record) =>
    !record.removal && deleted.some((found) => found.credential?.name === credential)
      ? byDeletion
      : credential === ACCESS_CREDENTIAL
        ? undefined
        : (withCluster(pass, record) ?? ordered('credentials', credential, record)),
  );
  // No sweep tries the value of a slot that is not wanted.
  for (const [credential, record] of state.slots.entries())
    if (record.unwantedSince !== undefined) state.slots.set(credential, withUntried(record));
  mark(pass, state.deliveries, wanted.deliveries, (key, record) =>
    !record.removal && deleted.some((found) => found.deliveries?.some((own) => own.name === record.name))
      ? byDeletion
      : (withCluster(pass, record, record.from?.cluster) ?? ordered('deliveries', key, record)),
  );
  noteChoices(pass);
  for (const [key, record] of state.deliveries.entries()) {
    const delivery = wanted.deliveries.get(key);
    // It is a source for good, even if its credential is dropped before the sweep comes.
    if (!delivery && sourcesOnRecord(pass.deps, pass.settings, wanted.slots, state).readerOf(record))
      state.deliveries.set(key, { ...record, place: { ...record.place, keep: true } });
    if (!delivery || !record.links) continue;
    const links = linksAfter(
      delivery,
      record,
      record.links.map(({ name }) => name),
      pass.now(),
    )?.map((link) => ({
      ...link,
      removal:
        link.unwantedSince === undefined
          ? undefined
          : (link.removal ?? ordered('links', linkKey(key, link.name), link)),
    }));
    state.deliveries.set(key, {
      ...record,
      links,
      pendingAt: links?.some(({ removal }) => removal) ? 0 : record.pendingAt,
    });
  }
  for (const [credential, record] of orders.length > 0 ? state.slots.entries() : []) {
    const retired = record.retired?.map((mirror) => ({
      ...mirror,
      removal: mirror.removal ?? ordered('mirrors', mirror.name, { unwantedSince: mirror.since }),
    }));
    state.slots.set(credential, { ...record, retired });
  }
}

/** Gives a record to each mirror that has none, as after a lost table, so that the sweep can count and remove it. */
export async function adoptStrayMirrors(pass: PassWriter): Promise<void> {
  const { inventory, name } = pass;
  const removal = inventory.removalOf(name);
  const remembered = pass.seat.member.state === 'gone' && pass.state.retiredAt === undefined;
  if (
    removal?.keep ||
    !(remembered || inventory.names.includes(name)) ||
    !knowsWhatIsWanted(inventory, name, pass.state, pass.wanted)
  )
    return;
  for (const listed of (await listMirrors(pass)).values()) {
    const credential = holderOf(listed, pass.deps.deployment)?.credential;
    if (!credential || credential === ACCESS_CREDENTIAL) continue;
    const [slot, record] = [pass.wanted.slots.get(credential), pass.state.slots.get(credential)];
    const retired = record?.retired ?? [];
    const known = [slot?.mirror, record?.mirror, ...retired.map((mirror) => mirror.name)];
    if (known.includes(listed.name) || (slot && !record)) continue;
    if ((await pass.deps.secrets.describe(listed.arn))?.deleted !== false) continue;
    const stray = { name: listed.name, since: pass.now() };
    pass.state.slots.set(
      credential,
      record ? { ...record, retired: [...retired, stray] } : newSlotRecord(stray.name, stray.since),
    );
  }
}
