import { digest, isSameJson } from '../../lib/hash.ts';
import { together } from '../../lib/together.ts';
import { Pending } from '../../model/errors.ts';
import { nameBehind } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Table } from '../../ports/services/table.ts';
import { modifyDocument } from '../store/documents.ts';
import { beginLeaving, memberAt, newEntry } from '../store/entry.ts';
import type { Member, Membership, NameEntry, RemovalOrder } from '../store/membership-record.ts';
import { wake } from '../store/schedule.ts';
import { Inventory, lastInventory, loadInventory, MEMBERSHIP, type Seat } from './inventory.ts';

function affectedBy(before: Inventory, after: Inventory): string[] {
  const names = new Set([...before.clusters.keys(), ...after.clusters.keys()]);
  const changed = [...names].filter(
    (name) => digest(before.clusters.get(name) ?? null) !== digest(after.clusters.get(name) ?? null),
  );
  if (changed.length === 0) return [];
  // A cluster's slots come and go with it, and so do the deliveries that they fill elsewhere.
  const targets = after.config.deliveries.flatMap(({ spec, picks }) => {
    const sources = spec.from === undefined ? undefined : after.config.credentials.get(spec.from)?.picks;
    const concerned = changed.some((name) =>
      [before, after].some((inventory) => {
        const cluster = inventory.clusters.get(name);
        return cluster && sources?.(cluster);
      }),
    );
    return picks && concerned ? after.picked(picks).map(({ name }) => name) : [];
  });
  return [...changed, ...targets];
}

/** The members whose passes have something to do, since they or their names have changed. */
function changedMembers(before: Inventory, after: Inventory): string[] {
  const standing = (seat: Seat | undefined): unknown => seat && [seat.member, seat.entry.current];
  return [...after.seats]
    .filter(
      ([, { member }]) => member.state !== 'adding' && (member.state !== 'active' || (member.spent ?? member.tenure)),
    )
    .filter(([name, seat]) => !isSameJson(standing(seat), standing(before.seats.get(name))))
    .map(([name]) => name);
}

/** A stack writes the new format in its deploy's last step. Until then it must be able to roll back. */
export function awaitsDeploy({ outdated, applied }: Inventory): boolean {
  return outdated && applied?.by === 'stack';
}

/** Writes the inventory in today's format, if it is not. */
export async function migrate(deps: StoreDeps): Promise<void> {
  if ((await loadInventory(deps)).outdated)
    await modifyDocument(deps, MEMBERSHIP, (stored) => stored ?? { discovered: {} });
}

/** The inventory, for whoever is about to write to it or to a cluster's records. */
export async function writableInventory(deps: StoreDeps): Promise<Inventory> {
  const inventory = await loadInventory(deps);
  if (awaitsDeploy(inventory))
    throw new Error(
      'the stack has not finished its upgrade to this version of tokenwheel. Run `cdk deploy` to its end, or use the version that is deployed.',
    );
  if (!inventory.outdated) return inventory;
  await migrate(deps);
  return loadInventory(deps);
}

type Change = (membership: Membership) => void;

async function writeAll(deps: StoreDeps, changes: readonly Change[]): Promise<string[]> {
  if (lastInventory(deps)?.outdated !== false) await writableInventory(deps);
  // A try that finds nothing to change may follow one that landed, so each counts.
  const tries: [before: Membership, after: Membership][] = [];
  const [{ config, applied }] = await Promise.all([
    loadInventory(deps),
    modifyDocument(deps, MEMBERSHIP, (membership = { discovered: {} }) => {
      tries.push([structuredClone(membership), membership]);
      for (const change of changes) change(membership);
      return membership;
    }),
  ]);
  const concerned = tries.flatMap(([was, is]) => {
    const [before, after] = [new Inventory(config, applied, was), new Inventory(config, applied, is)];
    return [...affectedBy(before, after), ...changedMembers(before, after)];
  });
  const affected = [...new Set(concerned)];
  await wake(deps, affected);
  return affected;
}

const writers = new WeakMap<Table, (job: [StoreDeps, Change]) => Promise<string[]>>();

/**
 * Edits the inventory in place, by compare-and-swap, and wakes those concerned. Gives their names. Changes that one
 * process makes side by side share a write, so `change` must not throw.
 */
export function changeMembership(deps: StoreDeps, change: Change): Promise<string[]> {
  const write =
    writers.get(deps.table) ??
    together((jobs: [StoreDeps, Change][]) =>
      writeAll(
        jobs[0]?.[0] ?? deps,
        jobs.map(([, each]) => each),
      ),
    );
  writers.set(deps.table, write);
  return write([deps, change]);
}

/** A name that `change` leaves as it found it gets no entry. */
export function editEntry<T>(entries: NameEntry[], name: string, change: (entry: NameEntry) => T): T {
  const stored = entries.find((entry) => entry.name === name);
  const entry = stored ?? newEntry(name);
  const result = change(entry);
  if (!stored && !isSameJson(entry, newEntry(name))) entries.push(entry);
  return result;
}

/** The same for one name. Gives what `change` did. */
export async function changeEntry<T>(
  deps: StoreDeps,
  name: string,
  change: (entry: NameEntry, membership: Membership) => T,
): Promise<T> {
  let outcome = undefined as { result: T } | undefined;
  await changeMembership(deps, (membership) => {
    outcome = membership.entries && {
      result: editEntry(membership.entries, name, (entry) => change(entry, membership)),
    };
  });
  if (!outcome) throw new Pending('the table is new, and its clusters have not been recovered yet. Try again.');
  return outcome.result;
}

function isOpenFormer(member: Member | undefined): boolean {
  return member?.state === 'retired' || (member?.state === 'leaving' && member.retiredAt !== undefined);
}

/** Has those among these clusters that are former ones cleaned up now, and not by the sweep. Gives their names. */
export async function hurryFormers(
  deps: StoreDeps,
  { seats }: Inventory,
  names: readonly string[],
  removal: RemovalOrder,
): Promise<string[]> {
  const retired = names.filter((name) => nameBehind(name) !== undefined && isOpenFormer(seats.get(name)?.member));
  await Promise.all(
    retired.map((name) =>
      changeEntry(deps, nameBehind(name) ?? name, (entry) => {
        const member = memberAt(entry, seats.get(name)?.member.key ?? '');
        if (member && isOpenFormer(member)) beginLeaving(member, { ...member.removal, ...removal });
      }),
    ),
  );
  return retired;
}
