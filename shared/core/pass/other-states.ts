import { loadState } from '../members/states.ts';
import type { ReadonlyState } from '../store/state.ts';
import type { PassReader } from './roles.ts';

/** A cluster's records: another's as this pass first read them. */
export function stateIn(pass: PassReader, cluster: string): Promise<ReadonlyState> {
  return cluster === pass.name
    ? Promise.resolve(pass.state)
    : pass.context.once(`state ${cluster}`, () => loadState(pass.deps, cluster, pass.inventory));
}
