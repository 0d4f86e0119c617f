import { CONFIGURATION, type Inventory, loadInventory } from '../../core/members/inventory.ts';
import { changeMembership, editEntry } from '../../core/members/membership.ts';
import { adoptStrayLogins } from '../../core/members/recovery.ts';
import { openFleet } from '../../core/members/refresh.ts';
import { closeUnread } from '../../core/members/registrations.ts';
import { loadAllStates } from '../../core/members/states.ts';
import { deleteDocument } from '../../core/store/documents.ts';
import { currentOf, dropAdding } from '../../core/store/entry.ts';
import { wake } from '../../core/store/schedule.ts';
import { AWS_CLUSTER, clusterSecretName, nameBehind, nameSchema } from '../../model/names.ts';
import { awaitDeparture } from '../clusters/depart.ts';
import { preview, type States } from '../clusters/leave-preview.ts';
import { type Departure, type LeaveOptions, UNCONFIRMED } from '../clusters/remove.ts';
import { type CommandContext, work } from '../commands/context.ts';
import { note } from '../history/history.ts';
import { admitOffers } from '../join/admit.ts';
import { deleteJoinToken, loadJoinTokens } from '../join/store.ts';
import { clearTrialsJob } from '../selftest/leftovers.ts';

function everyCluster(inventory: Inventory, states: States): Set<string> {
  const members = [...inventory.seats].filter(
    ([, { member }]) =>
      member.state !== 'gone' || (member.goneAt ?? 0) >= (inventory.membership.uninstall?.at ?? Infinity),
  );
  return new Set([...inventory.names, ...members.map(([name]) => name), ...states.keys()]);
}

/** Takes every cluster out, and then the configuration. The table, with its history, stays. */
export async function uninstall(context: CommandContext, { keep, abandon, confirm }: LeaveOptions): Promise<Departure> {
  const { deps, actor } = context;
  const inventory = await openFleet(deps);
  const states = await loadAllStates(deps, inventory);
  const steps = await preview(deps, inventory, states, everyCluster(inventory, states), keep);
  if (!(await confirm(steps))) return { ...UNCONFIRMED, steps };
  const removal = { actor, reason: 'tokenwheel was uninstalled', at: deps.clock.now(), keep, abandon };
  const prefix = clusterSecretName(deps.deployment.name, '');
  const registrations = await deps.secrets.list({ prefix });
  await changeMembership(deps, (membership) => {
    const { entries = [] } = membership;
    membership.uninstall = removal;
    for (const entry of entries) dropAdding(entry, removal.at);
    for (const head of registrations) {
      const name = nameSchema.safeParse(head.name.slice(prefix.length)).data;
      if (name) editEntry(entries, name, (entry) => void closeUnread(entry, head, removal.at));
    }
    // The hub of one that has left the fleet must stay until that one has been emptied.
    for (const [name, { record }] of states) {
      if (record?.cluster?.access.hub && !inventory.clusters.has(name) && nameBehind(name) === undefined)
        editEntry(entries, name, (entry) => void (currentOf(entry).cluster = record.cluster));
    }
  });
  for (const { id } of await loadJoinTokens(deps)) await deleteJoinToken(deps, id);
  await admitOffers(deps);
  await clearTrialsJob.run(context, null);
  await adoptStrayLogins(deps, await loadInventory(deps));
  const outcome = await awaitDeparture(context, everyCluster, removal.reason);
  if (outcome.unfinished.length > 0) return { state: 'unfinished', steps, ...outcome };
  await deleteDocument(deps, CONFIGURATION);
  await changeMembership(
    deps,
    (membership) => void Object.assign(membership, { uninstall: undefined, uninstalled: removal, discovered: {} }),
  );
  await note(context, { action: 'uninstalled', reason: 'asked to' });
  // A cluster of the configuration drops its records only now that it is no longer in the fleet.
  const clusters = [...(await loadAllStates(deps)).keys()].filter((name) => name !== AWS_CLUSTER);
  await wake(deps, clusters);
  await work(context, { clusters, isDone: () => Promise.resolve(true) });
  return { state: 'done', steps, ...outcome };
}
