import type { PassActor, PassScope } from '../pass/roles.ts';
import { saveReceipt } from '../store/receipts.ts';
import type { DeliveryRecord, SlotRecord } from '../store/records.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { stampOf } from './decide.ts';

/** Tells the slot that this delivery holds nothing earlier than its current publication. Gives the receipt's revision. */
export async function acknowledge(
  pass: PassActor,
  { from, key, name }: WantedDelivery,
  source: SlotRecord | undefined,
): Promise<string | undefined> {
  if (!from) return undefined;
  const about = { name, cluster: pass.name, delivery: key };
  const { receipt: last, holds } = pass.state.deliveries.get(key) ?? {};
  const seen = last === undefined ? undefined : { revision: last, value: { ...about, holds } };
  const revision = await saveReceipt(pass.deps, from, { ...about, holds: stampOf(source) }, seen);
  const awaited = source?.heldBy !== undefined || (source?.pendingAt ?? Infinity) <= pass.now();
  if (awaited && from.cluster !== pass.name) pass.wake(from.cluster);
  return revision;
}

/** Tells the slot that this delivery may hold any generation. Gives the receipt's revision. */
export async function withdraw(
  pass: PassScope,
  key: string,
  { from, name }: DeliveryRecord,
): Promise<string | undefined> {
  return from && saveReceipt(pass.deps, from, { name, cluster: pass.name, delivery: key });
}
