import { count } from '../../lib/text.ts';
import type { Stamp } from '../../model/delivery.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { tryStep } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { deleteReceipt } from '../store/receipts.ts';
import { type DeliveryRecord, mayHaveWritten } from '../store/records.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { answersFor } from '../wanted/fan-out.ts';
import { liveNamespace, lostNamespaceTest } from '../wanted/namespaces.ts';
import { acknowledge, withdraw } from './acknowledge.ts';
import { sameStamp, stampOf } from './decide.ts';
import { isDue, sourceRecord } from './examine.ts';

// A fan-out's one receipt in each cluster, and which namespaces it waits for.

/** Short, since thousands of records may hold it. */
export function labelOf(stamp: Stamp | undefined): string | undefined {
  return stamp && `${stamp.number}/${stamp.generation}`;
}

export function headRecordOf(pass: PassReader, { key, kind, name, place, from }: WantedDelivery): DeliveryRecord {
  return { ...pass.state.deliveries.get(key), section: kind.section, name, place, from };
}

/** From its first write it may hold any generation, even if it is dropped from the configuration before it is ready. */
export async function announceWrites(pass: PassReader, head: WantedDelivery): Promise<void> {
  const record = headRecordOf(pass, head);
  if (record.holds?.arn !== (await sourceRecord(pass, head.from))?.current?.arn) await withdraw(pass, head.key, record);
}

function mayHoldEarlier(record: DeliveryRecord | undefined, stamp: Stamp, isWanted: boolean): boolean {
  if (!record) return true;
  if (sameStamp(record.holds, stamp) || record.blankAt === labelOf(stamp)) return false;
  // Nothing will write it again, and its last attempt is on record as having written nothing.
  const neverWritten = record.blankAt !== undefined && !record.contains && !mayHaveWritten(record);
  return isWanted || !neverWritten;
}

function hasMoved({ state, wanted }: PassReader, head: WantedDelivery, record: DeliveryRecord, stamp: Stamp): boolean {
  const own = [...wanted.deliveries.values()].filter(({ fanned }) => fanned?.head === head.key).map(({ key }) => key);
  const others = state.deliveries
    .entries()
    .filter(([, other]) => answersFor(record, other))
    .map(([key]) => key);
  return (
    head.head?.listed === true &&
    [...own, ...others].every(
      // A key with a "?" never had a place of its own.
      (key) => key.includes('?') || !mayHoldEarlier(state.deliveries.get(key), stamp, wanted.deliveries.has(key)),
    )
  );
}

/** Gives or takes back each fan-out's receipt, by the records of its namespaces. */
export async function settleHeads(pass: PassWriter): Promise<void> {
  const { deliveries } = pass.state;
  const heads = [...pass.wanted.deliveries.values()].filter(({ head }) => head);
  const moved: WantedDelivery[] = [];
  // Receipts are taken back first, since a namespace may have passed from one fan-out to another.
  await pass.each(heads, async (head) => {
    const [record, stamp] = [headRecordOf(pass, head), stampOf(await sourceRecord(pass, head.from))];
    if (stamp && hasMoved(pass, head, record, stamp)) return void moved.push(head);
    const given = stamp !== undefined && sameStamp(record.holds, stamp) && head.head?.listed;
    if (given) await withdraw(pass, head.key, record);
    const holds = given ? undefined : record.holds;
    deliveries.set(head.key, { ...record, holds, tried: stamp, declared: head.declared, pendingAt: undefined });
  });
  const news = new Set<WantedDelivery>();
  for (const head of moved) {
    const [record, source] = [headRecordOf(pass, head), await sourceRecord(pass, head.from)];
    if (sameStamp(record.holds, stampOf(source)) && !(source?.heldBy && isDue(pass, head, source))) {
      deliveries.set(head.key, { ...record, declared: head.declared, pendingAt: undefined });
      continue;
    }
    news.add(head);
    deliveries.set(head.key, { ...record, pendingAt: pass.now() });
  }
  // A worker with a stale view stops here.
  await deliveries.commit([...news].map(({ key }) => key));
  await pass.each(news, async (head) => {
    const source = await sourceRecord(pass, head.from);
    await acknowledge(pass, head, source);
    const given = { holds: stampOf(source), tried: stampOf(source), declared: head.declared, pendingAt: undefined };
    deliveries.set(head.key, { ...headRecordOf(pass, head), ...given });
  });
}

/** A namespace takes its Secret along. That is no removal: there is nothing to delete, and no brake. */
export async function forgetDeletedNamespaces(pass: PassWriter): Promise<void> {
  const { deliveries, found } = pass.state;
  const isLost = lostNamespaceTest(found.values());
  const forgotten = new Map<string, number>();
  const lost = deliveries.entries().filter(([key, record]) => isLost(record) && !pass.wanted.deliveries.has(key));
  await pass.each(lost, ([key, { name, place, formerly = [] }]) =>
    // If the cluster does not say, the next pass asks again.
    tryStep(pass, {}, async () => {
      if (!pass.hasTime() || (await liveNamespace(pass.context, place.namespace))) return;
      for (const slot of formerly) await deleteReceipt(pass.deps, slot, { cluster: pass.name, delivery: key });
      deliveries.delete(key);
      forgotten.set(name, (forgotten.get(name) ?? 0) + 1);
    }).then(() => undefined),
  );
  for (const [delivery, times] of forgotten)
    pass.note({
      actor: SCHEDULE_ACTOR,
      action: 'swept',
      delivery,
      reason: `it went with ${count(times, 'deleted namespace')}`,
    });
}
