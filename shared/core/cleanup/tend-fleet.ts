// What the pass of `@aws` does for the inventory.
import { isSameJson } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import { DAY } from '../../model/duration.ts';
import { type Inventory, loadInventory } from '../members/inventory.ts';
import { changeMembership } from '../members/membership.ts';
import { adoptStrayLogins } from '../members/recovery.ts';
import { refreshRegistered } from '../members/refresh.ts';
import { writeTags } from '../members/registrations.ts';
import type { PassActor } from '../pass/roles.ts';
import type { NameEntry, Member } from '../store/membership-record.ts';
import { loadSchedules } from '../store/schedule.ts';

/** A member that has gone is remembered for this long, so that the sweep finds what a late worker wrote under its name. */
const REMEMBERED_FOR = DAY;

/** The entry without what need no longer be remembered. */
function pruned(entry: NameEntry, before: number): NameEntry[] {
  const isForgotten = ({ goneAt = Infinity }: Member): boolean => goneAt < before;
  // The first member's key is the name, which must not pass for the records of a later one.
  const members = entry.members.filter(
    (member) => !isForgotten(member) || member.key === entry.name || member.key === entry.current,
  );
  const isIdle = (member: Member): boolean =>
    isForgotten(member) || (member.key === entry.name && member.state === 'active' && !member.login && !member.spent);
  return members.every(isIdle) && !entry.adding && Math.max(entry.rev, entry.acceptedAt ?? 0) < before
    ? []
    : [{ ...entry, members }];
}

/** The members that have work left, whether or not they are in the fleet. */
export function unsettledIn({ seats }: Inventory): string[] {
  return [...seats]
    .filter(
      ([name, { entry, member }]) =>
        ['retired', 'leaving', 'closing'].includes(member.state) ||
        member.spent !== undefined ||
        (name === entry.name && entry.adding),
    )
    .map(([name]) => name);
}

export async function tendFleet(pass: PassActor): Promise<void> {
  const { deps, agenda } = pass;
  const woken = await refreshRegistered(deps, {
    names: agenda.requests.flatMap(({ registrations = [] }) => registrations),
    patience: 0,
    sweeping: agenda.sweeping,
    inventory: pass.inventory,
  });
  const [inventory, scheduled] = await Promise.all([loadInventory(deps), loadSchedules(deps)]);
  const { entries } = inventory.membership;
  for (const name of [
    ...(woken ?? []),
    ...[...inventory.names, ...unsettledIn(inventory)].filter((cluster) => !scheduled.has(cluster)),
  ])
    pass.wake(name);
  for (const entry of entries?.filter(({ unwritten }) => unwritten) ?? []) {
    await writeTags(deps, entry, pass.settings.settle).catch((error: unknown) => {
      deps.log.warn("a registration's tags were not written", {
        cluster: entry.name,
        reason: loggedReason(deps.log, error),
      });
    });
  }
  if (!entries || !agenda.sweeping) return;
  // Safeguard: the sweep finds a login that no entry names.
  await adoptStrayLogins(deps, inventory);
  const prune = (all: readonly NameEntry[]): NameEntry[] =>
    all.flatMap((entry) => pruned(entry, pass.now() - REMEMBERED_FOR));
  if (!isSameJson(prune(entries), entries))
    await changeMembership(deps, (membership) => void (membership.entries &&= prune(membership.entries)));
}
