import type { Inventory } from '../../core/members/inventory.ts';
import { changeEntry } from '../../core/members/membership.ts';
import { openFleet } from '../../core/members/refresh.ts';
import { closeUnread } from '../../core/members/registrations.ts';
import { loadAllStates } from '../../core/members/states.ts';
import { beginLeaving, dropAdding, loginsOf, newEntry } from '../../core/store/entry.ts';
import type { RemovalOrder } from '../../core/store/membership-record.ts';
import { InputError } from '../../model/errors.ts';
import { AWS_CLUSTER, clusterSecretName, nameBehind } from '../../model/names.ts';
import type { CommandContext } from '../commands/context.ts';
import { awaitDeparture, type Remains } from './depart.ts';
import { preview, withFormers, type LeaveStep, type States } from './leave-preview.ts';
import { registeredCluster, requireNotConfigured } from './registered.ts';

// What `clusters remove` checks, shows and asks before a cluster leaves.

export interface LeaveOptions extends Pick<RemovalOrder, 'keep' | 'abandon'> {
  /** Shown what would be done. Nothing has changed if it gives false. */
  confirm: (steps: LeaveStep[]) => Promise<boolean>;
}

export interface Departure extends Remains {
  state: 'unconfirmed' | 'done' | 'unfinished';
  steps: LeaveStep[];
}

/** The cluster and every hub on the way to it. */
function wayTo(inventory: Inventory, states: States, name: string, seen: string[] = []): string[] {
  const access = (inventory.clusterCalled(name) ?? states.get(name)?.record?.cluster)?.access;
  if (seen.includes(name)) return seen;
  return access?.hub ? wayTo(inventory, states, access.hub.cluster, [...seen, name]) : [...seen, name];
}

function requireNoDependents(inventory: Inventory, states: States, name: string): void {
  const found = Object.entries(inventory.membership.discovered).filter(([key]) => key.startsWith(`${name}#`));
  const discovered = new Set(found.flatMap(([, clusters]) => clusters.map((cluster) => cluster.name)));
  const dependents = [...new Set([...inventory.clusters.keys(), ...states.keys()])].filter(
    (other) =>
      other !== name &&
      (wayTo(inventory, states, other).includes(name) ||
        (discovered.has(other) && inventory.clusters.get(other)?.origin === 'discovered')),
  );
  if (dependents.length === 0) return;
  throw new InputError(
    `${dependents.slice(0, 5).join(', ')} can only be reached through ${name}. Take them out of the configuration, and let \`tokenwheel sweep\` clean up in them first.`,
  );
}

export const UNCONFIRMED = { state: 'unconfirmed', unfinished: [], leftBehind: [] } satisfies Partial<Departure>;

/** Whether something is left of a cluster that is not in the fleet, as after an interrupted add or removal. */
function lingers(inventory: Inventory, states: States, name: string): boolean {
  const { entry, member } = inventory.seats.get(name) ?? {};
  const open = name === entry?.name ? entry.members : [member];
  const busy = open.some((each) => each && (each.spent ?? !['active', 'gone'].includes(each.state)));
  return (
    name !== AWS_CLUSTER &&
    (busy ||
      entry?.adding !== undefined ||
      [...withFormers(inventory, states, [name])].some((other) => states.has(other)))
  );
}

/** Takes a registered cluster out of the fleet, with its slots, and the deliveries that it holds or fills. */
export async function removeCluster(
  context: CommandContext,
  name: string,
  { keep, abandon, confirm }: LeaveOptions,
): Promise<Departure> {
  const { deps, actor } = context;
  // With every other name, since one of them may share this one's access.
  const inventory = await openFleet(deps, { names: [name] });
  const states = await loadAllStates(deps, inventory);
  if (inventory.clusters.has(name) || !lingers(inventory, states, name))
    requireNotConfigured(registeredCluster(inventory, name));
  requireNoDependents(inventory, states, name);
  const steps = await preview(deps, inventory, states, withFormers(inventory, states, [name]), keep);
  if (!(await confirm(steps))) return { ...UNCONFIRMED, steps };
  const { entry: seen = newEntry(nameBehind(name) ?? name), member: only } = inventory.seats.get(name) ?? {};
  const removal = { actor, reason: `${name} was removed`, at: deps.clock.now(), keep, abandon };
  const secret = clusterSecretName(deps.deployment.name, name);
  const unread =
    name === seen.name && !loginsOf(seen).some((login) => login.secret === secret)
      ? await deps.secrets.describe(secret)
      : undefined;
  const recorded = await changeEntry(deps, seen.name, (entry) => {
    // What was shown, and agreed to, is about the cluster that the name led to then.
    if (entry.current !== seen.current) return undefined;
    if (name === entry.name || entry.adding?.target === only?.key) dropAdding(entry, deps.clock.now());
    const members = entry.members.filter(({ key }) => name === entry.name || key === only?.key);
    members.push(...closeUnread(entry, unread, removal.at));
    for (const member of members) beginLeaving(member, removal);
    const keys = members.filter(({ key, state }) => state !== 'gone' || key === entry.current).map(({ key }) => key);
    return { keys, rev: entry.rev };
  });
  if (!recorded) throw new Error(`${name} was changed while this ran, and stays as it now is. Run this again.`);
  // Records that no member answers for are taken down like any former cluster's.
  const leavingIn = (latest: Inventory): Set<string> => {
    // A pass may find that the name has moved, and hand this order on.
    const heirs = latest.seats.get(name)?.entry.members.filter((member) => member.removal?.at === removal.at) ?? [];
    const all = [...recorded.keys, ...heirs.map(({ key }) => key)];
    return new Set(all.length > 0 ? all.map((key) => latest.nameAt(key)) : [name]);
  };
  const outcome = await awaitDeparture(context, leavingIn, removal.reason, { at: removal.at, rev: recorded.rev });
  return { state: outcome.unfinished.length === 0 ? 'done' : 'unfinished', steps, ...outcome };
}
