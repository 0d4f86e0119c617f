import type { Status } from '../../model/status.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { allLeftovers, decideRemoval, heldAtLastSweep } from '../cleanup/sweep.ts';
import { type Inventory, loadInventory } from '../members/inventory.ts';
import { loadStates } from '../members/states.ts';
import { loadAllRequests } from '../store/requests.ts';
import { loadSchedules } from '../store/schedule.ts';
import { statusOf, type Records } from './fleet.ts';

/** `after`: another read that must come before the records. */
export async function loadRecords(
  deps: StoreDeps,
  clusters?: readonly string[],
  inventory?: Inventory | Promise<Inventory>,
  after?: Promise<unknown>,
): Promise<Records> {
  // A pass writes its schedule last, so this order never pairs a fresh check with older records.
  const [schedules] = await Promise.all([loadSchedules(deps, clusters), after]);
  return { schedules, states: await loadStates(deps, clusters, inventory) };
}

/** How everything stands, from the table alone. */
export async function loadStatus(deps: StoreDeps): Promise<Status> {
  return (await loadStanding(deps)).status;
}

/** The same, with what it was worked out from. */
export async function loadStanding(
  deps: StoreDeps,
): Promise<{ status: Status; inventory: Inventory; records: Records }> {
  const fleet = loadInventory(deps);
  // Before the records, into which a pass takes a request before it closes it.
  const asked = loadAllRequests(deps);
  const [inventory, requests, records, held] = await Promise.all([
    fleet,
    asked,
    loadRecords(deps, undefined, fleet, asked),
    heldAtLastSweep(deps),
  ]);
  const anyUnwanted = [...records.states.values()].some(({ slots, deliveries }) =>
    [...slots.values(), ...deliveries.values()].some(({ unwantedSince }) => unwantedSince !== undefined),
  );
  const leftovers = held > 0 || anyUnwanted ? allLeftovers(deps, inventory, records.states) : [];
  // Counted afresh, since the edit that the sweep balked at may have been undone.
  const decision = decideRemoval(held > 0 ? leftovers : [], inventory.config.settings, deps.clock.now(), false);
  // These are not renewed meanwhile, so they cannot wait for a sweep to be noticed.
  const heldRemovals = new Set([...decision.held, ...leftovers.filter(({ relabelled }) => relabelled)]).size;
  const status = { ...statusOf(deps, inventory, { ...records, requests }, { leftovers }), heldRemovals };
  return { status, inventory, records };
}
