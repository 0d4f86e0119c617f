import { SCHEDULE_ACTOR } from '../../model/history.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { loadInventory } from '../members/inventory.ts';
import { submitRequests } from '../store/requests.ts';

/**
 * A write of a worker that was frozen may have landed on what its successor had just seen to be in order, so a pass is
 * to look again. After an uninstall none will, so the worker deletes the mirrors that it has created itself.
 */
export async function afterThaw(deps: EngineDeps, name: string, createdMirrors: readonly string[]): Promise<void> {
  const { applied, names, membership } = await loadInventory(deps);
  const ended = membership.uninstall ?? (applied ? undefined : membership.uninstalled);
  if (ended && !ended.keep) await Promise.allSettled(createdMirrors.map((arn) => deps.secrets.remove(arn)));
  if (!applied || !names.includes(name)) return;
  const why = { actor: SCHEDULE_ACTOR, reason: 'a worker outlived its lease' };
  await submitRequests(deps, new Map([[name, { id: 'thawed', at: deps.clock.now(), ...why, action: 'sync' }]]));
}
