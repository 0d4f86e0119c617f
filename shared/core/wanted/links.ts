import { matchesAny } from '../../lib/glob.ts';
import type { DeliveryRecord } from '../store/records.ts';
import type { WantedDelivery } from './deliveries.ts';

// A link is another object's reference to a delivery, such as an entry in an account's `imagePullSecrets`. All pure.

export type Link = NonNullable<DeliveryRecord['links']>[number];

/** No delivery's key holds a space. */
export function linkKey(delivery: string, name: string): string {
  return `${delivery} ${name}`;
}

export function partsOfLinkKey(key: string): { delivery: string; name: string } {
  const [delivery = '', name = ''] = key.split(' ');
  return { delivery, name };
}

/** The links that a wanted delivery no longer names. Those of an unwanted one go with it. */
export function droppedLinks(delivery: WantedDelivery | undefined, { links }: DeliveryRecord): Link[] {
  const named = links && delivery?.kind.links?.named(delivery.spec);
  return named ? links.filter(({ name }) => !matchesAny(named, name)) : [];
}

/** The record's links, once these are the ones that exist. */
export function linksAfter(
  delivery: WantedDelivery,
  record: DeliveryRecord,
  names: readonly string[],
  now: number,
): Link[] | undefined {
  const named = delivery.kind.links?.named(delivery.spec) ?? [];
  const links = names.map((name) =>
    matchesAny(named, name)
      ? { name }
      : { name, unwantedSince: now, ...record.links?.find((link) => link.name === name && link.unwantedSince) },
  );
  return links.length > 0 ? links : undefined;
}
