// Which rights a cluster is to have, for one that may not be in the fleet yet.
import { Inventory } from '../../core/members/inventory.ts';
import { uidOf } from '../../core/members/states.ts';
import { currentOf, newEntry } from '../../core/store/entry.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { wantedRights } from '../../core/wanted/grant.ts';
import type { Context } from '../../core/wanted/slots.ts';
import type { Holder } from '../../model/access.ts';
import type { Labels } from '../../model/names.ts';
import type { Right } from '../../model/rights.ts';

/** The fleet once this cluster is registered with just these labels. */
export function withMember({ config, applied, membership }: Inventory, name: string, labels: Labels): Inventory {
  const entry = { ...newEntry(name), labels };
  currentOf(entry).login = { secret: name, since: 0, own: true };
  const entries = [...(membership.entries ?? []).filter((other) => other.name !== name), entry];
  return new Inventory(config, applied, { ...membership, entries });
}

/** For this name and for every other that leads to the same cluster. `seenUid`: what the cluster has just said it is. */
export function rightsFor(
  context: Context,
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  { name, holder, seenUid }: { name: string; holder: Holder; seenUid?: string | undefined },
): Right[] {
  const uid = seenUid ?? uidOf(inventory, states, name);
  const aliases = [...inventory.clusters.keys(), ...states.keys()].filter(
    (other) =>
      uid !== undefined &&
      uidOf(inventory, states, other) === uid &&
      (states.get(other)?.record?.holder ?? holder) === holder,
  );
  const tenants = [...new Set([name, ...aliases])].map((each) => ({ name: each, state: states.get(each) }));
  return wantedRights(context, inventory, holder, tenants);
}

/** For a cluster that joins, which is told of nothing but what its labels call for. Undefined under `full`. */
export function rightsToJoin(
  context: Context,
  inventory: Inventory,
  name: string,
  labels: Labels,
): Right[] | undefined {
  if (inventory.config.settings.rights === 'full') return undefined;
  return wantedRights(context, withMember(inventory, name, labels), 'account', [{ name }]);
}
