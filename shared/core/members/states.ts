// Records are kept under a member's key, and asked for by what it is called. Without `inventory`, the present one says which is which.
import type { Row } from '../../ports/services/table.ts';
import { nameBehind } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Member } from '../store/membership-record.ts';
import type { ClusterRecord, SlotKey, SlotRecord } from '../store/records.ts';
import { loadEach, WORTH_READING_ALL } from '../store/rows.ts';
import { ClusterState, readAllRows, type ReadonlyState, readSlot, readState } from '../store/state.ts';
import type { Address } from './address.ts';
import { type Inventory, loadInventory } from './inventory.ts';

export async function loadState(deps: StoreDeps, cluster: string, inventory?: Inventory): Promise<ClusterState> {
  return readState(deps, (inventory ?? (await loadInventory(deps))).homeOf(cluster));
}

export async function loadSlot(
  deps: StoreDeps,
  { cluster, credential }: SlotKey,
  inventory?: Inventory,
): Promise<SlotRecord | undefined> {
  return readSlot(deps, (inventory ?? (await loadInventory(deps))).homeOf(cluster), credential);
}

/** Every cluster that has any record, whether or not it is still in the fleet. */
export async function loadAllStates(
  deps: StoreDeps,
  inventory?: Inventory | Promise<Inventory>,
): Promise<Map<string, ClusterState>> {
  const [fleet, byKey] = await Promise.all([inventory ?? loadInventory(deps), readAllRows(deps)]);
  return statesIn(deps, fleet, byKey);
}

export function statesIn(
  deps: StoreDeps,
  fleet: Inventory,
  byKey: ReadonlyMap<string, Row[]>,
): Map<string, ClusterState> {
  return new Map(
    [...byKey].map(([key, rows]) => [fleet.nameAt(key), new ClusterState(deps, fleet.homeOf(fleet.nameAt(key)), rows)]),
  );
}

/** Of the whole fleet, or of at least these clusters. */
export async function loadStates(
  deps: StoreDeps,
  clusters?: readonly string[],
  inventory?: Inventory | Promise<Inventory>,
): Promise<Map<string, ClusterState>> {
  if (!clusters || clusters.length > WORTH_READING_ALL) return loadAllStates(deps, inventory);
  const fleet = await (inventory ?? loadInventory(deps));
  return loadEach(clusters, (name) => loadState(deps, name, fleet));
}

export function loadFormers(deps: StoreDeps, name: string, inventory: Inventory): Promise<Map<string, ClusterState>> {
  return loadEach(inventory.formersOf(name), (former) => loadState(deps, former, inventory));
}

/** Where a cluster was last seen, by `clusters add` or by a pass, and what it said that it is. */
export function identityOf(
  member: Member | undefined,
  record: ClusterRecord | undefined,
): Address & Pick<Member, 'uid'> {
  const added =
    member?.server !== undefined &&
    (record?.server === undefined || (member.login?.since ?? 0) > (record.login?.since ?? 0));
  const { server, authority, uid } = (added ? member : record) ?? {};
  return { server, authority, uid };
}

/** What the cluster that is called this last said that it is. */
export function uidOf(
  { seats }: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  name: string,
): string | undefined {
  return identityOf(seats.get(name)?.member, states.get(name)?.record).uid;
}

/** Whether these two names are one cluster. `record`: the first one's, if the caller has a later one. */
export function isAlias(
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  cluster: string,
  other: string,
  record: ClusterRecord | undefined = states.get(cluster)?.record,
): boolean {
  if (other === cluster || (inventory.seats.get(cluster)?.member.distinct && other === nameBehind(cluster)))
    return false;
  return record?.uid !== undefined && uidOf(inventory, states, other) === record.uid;
}
