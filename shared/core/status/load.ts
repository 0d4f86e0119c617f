import type { Status } from '../../model/status.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { allLeftovers, decideRemoval, heldAtLastSweep } from '../cleanup/sweep.ts';
import { loadInventory } from '../members/inventory.ts';
import { loadAllRequests } from '../store/requests.ts';
import { loadEach, WORTH_READING_ALL } from '../store/rows.ts';
import { loadSchedules } from '../store/schedule.ts';
import { ClusterState, loadAllStates, loadState } from '../store/state.ts';
import { statusOf, type Records } from './fleet.ts';

export function loadStates(deps: StoreDeps, clusters?: readonly string[]): Promise<Map<string, ClusterState>> {
  if (!clusters || clusters.length > WORTH_READING_ALL) return loadAllStates(deps);
  return loadEach(clusters, (name) => loadState(deps, name));
}

export async function loadRecords(deps: StoreDeps, clusters?: readonly string[]): Promise<Records> {
  // A pass writes its schedule last, so this order never pairs a fresh check with older records.
  const schedules = await loadSchedules(deps, clusters);
  return { schedules, states: await loadStates(deps, clusters) };
}

/** How everything stands, from the table alone. */
export async function loadStatus(deps: StoreDeps): Promise<Status> {
  // Before the records, into which a pass takes a request before it closes it.
  const requests = await loadAllRequests(deps);
  const [inventory, records, held] = await Promise.all([loadInventory(deps), loadRecords(deps), heldAtLastSweep(deps)]);
  const anyUnwanted = [...records.states.values()].some(({ slots, deliveries }) =>
    [...slots.values(), ...deliveries.values()].some(({ unwantedSince }) => unwantedSince !== undefined),
  );
  const leftovers = held > 0 || anyUnwanted ? allLeftovers(deps, inventory, records.states) : [];
  // Counted afresh, since the edit that the sweep balked at may have been undone.
  const decision = decideRemoval(held > 0 ? leftovers : [], inventory.config.settings, deps.clock.now(), false);
  // These are not renewed meanwhile, so they cannot wait for a sweep to be noticed.
  const heldRemovals = new Set([...decision.held, ...leftovers.filter(({ relabelled }) => relabelled)]).size;
  return { ...statusOf(deps, inventory, { ...records, requests }, { leftovers }), heldRemovals };
}
