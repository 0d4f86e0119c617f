import { digest } from '../../lib/hash.ts';
import type { Inventory } from '../members/inventory.ts';
import { loadAllStates, loadState } from '../members/states.ts';
import type { ReadonlyState } from '../store/state.ts';
import type { PassReader } from './roles.ts';

/** Every cluster's records, as this pass first read them with these names in the fleet. */
export function allStatesIn(
  { deps, context }: PassReader,
  inventory: Inventory,
): Promise<ReadonlyMap<string, ReadonlyState>> {
  return context.once(`states of ${digestOfNames(inventory)}`, () => loadAllStates(deps, inventory));
}

export function digestOfNames(inventory: Inventory): string {
  return inventory.once(digestOfNames, () => digest(inventory.names));
}

/** A cluster's records: another's as this pass first read them. */
export function stateIn(pass: PassReader, cluster: string): Promise<ReadonlyState> {
  return cluster === pass.name
    ? Promise.resolve(pass.state)
    : pass.context.once(`state ${cluster}`, () => loadState(pass.deps, cluster, pass.inventory));
}
