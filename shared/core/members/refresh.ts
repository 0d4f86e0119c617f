// Keeping the inventory up with Secrets Manager: recovery for a new table, and other tools' registrations after that.
import { HOUR, SECOND, timestamp } from '../../model/duration.ts';
import { Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Request } from '../store/records.ts';
import { submitRequests } from '../store/requests.ts';
import { Inventory, loadInventory, withDocument } from './inventory.ts';
import { spendLateRegistrations } from './late-registrations.ts';
import { changeMembership, writableInventory } from './membership.ts';
import { hadEarlierTable, recoveredEntries, searchSecrets } from './recovery.ts';
import { applyReading, countsFrom, readRegistrations } from './registrations.ts';

/** A command waits this long for a recovery, rather than send someone away. */
const WORTH_WAITING = 30 * SECOND;

export function recoveryText(at: number): string {
  return `the table is new. Its registered clusters are recovered from Secrets Manager at ${timestamp(at)}, once no read there can be stale. Run \`tokenwheel run\` then.`;
}

/** For a command that would otherwise take an empty fleet for an answer. */
export function requireRecovered({ recoveryAt }: Inventory): void {
  if (recoveryAt !== undefined) throw new Pending(recoveryText(recoveryAt));
}

export function lookAgainAt(deps: EngineDeps, notBefore: number, registrations: string[]): Promise<void> {
  const request: Request = {
    id: 'registrations',
    at: deps.clock.now(),
    actor: SCHEDULE_ACTOR,
    reason: 'to read kubeconfig secrets again',
    action: 'sync',
    notBefore,
    registrations,
  };
  return submitRequests(deps, new Map([[AWS_CLUSTER, request]]));
}

async function recover(deps: EngineDeps, inventory: Inventory, patience: number): Promise<string[]> {
  const { recoveryAt } = inventory;
  const wait = (recoveryAt ?? 0) - deps.clock.now();
  if (recoveryAt !== undefined && wait > patience) return lookAgainAt(deps, recoveryAt, []).then(() => []);
  if (wait > 0) await deps.clock.sleep(wait);
  const heads = await searchSecrets(deps);
  if (recoveryAt === undefined && (await hadEarlierTable(deps, inventory, heads))) {
    await changeMembership(deps, (membership) => void (membership.foundNewAt ??= deps.clock.now()));
    const next = await loadInventory(deps);
    return next.recoveryAt === undefined ? [] : recover(deps, next, patience);
  }
  const entries = await recoveredEntries(deps, inventory, heads);
  return changeMembership(deps, (membership) => {
    if (membership.foundNewAt !== inventory.membership.foundNewAt || membership.entries) return;
    Object.assign(membership, { entries: structuredClone(entries), bornAt: membership.foundNewAt ?? deps.clock.now() });
  });
}

export interface Refresh {
  /** The names whose secrets to look at in any case. */
  names?: readonly string[];
  /** Whether to look for others. */
  listing?: boolean;
  /** Whether to look among those for one that a held-up `--as-is` has made. */
  sweeping?: boolean;
  patience?: number;
  /** From `writableInventory`, if the caller has just read it. */
  inventory?: Inventory;
}

/** Takes in what other tools have registered. Gives the clusters that it woke, unless there was nothing. */
export async function refreshRegistered(
  deps: EngineDeps,
  { names = [], listing = true, sweeping = false, patience = WORTH_WAITING, inventory: given }: Refresh = {},
): Promise<string[] | undefined> {
  const inventory = given ?? (await writableInventory(deps));
  if (!inventory.membership.entries) return recover(deps, inventory, patience);
  const reading = await readRegistrations(deps, inventory, names, listing);
  if (sweeping) await spendLateRegistrations(deps, reading);
  const early = [...reading.changes.keys()].filter((name) => reading.at < countsFrom(inventory, name));
  if (early.length > 0) await lookAgainAt(deps, Math.min(...early.map((name) => countsFrom(inventory, name))), early);
  if (early.length === reading.changes.size) return undefined;
  return changeMembership(deps, ({ entries = [], bornAt }) => {
    // A name that was removed meanwhile has no entry to say so in a new table, or once it has been forgotten.
    if (bornAt === inventory.membership.bornAt && deps.clock.now() < reading.at + HOUR)
      applyReading(entries, reading, deps.clock.now());
  });
}

/** The inventory, once that has been done. */
export async function refreshedFleet(deps: EngineDeps, refresh?: Refresh): Promise<Inventory> {
  const inventory = await writableInventory(deps);
  return (await refreshRegistered(deps, { ...refresh, inventory })) ? loadInventory(deps) : inventory;
}

/** The inventory for a command that is about to change it. */
export async function openFleet(deps: EngineDeps, refresh?: Refresh): Promise<Inventory> {
  const inventory = await refreshedFleet(deps, refresh);
  if (inventory.membership.entries) return inventory;
  throw new Pending(recoveryText(inventory.recoveryAt ?? deps.clock.now()));
}

/** The fleet as it would be under this configuration, with the clusters that are registered right now. Reads only. */
export async function inventoryUnder(deps: EngineDeps, document?: unknown, given?: Inventory): Promise<Inventory> {
  const stored = given ?? (await loadInventory(deps));
  const { config, applied, membership } = stored;
  const entries =
    structuredClone(membership.entries) ?? (await recoveredEntries(deps, stored, await searchSecrets(deps)));
  if (membership.entries) applyReading(entries, await readRegistrations(deps, stored, [], true), deps.clock.now());
  return withDocument(deps, new Inventory(config, applied, { ...membership, entries }), document);
}
