// A name's first pass after it has moved. The mirrors belong to the name, and every value to the member that minted it.
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { withdrawReceipts } from '../deliveries/reconcile-deliveries.ts';
import type { Pass } from '../pass/pass.ts';
import { dueAtOnce } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { mintedValues, mints } from '../requests/owed.ts';
import { resumed } from '../slots/pause.ts';
import { clusterNameOf, isClosed } from '../store/entry.ts';
import type { Member } from '../store/membership-record.ts';
import { deleteReceipt } from '../store/receipts.ts';
import type { SlotRecord } from '../store/records.ts';
import { revokes } from '../store/requests.ts';
import { loadEach } from '../store/rows.ts';
import {
  withRefused,
  liveGenerations,
  markForRevocation,
  newSlotRecord,
  withAnnouncedReplaced,
  withCurrent,
  withRevocations,
} from '../store/slot-record.ts';
import { type ReadonlyState, readState } from '../store/state.ts';
import { wantedAgain } from './unwanted.ts';

/** The member's record of a slot, once it has the mirror as its predecessor left it. */
function succeeding(
  pass: PassReader,
  own: SlotRecord | undefined,
  theirs: SlotRecord,
  predecessor: string,
): SlotRecord {
  const now = pass.now();
  const { current, mirror, retired, paused, purge, origins, spentUntil, tagKeys, restoredAt, team, selectedBy } =
    theirs;
  // Nothing will show any more whether what it had announced before the name left has landed.
  const base = own ? withAnnouncedReplaced(own, now) : { ...newSlotRecord(mirror, now), origins, team, selectedBy };
  const isOwn = liveGenerations(base, now).some(({ generation }) => generation === current?.generation);
  // What the predecessor has seen refused is not its to revoke. It may be this member's own, from before a lost table.
  const isDisowned = current?.former === undefined && theirs.refused?.includes(current?.generation ?? '');
  const former = isOwn || isDisowned || !mints(pass.deps.kinds, theirs) ? undefined : (current?.former ?? predecessor);
  const record = current ? { ...withCurrent(base, current.arn, current, now), current: { ...current, former } } : base;
  const isRevoked = isDisowned && theirs.revoked?.some(({ generation }) => generation === current?.generation);
  return dueAtOnce({
    ...(current && isRevoked ? withRefused(record, current.generation) : record),
    // A source that both clusters share lists what the predecessor has published, which this record never saw.
    inherited: own && former !== undefined ? { before: now } : record.inherited,
    contested: theirs.intent?.number ?? theirs.contested,
    mirror,
    retired,
    // What was ordered of a former cluster is not about its name.
    paused: theirs.pausedAsFormer ? undefined : paused,
    purge: base.purge ?? purge,
    spentUntil,
    tagKeys,
    restoredAt,
  });
}

async function succeed(pass: PassWriter, predecessor: string, { slots, deliveries }: ReadonlyState): Promise<void> {
  for (const [credential, theirs] of slots.entries()) {
    if (credential !== ACCESS_CREDENTIAL)
      pass.state.slots.set(credential, succeeding(pass, pass.state.slots.get(credential), theirs, predecessor));
  }
  await pass.each(
    deliveries.entries().filter(([, { fannedBy }]) => fannedBy === undefined),
    async ([delivery, { from, formerly = [] }]) => {
      for (const slot of from ? [from, ...formerly] : formerly)
        await deleteReceipt(pass.deps, slot, { cluster: pass.name, delivery });
    },
  );
  await withdrawReceipts(pass);
}

/** A removal that had no way in has left values working, perhaps in this very cluster. None of them stays in force. */
async function contestStranded({ deps, inventory, seat: { entry }, state, wanted }: PassWriter): Promise<void> {
  const closed = entry.members.filter(isClosed).map((member) => clusterNameOf(entry, member));
  for (const theirs of (await loadEach(closed, (name) => readState(deps, inventory.homeOf(name)))).values()) {
    for (const [credential, { current, intent, removal }] of theirs.slots.entries()) {
      const [slot, last] = [wanted.slots.get(credential), intent ?? current];
      if (!slot || !last || !removal?.stranded) continue;
      const own = state.slots.get(credential) ?? newSlotRecord(slot.mirror, deps.clock.now());
      state.slots.set(credential, { ...own, contested: Math.max(own.contested ?? 0, last.number + 1) });
    }
  }
}

/** What its name still owes was passed on to it as a former cluster, where no pass will serve that now. */
function takeOwedOrders(pass: PassWriter): void {
  const { slots } = pass.state;
  for (const { owed = {}, generation, actor, reason, at } of pass.agenda.requests.filter(revokes)) {
    for (const credential of Object.keys(owed).filter((each) => each !== ACCESS_CREDENTIAL)) {
      const record = slots.get(credential);
      if (!record) continue;
      if (generation === undefined) slots.set(credential, { ...record, purge: { actor, reason, at } });
      else if (mintedValues(pass.deps.kinds, record, pass.now()).some((value) => value.generation === generation))
        slots.set(
          credential,
          withRevocations(record, [markForRevocation(record, generation, { actor, reason }, at, true)]),
        );
    }
  }
}

/** Whether its records may still be written under the lease that it had before its name came or went. */
export function isUnfenced(member: Member, { record }: ReadonlyState): boolean {
  return !isClosed(member) && member.tenure !== record?.tenure && member.tenure !== undefined;
}

/** The name's lease last covered its former members' records, so this pass is also the last of each of those under it. */
export async function takeOver(pass: Pass): Promise<void> {
  const { deps, inventory, name, state, seat } = pass;
  const formers = await loadEach(inventory.formersOf(name), (former) =>
    readState(deps, inventory.homeOf(former), pass.isHeld),
  );
  for (const [former, theirs] of formers) {
    const member = inventory.seats.get(former)?.member;
    if (!member || !isUnfenced(member, theirs)) continue;
    theirs.update({ tenure: member.tenure, heldSince: theirs.record?.heldSince ?? 0, fencedAt: pass.now() });
    await theirs.fence();
    pass.wake(former);
    const reason = `it led to ${theirs.record?.server ?? ''}, which is cleaned up as ${former}`;
    if (theirs.record?.server !== undefined) pass.note({ actor: SCHEDULE_ACTOR, action: 'moved', reason });
  }
  if (!isUnfenced(seat.member, state)) return;
  const heldSince = ({ record, slots, deliveries }: ReadonlyState): number =>
    slots.size + deliveries.size > 0 ? (record?.heldSince ?? -1) : -1;
  const [last] = [...formers].sort(([, a], [, b]) => heldSince(b) - heldSince(a));
  // What was to go with it as a former cluster waits like anything else, now that it has its name back.
  for (const [key, record] of state.slots.entries())
    if (record.unwantedSince !== undefined) state.slots.set(key, wantedAgain(record));
  for (const [key, record] of state.deliveries.entries())
    if (record.unwantedSince !== undefined) state.deliveries.set(key, wantedAgain(record));
  for (const [key, record] of state.slots.entries()) if (record.pausedAsFormer) state.slots.set(key, resumed(record));
  takeOwedOrders(pass);
  // Safeguard: a successor starts from its predecessor's records.
  if (last && heldSince(last[1]) > heldSince(state)) await succeed(pass, ...last);
  await contestStranded(pass);
  state.update({ tenure: seat.member.tenure, heldSince: seat.member.tenure, failure: undefined });
  await state.fence();
  pass.resync = pass.tookOver = true;
}
