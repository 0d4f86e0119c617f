import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { refText } from '../../model/kube.ts';
import { deliveryKindOf } from '../../ports/integration.ts';
import { sourceRecord } from '../deliveries/examine.ts';
import { tryStep, isReady } from '../pass/progress.ts';
import type { PassReader, PassScope, PassWriter } from '../pass/roles.ts';
import type { DeliveryRecord, SlotRecord } from '../store/records.ts';
import { targetsOf } from '../wanted/deliveries.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import { allowedPartOf, hasLostCredential, teamOfSlot } from '../wanted/withdrawn.ts';

// A value that a team may no longer have, and that is not ours to revoke: one that was lent to it, or that it read.

/** Whether the value in force was read from where the team may no longer read, with nothing to take its place. */
function isForfeited({ deps: { kinds }, settings }: PassScope, { declared }: WantedSlot, record: SlotRecord): boolean {
  const [team, { current }] = [teamOfSlot(settings, record), record];
  if (!team || current?.revision === undefined || (isReady(record, declared) && !record.paused)) return false;
  return record.origins.some(
    (origin) => current.seenAt <= (origin.supersededAt ?? Infinity) && !allowedPartOf(kinds, team, origin),
  );
}

/** Notes that on each slot, where its deliveries see it. */
export function noteForfeits(pass: PassWriter): void {
  for (const [credential, record] of pass.settings.teams.length > 0 ? pass.state.slots.entries() : []) {
    const slot = pass.wanted.slots.get(credential);
    const forfeited = slot && isForfeited(pass, slot, record) ? record.current?.generation : undefined;
    if (!slot || forfeited === record.forfeited) continue;
    pass.state.slots.set(credential, { ...record, forfeited });
    for (const { cluster } of targetsOf(pass.inventory, slot)) pass.wake(cluster);
  }
}

async function holdsForfeited(pass: PassReader, record: DeliveryRecord): Promise<boolean> {
  const generation = record.contains?.generation;
  const lost = hasLostCredential(pass.settings, record);
  if (generation === undefined || record.place.team === undefined || !(lost || record.failure)) return false;
  const source = hasLostCredential(pass.settings, { ...record, formerly: [] })
    ? undefined
    : await sourceRecord(pass, record.from);
  if (source?.forfeited === generation) return true;
  return lost && [source?.current, ...(source?.replaced ?? [])].every((value) => value?.generation !== generation);
}

/** Deletes each team's Secret that is still wanted and holds such a value. What fails is tried again in the next pass. */
export async function takeBackForfeits(pass: PassWriter): Promise<void> {
  const { deliveries } = pass.state;
  const wanted =
    pass.settings.teams.length > 0 ? deliveries.entries().filter(([key]) => pass.wanted.deliveries.has(key)) : [];
  await pass.each(wanted, async ([key, record]) => {
    const { section, name, place, memo } = record;
    await tryStep(pass, {}, async () => {
      if (!(await holdsForfeited(pass, record))) return;
      await deliveryKindOf(pass.deps.kinds, section).remove(pass.context, { ...place, keep: false }, memo);
      deliveries.set(key, {
        ...record,
        id: undefined,
        memo: undefined,
        holds: undefined,
        contains: undefined,
        links: undefined,
      });
      const reason = `${refText(place)} held a value that its team's limits no longer allow`;
      pass.note({ actor: SCHEDULE_ACTOR, action: 'deleted', delivery: name, reason });
    });
  });
}
