// How a member leaves. Only its own pass takes anything down, and the way in goes last.
import { groupBy } from '../../lib/group.ts';
import { isSameJson } from '../../lib/hash.ts';
import { MINUTE } from '../../model/duration.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER, nameBehind } from '../../model/names.ts';
import type { Inventory } from '../members/inventory.ts';
import { isLoginSecret } from '../members/login-secret.ts';
import { changeEntry } from '../members/membership.ts';
import { lookAgainAt } from '../members/refresh.ts';
import { type Attempt, tryStep } from '../pass/progress.ts';
import type { Reachability } from '../pass/reachability.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import { close, dropAdding, isClosed, memberAt } from '../store/entry.ts';
import type { Member } from '../store/membership-record.ts';
import type { ReadonlyState } from '../store/state.ts';
import { endSpentLogins } from './spent-logins.ts';

/** An add that has not finished by then has been killed, or fails when it goes on. */
export const LONGEST_ADD = 15 * MINUTE;

/** Stranded values are only listed until they expire, which needs no way in. */
function isEmpty({ slots, deliveries }: ReadonlyState): boolean {
  return (
    deliveries.size === 0 &&
    slots.entries().every(([credential, { removal }]) => credential === ACCESS_CREDENTIAL || removal?.stranded)
  );
}

/** A cluster that is still being emptied, and whose kubeconfig is in this one. */
export function dependentOf(inventory: Inventory, hub: string): string | undefined {
  const dependents = inventory.once(dependentOf, () => {
    const names = [...inventory.clusters.keys(), ...inventory.seats.keys()].filter(
      (name) => inventory.seats.get(name)?.member.state !== 'gone',
    );
    return groupBy(names, (name) => inventory.clusterCalled(name)?.access.hub?.cluster ?? '');
  });
  return dependents.get(hub)?.find((name) => name !== hub);
}

/** Whether nothing more is to come of it. One that was only found may have more than its records say. */
function isFinished(pass: PassReader, reachability: Reachability): boolean {
  const { inventory, name, state, settings } = pass;
  const { foundBy } = pass.seat.member;
  const removal = inventory.removalOf(name);
  if (name === AWS_CLUSTER || !isEmpty(state) || (!removal && state.retiredAt === undefined)) return false;
  if (removal?.abandon || (foundBy && reachability === 'lost')) return true;
  if (foundBy === 'recovery' && !state.record?.recovered && !inventory.membership.uninstall) return false;
  if (!removal) return !foundBy || pass.now() >= (state.retiredAt ?? 0) + settings.removeAfter;
  return !inventory.membership.uninstall || dependentOf(inventory, name) === undefined;
}

/** False if adopted objects may still have our finalizers, and can be reached later. */
async function releaseAdopted(pass: PassActor, reachability: Reachability): Promise<boolean> {
  const { inventory, cluster, name } = pass;
  const claiming = inventory.config.finders.filter(
    ({ finder, picks }) => finder.release && cluster && picks({ ...cluster, name: pass.markedName }),
  );
  const attempt: Attempt = {};
  if (reachability === 'reached') {
    await tryStep(pass, attempt, async () => {
      for (const { finder, spec } of claiming) await finder.release?.(pass.context, spec);
    });
  }
  const silent = claiming.length > 0 && reachability === 'silent' && inventory.clusters.has(name);
  if (attempt.failed)
    pass.deps.log.warn('adopted objects were not released', { cluster: name, reason: attempt.failed });
  return !(silent || attempt.failed || attempt.waiting) || inventory.removalOf(name)?.abandon === true;
}

/**
 * Drops what a late pass has written for a member that has gone, or that a new table never had. Its logins have been
 * ended or are another member's, and what `--keep` has left is no longer ours to remove.
 */
export function dropLateRecords({ inventory, name, cluster, seat: { member }, state }: PassWriter): void {
  const isUnknown = state.retiredAt !== undefined && inventory.membership.entries && !inventory.seats.has(name);
  if (!isUnknown && (member.state !== 'gone' || cluster)) return;
  for (const [credential, { removal }] of state.slots.entries())
    if (credential === ACCESS_CREDENTIAL || (member.removal?.keep && !removal)) state.slots.delete(credential);
}

/** Moves the member on as far as it can go now. Gives it as it then is. */
export async function depart(pass: PassWriter, reachability: Reachability | undefined): Promise<Member> {
  const { deps, inventory, name, seat, cluster } = pass;
  const { key, state } = seat.member;
  if (name === AWS_CLUSTER || !inventory.membership.entries || state === 'adding' || !pass.hasTime())
    return seat.member;
  const expired = seat.entry.name === name && pass.now() > (seat.entry.adding?.login.since ?? Infinity) + LONGEST_ADD;
  const declared =
    (state === 'leaving' || state === 'gone') && inventory.clusters.has(name) && !inventory.isLeaving(name);
  const known = inventory.seats.has(name) || nameBehind(name) === undefined;
  const closing =
    known &&
    reachability &&
    !isClosed(seat.member) &&
    isFinished(pass, reachability) &&
    (await releaseAdopted(pass, reachability));
  let { member } = seat;
  // The next pass then finds the killed add's token, or where its registration now leads.
  if (expired) pass.wake(name);
  const access = expired ? pass.state.slots.get(ACCESS_CREDENTIAL) : undefined;
  if (access) pass.state.slots.set(ACCESS_CREDENTIAL, { ...access, pendingAt: 0 });
  if (expired || declared || closing) {
    // What has been cleared could not be checked again without a way in.
    await pass.saveHistory();
    await pass.state.commit();
    member = await changeEntry(deps, seat.entry.name, (entry, { uninstall }) => {
      const latest = memberAt(entry, key);
      if (!latest) return member;
      if (expired && entry.adding?.rev === seat.entry.adding?.rev) dropAdding(entry, pass.now());
      // Safeguard: a member closes only if the inventory still says so.
      const unchanged =
        latest.state === state &&
        latest.tenure === member.tenure &&
        isSameJson(latest.login, member.login) &&
        entry.adding?.target !== key;
      if (unchanged && declared)
        Object.assign(latest, { state: 'active', removal: undefined, goneAt: undefined, leftBehind: undefined });
      else if (unchanged && closing && (state !== 'active' || uninstall)) {
        // A former cluster's login may be in a secret that is not its alone.
        if (
          latest.key !== entry.current &&
          !latest.login?.own &&
          !isLoginSecret(deps.deployment, latest.login?.secret ?? '')
        )
          latest.login = undefined;
        close(entry, Object.assign(latest, { cluster, removal: inventory.removalOf(name) }), pass.now());
      }
      return structuredClone(latest);
    });
  }
  // What another tool registered meanwhile was not read while the add had the name.
  if (expired) await lookAgainAt(deps, pass.now(), [seat.entry.name]);
  // An add has been here since this pass connected, and has woken the next.
  if (!isClosed(member) && !isSameJson(member.login, seat.member.login)) return member;
  member = await endSpentLogins(pass, member, reachability === 'reached');
  if (member.state !== 'gone' || state === 'gone') return member;
  if (seat.entry.name === name && (seat.member.login ?? seat.member.cluster?.origin === 'registered'))
    pass.note({
      actor: member.removal?.actor ?? SCHEDULE_ACTOR,
      action: 'unregistered',
      reason: member.removal?.reason ?? 'it has left the fleet',
    });
  // Its name may owe a revocation until now, and its hub has waited for it.
  for (const other of [pass.markedName, cluster?.access.hub?.cluster])
    if (other !== undefined && other !== name && inventory.clusters.has(other)) pass.wake(other);
  return member;
}
