import { digest } from '../../lib/hash.ts';
import type { FanOut, Place } from '../../model/delivery.ts';
import { reasonOf, suggest } from '../../model/errors.ts';
import type { DeliveryDeclaration } from '../../ports/config.ts';
import { deliveryKindOf, type Kinds } from '../../ports/integration.ts';
import type { DeliveryRecord, SlotKey } from '../store/records.ts';
import { isWithin, placeFor, type WantedDelivery } from './deliveries.ts';
import { pickNamespaces, type Listing } from './namespaces.ts';

// A fan-out is one delivery for each namespace, and a head that stands for them all towards the slot. All pure.

export function fanOutOf(kinds: Kinds, { section, spec }: DeliveryDeclaration): FanOut | undefined {
  return deliveryKindOf(kinds, section).fanOut?.of(spec);
}

/** Like every key with a "?", it names no object. */
export function headKeyOf({ section, name, from }: Pick<DeliveryRecord, 'section' | 'name' | 'from'>): string {
  return `${section}/?*${name}/${from?.credential ?? ''}/${from?.cluster ?? ''}`;
}

export function isHeadKey(key: string): boolean {
  return key.includes('/?*');
}

function isSameSlot(a: SlotKey | undefined, b: SlotKey | undefined): boolean {
  return a?.cluster === b?.cluster && a?.credential === b?.credential;
}

/** Whether a head's receipt speaks for this record: it is one of its namespaces, or may still hold its slot's value. */
export function answersFor(head: DeliveryRecord, record: DeliveryRecord): boolean {
  if (isSameSlot(record.from, head.from))
    return record.fannedBy !== undefined && record.name === head.name && record.section === head.section;
  return record.formerly?.some((slot) => isSameSlot(slot, head.from)) === true;
}

/** Why a choice of namespaces looks like a slip. */
function doubtAbout(
  { namespaces }: FanOut,
  picked: readonly string[],
  known: readonly string[],
  limits: DeliveryDeclaration['limits'],
): string | undefined {
  const within = limits ? ` within teams.${limits.team}.namespaces (${limits.namespaces.join(', ')})` : '';
  const missing = Array.isArray(namespaces) && namespaces.find((name) => !name.includes('*') && !known.includes(name));
  if (missing) return `names the namespace "${missing}", which does not exist. ${suggest(missing, known)}`;
  if (picked.length > 0) return undefined;
  return typeof namespaces === 'string' && known.includes(namespaces)
    ? `selects no namespace: "${namespaces}" is read as a label. To name the namespace, write [${namespaces}].`
    : `selects no namespace${within}. Check it against \`kubectl get namespaces --show-labels\`.`;
}

function memberOf(head: WantedDelivery, by: string, namespace: string): WantedDelivery {
  const { kind, name, spec, from, declared } = head;
  const variables = { ...head.variables, namespace };
  const member = { kind, name, spec, from, declared, variables, fanned: { head: head.key, by } };
  try {
    const place = placeFor(head.place.team, kind.locate(name, spec, variables));
    return { ...member, place, key: `${kind.section}/${place.key}` };
  } catch (error) {
    const place: Place = { key: `?${name}/${from?.cluster ?? ''}/${namespace}`, namespace, name: '', keep: true };
    return { ...member, place, key: `${kind.section}/${place.key}`, problem: reasonOf(error) };
  }
}

/** The head, and then a delivery for each namespace. `sample` is the declaration as located in any one. */
export function fanOut(
  { section, name, limits }: DeliveryDeclaration,
  choice: FanOut,
  sample: WantedDelivery,
  listing: Listing | undefined,
): WantedDelivery[] {
  const picked = pickNamespaces(choice, listing)?.filter((namespace) => isWithin(limits, namespace));
  const known = listing?.namespaces.map(([namespace]) => namespace).filter((one) => isWithin(limits, one)) ?? [];
  const doubt = picked && doubtAbout(choice, picked, known, limits);
  const by = digest([choice, limits?.namespaces]);
  const key = headKeyOf({ section, name, from: sample.from });
  const head: WantedDelivery = {
    ...sample,
    key,
    place: { ...sample.place, key: key.slice(section.length + 1), namespace: '*', keep: true },
    head: { by, listed: picked !== undefined, doubt: doubt && `${section}.${name} ${doubt}` },
  };
  return [head, ...(picked ?? []).map((namespace) => memberOf(head, by, namespace))];
}
