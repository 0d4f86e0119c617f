import { Occupied } from '../../model/delivery.ts';
import { Pending, Unreachable } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { refText } from '../../model/kube.ts';
import { termsOf } from '../history/terms.ts';
import { loadInventory } from '../members/inventory.ts';
import { CONCURRENCY } from '../pass/pass.ts';
import {
  dueAtOnce,
  newSinceAfter,
  postpone,
  progressAfter,
  tryStep,
  waitOutDoubt,
  type Attempt,
} from '../pass/progress.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import { deleteReceipt } from '../store/receipts.ts';
import { type DeliveryRecord, LEFT_UNDONE } from '../store/records.ts';
import { isNewSlot } from '../store/slot-record.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { selectorsOf } from '../wanted/doubts.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { linksAfter } from '../wanted/links.ts';
import { acknowledge, withdraw } from './acknowledge.ts';
import { counted } from './counted-events.ts';
import { sameStamp, stampOf } from './decide.ts';
import {
  contentOf,
  examineDelivery,
  idOf,
  inspectorFor,
  isDue,
  isQuiet,
  parcelOf,
  sourceRecord,
  wavesOf,
  type DeliveryJob,
} from './examine.ts';
import { announceWrites, forgetDeletedNamespaces, headRecordOf, labelOf, settleHeads } from './heads.ts';

interface Visit {
  attempt: Attempt;
  job?: DeliveryJob | undefined;
}

export function recordOf(pass: PassReader, { key, kind, name, place, from, fanned }: WantedDelivery): DeliveryRecord {
  const stored = pass.state.deliveries.get(key);
  const slots = new Map(
    [...(stored?.formerly ?? []), stored?.from].flatMap((slot) => (slot ? [[idOf(slot), slot] as const] : [])),
  );
  // One that joins a fan-out has a receipt of its own to give up, like that of a slot that it has left.
  const hasOwnReceipt =
    stored?.fannedBy === undefined || stored.formerly?.some((slot) => from && idOf(slot) === idOf(from));
  if (from && !(fanned && hasOwnReceipt)) slots.delete(idOf(from));
  return {
    ...stored,
    section: kind.section,
    name,
    place,
    from,
    fannedBy: fanned?.by,
    sealKey: stored?.sealKey ?? `${pass.deps.newId()}${pass.deps.newId()}`,
    formerly: slots.size > 0 ? [...slots.values()] : undefined,
  };
}

async function giveReceipt(
  pass: PassActor,
  { delivery, source }: DeliveryJob,
  record: DeliveryRecord,
): Promise<DeliveryRecord> {
  const { key, declared } = delivery;
  const holds = stampOf(source);
  const receipt = { cluster: pass.name, delivery: key };
  const news = !sameStamp(record.holds, holds) || record.declared !== declared || record.failure || record.waiting;
  // Also while the slot is held up, since a worker that woke late may have withdrawn this receipt.
  const told = !delivery.fanned && (news || source?.heldBy);
  const revision = told ? await acknowledge(pass, delivery, source) : delivery.fanned ? undefined : record.receipt;
  for (const slot of record.formerly ?? []) await deleteReceipt(pass.deps, slot, receipt);
  return { ...record, holds, receipt: revision, formerly: undefined, blankAt: undefined };
}

function withLinks(
  pass: PassActor,
  delivery: WantedDelivery,
  record: DeliveryRecord,
  names: readonly string[],
): DeliveryRecord {
  const { kind, place } = delivery;
  for (const { name, removal } of record.links ?? []) {
    if (!removal || !kind.links || names.includes(name)) continue;
    const reason = `${kind.links.resource.kind} ${refText({ ...place, name })} no longer has ${place.name} in ${kind.links.field}`;
    pass.note({ actor: removal.actor, action: 'removed', delivery: delivery.name, reason });
  }
  return { ...record, links: linksAfter(delivery, record, names, pass.now()) };
}

