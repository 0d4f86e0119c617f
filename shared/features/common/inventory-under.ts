import { Inventory, loadInventory } from '../../core/inventory/inventory.ts';
import { withRegistrations } from '../../core/inventory/membership.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { registeredChanges } from './registrations.ts';

/** The fleet as it would be under this configuration, with the clusters that are registered right now. Reads only. */
export async function inventoryUnder(deps: EngineDeps, document?: unknown): Promise<Inventory> {
  const stored = await loadInventory(deps);
  const membership = withRegistrations(stored.membership, await registeredChanges(deps, stored.membership));
  if (document === undefined) return new Inventory(stored.config, stored.applied, membership);
  return new Inventory(deps.compile(document), { document, by: 'cli' }, membership);
}
