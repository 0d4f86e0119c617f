import { AWS_HOST } from '../../model/cluster.ts';
import type { FanOut } from '../../model/delivery.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import type { FinderDeclaration } from '../../ports/config.ts';
import type { Inventory } from '../members/inventory.ts';
import type { FoundRecord } from '../store/records.ts';
import { deliveryOf, foundDeliveryOf, sourcesFor, sparingLogins, type WantedDelivery } from './deliveries.ts';
import { fanOut, fanOutOf } from './fan-out.ts';
import { listingIn, namespaceFinderFor } from './namespaces.ts';
import { accessDeclaration, slotOf, type Context, type WantedSlot } from './slots.ts';
import { copiedSources, sparingSources } from './sources.ts';

/** All that should exist in one cluster. */
export interface Wanted {
  /** By credential. */
  slots: Map<string, WantedSlot>;
  /** By key. */
  deliveries: Map<string, WantedDelivery>;
  finders: FinderDeclaration[];
}

/** The first to name a place has it. A later one fails under a key of its own, and touches nothing. */
function addDelivery(wanted: Wanted, delivery: WantedDelivery): void {
  const { team } = delivery.place;
  // A team's entry also yields to an administrator's. Between two teams, the mark on the object decides.
  const open = team === undefined ? delivery.key : delivery.key.replace(`@${team}`, '');
  const holder = wanted.deliveries.get(delivery.key) ?? wanted.deliveries.get(open);
  if (!holder) return void wanted.deliveries.set(delivery.key, delivery);
  const { namespace, name } = delivery.place;
  const key = `${delivery.key}?${delivery.name}/${delivery.from?.cluster ?? ''}`;
  const problem = `${namespace}/${name} is already named by "${holder.name}". Give each its own name, with {{sourceCluster}} for example.`;
  wanted.deliveries.set(key, { ...delivery, key, problem });
}

/** What the configuration, and what finders last found there, want in one cluster. Pure. */
export function expand(
  context: Context,
  inventory: Inventory,
  name: string,
  found: readonly FoundRecord[] = [],
): Wanted {
  const wanted: Wanted = { slots: new Map(), deliveries: new Map(), finders: [] };
  const cluster = inventory.clusters.get(name);
  const host = name === AWS_CLUSTER ? AWS_HOST : cluster;
  if (!host) return wanted;
  const addSlot = (declaration: SlotDeclaration): void => {
    if (!wanted.slots.has(declaration.name))
      wanted.slots.set(declaration.name, slotOf(context, inventory, declaration, host));
  };

  if (cluster?.managed) addSlot(accessDeclaration(context, inventory, cluster));
  if (inventory.isLeaving(name)) return wanted;
  for (const declaration of inventory.config.credentials.values()) {
    if (cluster ? declaration.picks?.(cluster) : !declaration.picks) addSlot(declaration);
  }
  const listing = listingIn(found);
  const choices: FanOut[] = [];
  const deliveries: WantedDelivery[] = [];
  for (const declaration of inventory.config.deliveries) {
    const choice = fanOutOf(context.kinds, declaration);
    for (const source of cluster ? sourcesFor(inventory, declaration, cluster) : []) {
      const one = deliveryOf(context, declaration, host, source, choice && { namespace: 'namespace' });
      if (choice) choices.push(choice);
      for (const delivery of choice && !one.problem ? fanOut(declaration, choice, one, listing) : [one])
        deliveries.push(sparingLogins(inventory, name, delivery));
    }
  }
  wanted.finders = inventory.config.finders.filter(
    ({ finder, picks }) => picks(host) && (finder.section === 'adopt' || cluster?.origin !== 'discovered'),
  );
  if (choices.length > 0) wanted.finders.push(namespaceFinderFor(choices));

  const active = new Set(wanted.finders.map(({ id }) => id));
  for (const object of found.filter(({ finder, deleting }) => active.has(finder) && !deleting)) {
    if (object.credential) addSlot(object.credential);
    for (const delivery of object.deliveries ?? []) deliveries.push(foundDeliveryOf(context, delivery, host));
  }
  // Last, since only now are all sources known.
  const sources = copiedSources(context, inventory.config.settings, wanted.slots);
  for (const delivery of deliveries) {
    const spared = sparingSources(sources, delivery);
    if (spared) addDelivery(wanted, spared);
  }
  return wanted;
}
