import { inventoryUnder } from '../../core/members/inventory-under.ts';
import { CONFIGURATION, loadInventory } from '../../core/members/inventory.ts';
import { changeMembership, refreshRegistered } from '../../core/members/membership.ts';
import { deleteDocument } from '../../core/store/documents.ts';
import { loadAllStates } from '../../core/store/state.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import { depart, forget } from '../clusters/depart.ts';
import { describeRegistration } from '../clusters/leave-access.ts';
import { preview } from '../clusters/leave-preview.ts';
import { UNCONFIRMED, type Departure, type LeaveOptions } from '../clusters/remove.ts';
import type { CommandContext } from '../commands/context.ts';
import { note } from '../history/history.ts';
import { admitOffers } from '../join/admit.ts';
import { deleteJoinToken, loadJoinTokens } from '../join/store.ts';
import { clearTrialsJob } from '../selftest/leftovers.ts';

/** Takes every cluster out, and then the configuration. The table, with its history, stays. */
export async function uninstall(context: CommandContext, options: LeaveOptions): Promise<Departure> {
  const { deps } = context;
  const [inventory, states] = await Promise.all([inventoryUnder(deps), loadAllStates(deps)]);
  for (const name of inventory.membership.restoring ?? []) await describeRegistration(deps, name);
  const steps = await preview(deps, inventory, states, new Set([...inventory.names, ...states.keys()]), options.keep);
  if (!(await options.confirm(steps))) return { ...UNCONFIRMED, steps };

  const reason = 'tokenwheel was uninstalled';
  const keeping = options.keep ? [...new Set([...inventory.names, ...states.keys()])] : undefined;
  await changeMembership(deps, (membership) => ({ ...membership, closing: true, keeping, restoring: undefined }));
  for (const { id } of await loadJoinTokens(deps)) await deleteJoinToken(deps, id);
  await admitOffers(deps);
  await clearTrialsJob.run(context, null);
  await refreshRegistered(deps);
  const leaving = new Set([
    AWS_CLUSTER,
    ...(await loadInventory(deps)).clusters.keys(),
    ...(await loadAllStates(deps)).keys(),
  ]);
  const outcome = await depart(context, leaving, options, reason);
  const done = outcome.unfinished.length === 0;
  if (done) {
    await deleteDocument(deps, CONFIGURATION);
    await changeMembership(deps, ({ registered }) => ({ registered, discovered: {} }));
    await note(context, { action: 'uninstalled', reason: 'asked to' });
  }
  await forget(context, leaving, reason, options);
  return { state: done ? 'done' : 'unfinished', steps, ...outcome };
}