async function act(pass: PassWriter, job: DeliveryJob, attempt: Attempt): Promise<void> {
  const { delivery, step, source } = job;
  const { kind, key, name, from } = delivery;
  const { deliveries } = pass.state;
  if (step.do === 'fail') throw new Error(step.reason);
  if (step.do === 'wait') throw new Pending(step.reason);
  let { inspection } = job;
  let record: DeliveryRecord = { ...recordOf(pass, delivery), yieldsTo: job.owner?.name };
  if (job.owner) {
    deliveries.set(
      key,
      (record = { ...record, id: inspection.id, memo: undefined, contains: undefined, links: undefined }),
    );
    // Until then, pods may still have a value that was written under this name.
    if (!job.owner.ready)
      throw new Pending(`waiting for it to be ready under ${job.owner.name}, this cluster's other name`);
    return deliveries.set(key, await giveReceipt(pass, job, record));
  }
  if (step.do === 'write') {
    const content = await contentOf(pass, source);
    // From its first write it may hold any generation, even if it is dropped from the configuration before it is ready.
    if (!delivery.fanned && record.holds?.arn !== content?.stamp.arn)
      record = { ...record, receipt: await withdraw(pass, key, record) };
    inspection = await kind
      .write(pass.context, parcelOf(delivery, record), inspection.seen, content)
      .catch((error: unknown) => {
        if (error instanceof Unreachable)
          deliveries.set(key, { ...recordOf(pass, delivery), unansweredAt: pass.now() });
        throw error;
      });
    // What follows a write has its own time.
    record = { ...record, waiting: record.waiting?.overdue ? record.waiting : undefined };
    const about = { delivery: name, credential: from?.credential, generation: content?.stamp.generation };
    const goesTo = termsOf({ [kind.resource.kind]: inspection.id ?? refText(delivery.place) });
    pass.note({ ...about, actor: SCHEDULE_ACTOR, action: 'delivered', reason: step.reason, goesTo });
  }
  const contains = source?.current && { generation: source.current.generation, expiresAt: source.current.expiresAt };
  record = { ...record, id: inspection.id, memo: inspection.memo, contains };
  deliveries.set(key, record);
  const readiness = await kind.moveConsumers(pass.context, parcelOf(delivery, record), inspection.seen);
  const { waiting, limit, links, warning } = readiness;
  if (warning !== undefined && warning !== record.warning)
    pass.note({ actor: SCHEDULE_ACTOR, action: 'warned', delivery: name, reason: warning });
  deliveries.set(key, (record = { ...(links ? withLinks(pass, delivery, record, links) : record), warning }));
  if (waiting === undefined) deliveries.set(key, await giveReceipt(pass, job, record));
  else attempt.waiting = { reason: waiting, limit };
  waitOutDoubt(pass, record, attempt);
}

/** Decides what to do for each, and notes in its record that it is due. */
async function examineAll(pass: PassWriter, due: readonly WantedDelivery[]): Promise<Map<WantedDelivery, Visit>> {
  const { deliveries } = pass.state;
  const inspect = inspectorFor(pass, due);
  const visits = new Map<WantedDelivery, Visit>();
  await pass.each(due, async (delivery) => {
    if (!pass.hasTime()) return;
    const source = await sourceRecord(pass, delivery.from);
    const visit: Visit = { attempt: {} };
    visits.set(delivery, visit);
    let [empty, occupied] = [false, pass.state.deliveries.get(delivery.key)?.occupied];
    await tryStep(pass, visit.attempt, async () => {
      visit.job = await examineDelivery(pass, delivery, inspect).catch((error: unknown) => {
        if (error instanceof Occupied) empty = occupied = true;
        throw error;
      });
      empty = visit.job?.inspection.holds === undefined;
      if (visit.job) occupied = undefined;
    });
    const record = recordOf(pass, delivery);
    // Due until its outcome is saved, so that a pass that dies in the write is taken up again.
    const pendingAt = visit.job?.step.do === 'write' ? pass.now() : record.pendingAt;
    // Each value has its own time to arrive.
    const waiting = sameStamp(record.tried, stampOf(source)) || record.waiting?.overdue ? record.waiting : undefined;
    const newSince = newSinceAfter(record, false, pass.now());
    const blankAt =
      delivery.fanned && empty && !record.holds && !record.contains ? labelOf(stampOf(source)) : record.blankAt;
    deliveries.set(delivery.key, {
      ...record,
      declared: visit.job?.step.do === 'write' && !record.contains ? LEFT_UNDONE : record.declared,
      tried: stampOf(source),
      pendingAt,
      waiting,
      newSince,
      blankAt,
      occupied,
    });
  });
  return visits;
}

