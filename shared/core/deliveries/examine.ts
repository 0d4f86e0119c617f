import { groupBy } from '../../lib/group.ts';
import { Pending } from '../../model/errors.ts';
import { slotId } from '../../model/names.ts';
import type { Content, Inspection } from '../../ports/delivery.ts';
import { isBackingOff, nextAttemptAt } from '../pass/progress.ts';
import type { PassReader, PassScope } from '../pass/roles.ts';
import { readPublication, valueOnce } from '../slots/mirror.ts';
import { pageOf } from '../store/ledger.ts';
import type { DeliveryRecord, SlotKey, SlotRecord } from '../store/records.ts';
import { readSlots } from '../store/state.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { sourcesOnRecord } from '../wanted/sources.ts';
import { decideDelivery, sameStamp, stampOf, type DeliveryStep, type DeliveryView } from './decide.ts';
import { otherOwnerOf } from './owner.ts';

// Looking at deliveries, for a pass and for `plan`. Nothing here writes.

export interface DeliveryJob extends DeliveryView {
  step: DeliveryStep;
}

export function idOf({ cluster, credential }: SlotKey): string {
  return slotId(cluster, credential);
}

/** The delivery as its kind is given it. */
export function parcelOf(delivery: WantedDelivery, record: DeliveryRecord | undefined): WantedDelivery {
  const unlink = record?.links?.flatMap(({ name, removal }) => (removal ? name : []));
  return { ...delivery, sealKey: record?.sealKey, memo: record?.memo, unlink };
}

/** With slots on more pages than this to read from one cluster, one query for all its slots is cheaper. */
const WORTH_ALL_PAGES = 16;

async function slotsBeside(
  { context, deps, inventory, wanted }: PassReader,
  from: SlotKey,
): Promise<Map<string, SlotRecord>> {
  const sources = await context.once('sources', async () =>
    groupBy(
      [...wanted.deliveries.values()].flatMap((delivery) => delivery.from ?? []),
      ({ cluster }) => cluster,
    ),
  );
  const pages = await context.once(
    `pages ${from.cluster}`,
    async () => new Set(sources.get(from.cluster)?.map(({ credential }) => pageOf(credential))).size,
  );
  const page = pages > WORTH_ALL_PAGES ? undefined : pageOf(from.credential);
  return context.once(`slots ${from.cluster} ${page}`, () => readSlots(deps, inventory.homeOf(from.cluster), page));
}

export function sourceRecord(pass: PassReader, from: SlotKey | undefined): Promise<SlotRecord | undefined> {
  if (!from || from.cluster === pass.name) return Promise.resolve(from && pass.state.slots.get(from.credential));
  return pass.context.once(`slot ${idOf(from)}`, async () => {
    const record = (await slotsBeside(pass, from)).get(from.credential);
    pass.sources.set(idOf(from), record);
    return record;
  });
}

/** Whether nothing suggests that its slot, in another cluster, is worth a read. A hub may have thousands of those. */
export function isQuiet(pass: PassReader, { key, from, declared }: WantedDelivery): boolean {
  if (pass.resync || !from || from.cluster === pass.name || (pass.news?.includes(from.cluster) ?? true)) return false;
  const record = pass.state.deliveries.get(key);
  return (
    record?.declared === declared && record.yieldsTo === undefined && (nextAttemptAt(record) ?? Infinity) > pass.now()
  );
}

function isForfeited(source: SlotRecord | undefined): boolean {
  return source?.forfeited !== undefined && source.forfeited === source.current?.generation;
}

export function isDue(pass: PassReader, { key, declared }: WantedDelivery, source: SlotRecord | undefined): boolean {
  const record = pass.state.deliveries.get(key);
  if (!record || record.declared !== declared || !sameStamp(record.tried, stampOf(source))) return true;
  if (record.yieldsTo !== undefined || pass.agenda.asksResync || (isForfeited(source) && !record.failure)) return true;
  if (isBackingOff(record, declared, pass.now())) return false;
  return pass.resync || record.failure !== undefined || (record.pendingAt ?? Infinity) <= pass.now();
}

/** Looks at a delivery and decides. It writes nothing. Undefined while its slot has no value to give. */
export async function examineDelivery(
  pass: PassReader,
  delivery: WantedDelivery,
  inspect: ReturnType<typeof inspectorFor>,
): Promise<DeliveryJob | undefined> {
  if (delivery.problem) throw new Error(delivery.problem);
  const source = await sourceRecord(pass, delivery.from);
  if (delivery.from && !source?.current) return undefined;
  if (isForfeited(source))
    throw new Error(
      `the value of ${delivery.from?.credential ?? ''} is from a source that its team may no longer read. Give that credential one that works.`,
    );
  const record = pass.state.deliveries.get(delivery.key);
  const inspection = await inspect(delivery);
  const view = { delivery, source, inspection, record, owner: await otherOwnerOf(pass, delivery, inspection) };
  return { ...view, step: decideDelivery(view, { now: pass.now(), settle: pass.settings.settle }) };
}

export async function contentOf(pass: PassScope, source: SlotRecord | undefined): Promise<Content | undefined> {
  const stamp = stampOf(source);
  const current = source?.current;
  if (!stamp || !current) return undefined;
  const fields = await valueOnce(pass, current, () => readPublication(pass.deps.secrets, stamp.arn, current));
  const advice = source.paused ? '. If its mirror is gone, `tokenwheel resume` makes it anew.' : '';
  if (!fields) throw new Pending(`waiting for Secrets Manager to show the value${advice}`);
  return { stamp, fields, expiresAt: current.expiresAt };
}

/** The deliveries that have objects, in the groups that are served together: all single ones, then each fan-out. */
export function wavesOf({ wanted }: PassReader): WantedDelivery[][] {
  const waves = new Map<string | undefined, WantedDelivery[]>([[undefined, []]]);
  for (const delivery of wanted.deliveries.values()) {
    if (delivery.head) continue;
    const wave = waves.get(delivery.fanned?.head) ?? [];
    waves.set(delivery.fanned?.head, wave);
    wave.push(delivery);
  }
  return [...waves.values()];
}

/** How to inspect these deliveries of one wave. It holds what it has listed, so keep it for that wave alone. */
export function inspectorFor(
  pass: PassReader,
  wave: readonly WantedDelivery[],
): (one: WantedDelivery) => Promise<Inspection> {
  const parcel = (delivery: WantedDelivery): WantedDelivery => ({
    ...parcelOf(delivery, pass.state.deliveries.get(delivery.key)),
    readBy: () =>
      sourcesOnRecord(pass.deps, pass.settings, pass.wanted.slots, pass.state).readerOf({
        ...delivery,
        section: delivery.kind.section,
      }),
  });
  const [first] = wave;
  const survey =
    first?.fanned && first.kind.fanOut?.survey(pass.context, wave.filter(({ problem }) => !problem).map(parcel));
  return (delivery) =>
    survey ? survey.inspect(parcel(delivery)) : delivery.kind.inspect(pass.context, parcel(delivery));
}
