import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Membership } from '../store/records.ts';
import { loadInventory } from './inventory.ts';
import {
  changeMembership,
  differences,
  listRegistrations,
  withRegistrations,
  type Registrations,
} from './membership.ts';

/** How Secrets Manager's registered clusters differ from the inventory. Reads only. */
export async function registeredChanges(deps: EngineDeps, membership: Membership): Promise<Registrations> {
  return differences(deps, membership, await listRegistrations(deps));
}

/** Changes what is known first hand, after making sure that the registered clusters have been listed once. */
export async function changeRegistered(
  deps: EngineDeps,
  change: (membership: Membership) => Membership,
): Promise<string[]> {
  const { membership } = await loadInventory(deps);
  const others = membership.registered ? undefined : await registeredChanges(deps, membership);
  return changeMembership(deps, (stored) =>
    change(others && !stored.registered ? withRegistrations(stored, others) : stored),
  );
}

export function recordRegistered(deps: EngineDeps, changes: Registrations): Promise<string[]> {
  return changeRegistered(deps, (stored) => withRegistrations(stored, changes));
}