/** What is wanted here by now. A value that was read before this is no newer than any withdrawal that it misses. */
async function wantedNow({ deps, inventory, name, state, wanted }: PassReader): Promise<Wanted['deliveries']> {
  const latest = await loadInventory(deps);
  if (latest === inventory) return wanted.deliveries;
  const moved = latest.homeOf(name).key !== inventory.homeOf(name).key;
  return moved ? new Map() : expand(deps, latest, name, state.found.values()).deliveries;
}

/** The slot of this cluster whose first value a delivery is about to get, if there is one. */
function firstValueFor({ name }: PassReader, { delivery: { from }, source }: DeliveryJob): string[] {
  return from?.cluster === name && source && isNewSlot(source) ? [from.credential] : [];
}

async function reconcileWave(pass: PassWriter, wave: readonly WantedDelivery[]): Promise<void> {
  const { deliveries } = pass.state;
  const due = new Set<WantedDelivery>();
  await pass.each(wave, async (delivery) => {
    if (!isQuiet(pass, delivery) && isDue(pass, delivery, await sourceRecord(pass, delivery.from))) due.add(delivery);
  });
  const visits = await examineAll(pass, [...due]);
  const writes = [...visits.values()].flatMap(({ job }) => (job?.step.do === 'write' ? job : []));
  const written = writes.map(({ delivery }) => delivery.key);
  const head = written.length > 0 ? pass.wanted.deliveries.get(wave[0]?.fanned?.head ?? '') : undefined;
  if (head) deliveries.set(head.key, headRecordOf(pass, head));
  // On record before it is written: nothing made can be forgotten, and a worker with a stale view stops here.
  const [wanted] = await Promise.all([
    written.length > 0 ? wantedNow(pass) : pass.wanted.deliveries,
    deliveries.commit(head ? [head.key, ...written] : written),
    // If its mirror were destroyed, nothing else would say that a slot's first value had been published.
    pass.state.slots.commit(writes.flatMap((job) => firstValueFor(pass, job))),
    Promise.allSettled(writes.slice(0, CONCURRENCY).map(({ source }) => contentOf(pass, source))),
  ]);
  if (head) await announceWrites(pass, head);
  await pass.each(visits.values(), async ({ job, attempt }) => {
    if (!job) return;
    // Safeguard: what is withdrawn in mid-pass gets no new value.
    if (wanted.has(job.delivery.key) && pass.hasTime()) await tryStep(pass, attempt, () => act(pass, job, attempt));
    else postpone(pass, attempt);
  });

  for (const [delivery, { attempt }] of visits) {
    const record = recordOf(pass, delivery);
    const progress = progressAfter(pass, record, attempt, { delivery: delivery.name });
    const ready = !progress.failure && !progress.waiting && (!delivery.from || record.holds !== undefined);
    const newSince = newSinceAfter(record, ready, pass.now());
    const selectedBy = selectorsOf(pass.inventory, record.section, record.name);
    deliveries.set(delivery.key, { ...record, ...progress, newSince, selectedBy, declared: delivery.declared });
  }
}

/** Brings every delivery that lands in this cluster up to its slot's current publication. */
export async function reconcileDeliveries(pass: PassWriter): Promise<void> {
  const [singles = [], ...fanOuts] = wavesOf(pass);
  await reconcileWave(pass, singles);
  await forgetDeletedNamespaces(pass);
  for (const wave of fanOuts) {
    const start = pass.events.length;
    await reconcileWave(pass, wave);
    pass.events.push(...counted(pass.events.splice(start)));
  }
  await settleHeads(pass);
}

/** A rebuilt cluster holds nothing that it once acknowledged. */
export async function withdrawReceipts(pass: PassWriter): Promise<void> {
  await pass.each(pass.state.deliveries.entries(), async ([key, record]) => {
    if (record.fannedBy === undefined) await withdraw(pass, key, record);
    const nothing = {
      holds: undefined,
      contains: undefined,
      memo: undefined,
      links: undefined,
      tried: undefined,
    };
    pass.state.deliveries.set(key, dueAtOnce({ ...record, ...nothing, blankAt: undefined }));
  });
}
