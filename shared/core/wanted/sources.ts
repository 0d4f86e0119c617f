import { refText } from '../../model/kube.ts';
import { maySucceed } from '../../model/teams.ts';
import { deliveryKindOf } from '../../ports/integration.ts';
import { isMinter } from '../../ports/source.ts';
import type { Inventory } from '../members/inventory.ts';
import type { DeliveryRecord } from '../store/records.ts';
import type { WantedDelivery } from './deliveries.ts';
import type { Context, WantedSlot } from './slots.ts';

interface Wanted {
  slots: ReadonlyMap<string, WantedSlot>;
}

const found = new WeakMap<Wanted['slots'], Map<string, string[]>>();

/** The credentials that read each object. A read source's rights say which those are. */
function readersIn({ deployment }: Context, { slots }: Wanted): Map<string, string[]> {
  const known = found.get(slots);
  if (known) return known;
  const readers = new Map<string, string[]>();
  for (const { credential, source, spec } of slots.values()) {
    for (const { resource, namespace, resourceNames = [] } of isMinter(source)
      ? []
      : source.permissions(spec, deployment)) {
      for (const key of resourceNames.map((name) => `${resource} ${refText({ namespace, name })}`))
        readers.set(key, [...(readers.get(key) ?? []), credential]);
    }
  }
  found.set(slots, readers);
  return readers;
}

/** The credential whose source a delivery's place is. A team cannot take a place from others by naming it as one. */
export function readerOf(
  context: Context,
  inventory: Inventory,
  wanted: Wanted,
  { section, name, place }: Pick<DeliveryRecord, 'section' | 'name' | 'place'>,
): string | undefined {
  const readers = readersIn(context, wanted);
  if (readers.size === 0) return undefined;
  const { plural } = deliveryKindOf(context.kinds, section).resource;
  return readers
    .get(`${plural} ${refText(place)}`)
    ?.find((credential) => maySucceed(inventory.config.settings, credential, name));
}

export function isSource(...delivery: Parameters<typeof readerOf>): boolean {
  return readerOf(...delivery) !== undefined;
}

/** A fan-out skips a credential's source. A delivery that names one fails, and touches nothing. */
export function sparingSources(
  context: Context,
  inventory: Inventory,
  wanted: Wanted,
  delivery: WantedDelivery,
): WantedDelivery | undefined {
  const { kind, name, place, key } = delivery;
  const reader = delivery.problem
    ? undefined
    : readerOf(context, inventory, wanted, { section: kind.section, name, place });
  if (reader === undefined) return delivery;
  const problem = `${refText(place)} is the source of the credential ${reader}, and is never written. Deliver under another name, or to other clusters.`;
  return delivery.fanned ? undefined : { ...delivery, key: `${key}?`, problem };
}
