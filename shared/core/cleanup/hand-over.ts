import { Pending } from '../../model/errors.ts';
import { refText } from '../../model/kube.ts';
import { WAIT_LIMIT, isReady } from '../pass/progress.ts';
import type { PassActor } from '../pass/roles.ts';
import type { DeliveryRecord, SlotRecord } from '../store/records.ts';
import { aliasesOf, untriedNames } from './release.ts';

/**
 * Throws while another name of this cluster is about to take over what a delivery wrote: revoking that first would leave
 * a gap. An heir that fails, or takes too long, holds up nothing.
 */
export async function awaitHeir(
  pass: PassActor,
  key: string,
  { removal, contains, yieldsTo }: DeliveryRecord,
): Promise<void> {
  const since = removal?.at ?? -Infinity;
  if (!contains || yieldsTo !== undefined || !pass.inventory.clusters.has(pass.name) || pass.now() > since + WAIT_LIMIT)
    return;
  const untried = await untriedNames(pass);
  for (const name of untried) pass.wake(name);
  if (untried[0]) throw new Pending(`waiting to see whether ${untried[0]} is this cluster's other name`);
  for (const { name, wanted, state } of await aliasesOf(pass)) {
    const [delivery, record] = [wanted.deliveries.get(key), state.deliveries.get(key)];
    if (!delivery || state.record?.failure || record?.failure) continue;
    if (record?.yieldsTo === undefined && isReady(record, delivery.declared)) return;
    if (!record?.waiting) pass.wake(name);
    throw new Pending(`waiting for ${name}, this cluster's other name, to take ${refText(delivery.place)} over`);
  }
}

/** The same, for each delivery here that a slot fills. An order to revoke does not wait. */
export async function awaitHeirsOf(
  pass: PassActor,
  credential: string,
  { purge, condemned }: SlotRecord,
): Promise<void> {
  if (purge || condemned.length > 0) return;
  for (const [key, record] of pass.state.deliveries.entries())
    if (record.removal && record.from?.credential === credential && record.from.cluster === pass.name)
      await awaitHeir(pass, key, record);
}
