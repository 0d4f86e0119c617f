import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import type { Cluster, Host } from '../../model/cluster.ts';
import { parcelVariables, type DeliverySpec, type Place } from '../../model/delivery.ts';
import { reasonOf } from '../../model/errors.ts';
import { refText } from '../../model/kube.ts';
import { hasNamespace } from '../../model/teams.ts';
import type { DeliveryDeclaration } from '../../ports/config.ts';
import type { DeliveryKind, Parcel } from '../../ports/delivery.ts';
import { deliveryKindOf } from '../../ports/integration.ts';
import type { Inventory } from '../members/inventory.ts';
import type { FoundRecord, SlotKey } from '../store/records.ts';
import { hostsOf, type Context } from './slots.ts';

export interface WantedDelivery extends Parcel<DeliverySpec> {
  key: string;
  kind: DeliveryKind;
  from?: SlotKey | undefined;
  declared: string;
  problem?: string | undefined;
  /** For one namespace of a fan-out: the key of its head, and a digest of the choice that picked it. */
  fanned?: { head: string; by: string } | undefined;
  /** For a fan-out's head, which has no object, and gives one receipt for all its namespaces. */
  head?: { by: string; listed: boolean; doubt?: string | undefined } | undefined;
}

export function isWithin(limits: DeliveryDeclaration['limits'], namespace: string): boolean {
  return !limits || hasNamespace(limits, namespace);
}

/** A team's delivery has a key of its own, so that it never inherits another entry's record or receipt. */
export function placeFor(team: string | undefined, place: Place): Place {
  return team === undefined ? place : { ...place, key: `${place.key}@${team}`, team };
}

export function deliveryOf(
  context: Context,
  { section, name, spec, limits }: Omit<DeliveryDeclaration, 'picks'>,
  host: Host,
  source: Host | undefined,
  { fault, namespace }: { fault?: string | undefined; namespace?: string } = {},
): WantedDelivery {
  const kind = deliveryKindOf(context.kinds, section);
  const from = source && spec.from !== undefined ? { cluster: source.name, credential: spec.from } : undefined;
  const variables = { ...parcelVariables(spec, host, source), namespace };
  let place: Place;
  let problem: string | undefined;
  try {
    if (fault !== undefined) throw new Error(fault);
    place = placeFor(limits?.team, kind.locate(name, spec, variables));
    if (namespace === undefined && !isWithin(limits, place.namespace)) {
      const allowed = limits?.namespaces.join(', ') ?? '';
      throw new Error(`the namespace ${place.namespace} is not among its team's namespaces. Use one of: ${allowed}.`);
    }
  } catch (error) {
    place = { key: `?${name}/${source?.name ?? ''}`, namespace: '', name: '', keep: true };
    problem = reasonOf(error);
  }
  const declared = digest([name, spec, variables]);
  return { key: `${section}/${place.key}`, kind, name, spec, place, variables, from, declared, problem };
}

const foundSpecSchema = z.looseObject({ from: z.string().optional() }).catch({});

/** A found credential's name is not one that the configuration could hold, so `from` is kept out of the schema's way. */
export function foundDeliveryOf(
  context: Context,
  found: NonNullable<FoundRecord['deliveries']>[number],
  host: Host,
): WantedDelivery {
  const { from, ...rest } = foundSpecSchema.parse(found.spec);
  const { data, error } = deliveryKindOf(context.kinds, found.section).schema.safeParse(rest);
  const fault = error?.issues.map(({ path, message }) => `${path.join('.')}: ${message}`)[0];
  return deliveryOf(context, { ...found, spec: { ...data, from } }, host, from === undefined ? undefined : host, {
    fault,
  });
}

export function sourcesFor(
  inventory: Inventory,
  { spec, picks, limits }: DeliveryDeclaration,
  host: Cluster,
): readonly (Host | undefined)[] {
  if (picks?.(host) === false || limits?.clusters(host) === false) return [];
  if (spec.from === undefined) return [undefined];
  if (picks) return hostsOf(inventory, spec.from);
  return inventory.config.credentials.get(spec.from)?.picks?.(host) ? [host] : [];
}

/** Writing over the Secret by which we reach a cluster would lock us out of it. */
export function sparingLogins(inventory: Inventory, host: string, delivery: WantedDelivery): WantedDelivery {
  const logins = inventory.once(
    sparingLogins,
    () =>
      new Map(
        [...inventory.clusters.values()].flatMap(({ name, access }) =>
          access.hub ? [[`${access.hub.cluster} ${refText(access.hub)}`, name] as const] : [],
        ),
      ),
  );
  const cluster = logins.get(`${host} ${refText(delivery.place)}`);
  if (cluster === undefined) return delivery;
  const problem = `${refText(delivery.place)} is how tokenwheel itself reaches ${cluster}. Give it access of its own first, with \`tokenwheel clusters add ${cluster}\`, or deliver under another name.`;
  return { ...delivery, key: `${delivery.key}?`, problem };
}

/** The configured deliveries that a slot fills, wherever they land. */
export function targetsOf(inventory: Inventory, slot: SlotKey): { name: string; cluster: string }[] {
  return inventory.config.deliveries
    .filter(({ spec }) => spec.from === slot.credential)
    .flatMap(({ name, picks, limits }) =>
      (picks ? inventory.picked(picks) : [inventory.clusters.get(slot.cluster) ?? { name: slot.cluster, labels: {} }])
        .filter((target) => limits?.clusters(target) ?? true)
        .map((target) => ({ name, cluster: target.name })),
    );
}
