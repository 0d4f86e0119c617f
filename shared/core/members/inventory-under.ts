import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import { Inventory, loadInventory } from './inventory.ts';
import { withRegistrations } from './membership.ts';
import { registeredChanges } from './registrations.ts';

/** The same clusters under another configuration, if one is given. */
export function withDocument(deps: StoreDeps, current: Inventory, document: unknown): Inventory {
  if (document === undefined) return current;
  return new Inventory(deps.compile(document), { document, by: current.applied?.by ?? 'cli' }, current.membership);
}

/** The fleet as it would be under this configuration, with the clusters that are registered right now. Reads only. */
export async function inventoryUnder(deps: EngineDeps, document?: unknown): Promise<Inventory> {
  const stored = await loadInventory(deps);
  const membership = withRegistrations(stored.membership, await registeredChanges(deps, stored.membership));
  return withDocument(deps, new Inventory(stored.config, stored.applied, membership), document);
}
