import { recoverFormers } from '../../core/members/formers.ts';
import { inventoryUnder } from '../../core/members/inventory-under.ts';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import {
  changeMembership,
  describeRegistered,
  listing,
  registeredBy,
  withRegistrations,
} from '../../core/members/membership.ts';
import { changeRegistered } from '../../core/members/registrations.ts';
import { loadAllStates } from '../../core/store/state.ts';
import { InputError } from '../../model/errors.ts';
import { AWS_CLUSTER, clusterSecretName } from '../../model/names.ts';
import type { CommandContext } from '../commands/context.ts';
import { depart, forget, wayTo, type DepartOptions, type Remains } from './depart.ts';
import { describeRegistration } from './leave-access.ts';
import { preview, withFormers, type LeaveStep, type States } from './leave-preview.ts';
import { registeredCluster, requireNotConfigured } from './registered.ts';

// What `clusters remove` checks, shows and asks before a cluster departs, and what it clears after.

export interface LeaveOptions extends DepartOptions {
  /** Shown what would be done. Nothing has changed if it gives false. */
  confirm: (steps: LeaveStep[]) => Promise<boolean>;
}

export interface Departure extends Remains {
  state: 'unconfirmed' | 'done' | 'unfinished';
  steps: LeaveStep[];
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

/** Takes a registered cluster out of the fleet, with its slots, and the deliveries that it holds or fills. */
export async function removeCluster(context: CommandContext, name: string, options: LeaveOptions): Promise<Departure> {
  const { deps } = context;
  const [inventory, states] = await Promise.all([inventoryUnder(deps), loadAllStates(deps)]);
  const restored = inventory.membership.restoring?.includes(name)
    ? registeredBy(await describeRegistration(deps, name), deps.deployment.name)
    : undefined;
  // One that is out of the fleet may still have things to clean up or to give up, as after an interrupted removal.
  const departed =
    !(await loadInventory(deps)).clusters.has(name) && !inventory.clusters.has(name) && name !== AWS_CLUSTER;
  const lingers = [...withFormers(states, new Set([name]))].some((other) => states.has(other));
  const cluster =
    restored ??
    (departed && lingers && !(await describeRegistered(deps, [name])).get(name)
      ? undefined
      : requireNotConfigured(await registeredCluster(deps, name)));
  requireNoDependents(inventory, states, name);
  const leaving = new Set([name]);
  const steps = await preview(deps, inventory, states, leaving, options.keep);
  if (!(await options.confirm(steps))) return { ...UNCONFIRMED, steps };

  const reason = `${name} was removed`;
  // With --keep in the same write, so that no sweep can find it leaving and not know.
  await changeRegistered(deps, ({ keeping, restoring, ...rest }) => {
    const membership = {
      ...rest,
      // Safeguard: --keep survives a kill.
      keeping: listing(keeping, name, options.keep === true),
      // A `clusters add` that was cut off may have restored its secret, which has to go again.
      restoring: cluster ? listing(restoring, name, false) : restoring,
    };
    return cluster ? withRegistrations(membership, new Map([[name, { ...cluster, leaving: true }]])) : membership;
  });
  // A `clusters add` that was cut off may have saved a former login, of which the table knows nothing yet.
  await recoverFormers(deps, await deps.secrets.list({ prefix: clusterSecretName(deps.deployment.name, `${name}@`) }));
  const outcome = await depart(context, leaving, options, reason);
  await forget(context, leaving, reason, options);
  const done = outcome.unfinished.length === 0;
  if (done)
    await changeMembership(deps, (membership) => ({
      ...membership,
      keeping: listing(membership.keeping, name, false),
    }));
  return { state: done ? 'done' : 'unfinished', steps, ...outcome };
}
