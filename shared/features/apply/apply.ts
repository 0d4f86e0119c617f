import { appendHistory, eventAt } from '../../core/history/history.ts';
import { CONFIGURATION, loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder, refreshRegistered } from '../../core/members/refresh.ts';
import { modifyDocument } from '../../core/store/documents.ts';
import type { Applied } from '../../core/store/records.ts';
import { loadSchedules, wake } from '../../core/store/schedule.ts';
import { digest, isSameJson } from '../../lib/hash.ts';
import { timestamp } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { changesBetween, tallyOf } from './changes.ts';

function noteApplied(deps: StoreDeps, actor: string, before: unknown, after: unknown): Promise<void> {
  const changes = changesBetween(deps.kinds, before, after);
  const tally = tallyOf(changes);
  const events = [
    { action: 'applied', reason: `configuration ${digest(after)}${tally && `: ${tally}`}` },
    ...changes.map(({ how, text, ...subject }) => ({ action: 'configured', ...subject, reason: text })),
  ];
  const now = deps.clock.now();
  return appendHistory(
    deps,
    events.map((event) => eventAt(now, { actor, ...event })),
    deps.compile(after).settings.historyRetention,
  );
}

/** Makes a valid configuration the one in force, and every cluster due. False if it was in force already. */
export async function storeConfiguration(
  deps: StoreDeps,
  applied: Applied,
  actor: string,
  force: boolean = false,
): Promise<boolean> {
  const { at = deps.clock.now() } = applied;
  let changed = false as boolean;
  let before: unknown;
  await modifyDocument(deps, CONFIGURATION, (stored) => {
    if (stored?.by === 'stack' && applied.by !== 'stack' && !force) {
      throw new InputError(
        "a stack holds the configuration. Change it there and run `cdk deploy`, or add --force, which lasts until a deploy changes the stack's configuration.",
      );
    }
    before = stored?.document;
    const by = stored?.by === 'stack' ? stored.by : applied.by;
    changed = !stored || stored.by !== by || JSON.stringify(stored.document) !== JSON.stringify(applied.document);
    // A time that is still to come is another machine's clock, not a later command.
    const overtaken =
      applied.by === 'cli' && stored?.at !== undefined && stored.at > at && stored.at <= deps.clock.now();
    if (!overtaken) return { ...applied, by, at };
    if (!changed) return stored;
    throw new Error(
      `another configuration was applied at ${timestamp(stored.at ?? at)}, after this command began, and is still the current one. To replace it, run this again.`,
    );
  });
  const [{ names }, scheduled] = await Promise.all([
    loadInventory(deps),
    loadSchedules(deps),
    changed ? noteApplied(deps, actor, before, applied.document) : undefined,
  ]);
  // Also when nothing changed: an earlier attempt may have stopped just here.
  await wake(deps, [...names, ...scheduled.keys()], { listed: scheduled });
  return changed;
}

export interface ApplyOptions {
  force?: boolean | undefined;
  /** When the command began. Of two at once, the later one's configuration stands. */
  startedAt?: number | undefined;
  /** Is given the fleet as it would be, and as it is. It throws if the configuration does not fit. */
  vet?: ((inventory: Inventory, current: Inventory) => Promise<void> | void) | undefined;
}

export async function apply(
  { deps, actor }: CommandContext,
  document: unknown,
  { force, vet, startedAt = deps.clock.now() }: ApplyOptions = {},
): Promise<{ changed: boolean }> {
  const current = await loadInventory(deps);
  const inventory = await inventoryUnder(deps, document, current);
  await vet?.(inventory, current);
  const changed = await storeConfiguration(deps, { document, by: 'cli', at: startedAt }, actor, force);
  // Only if that look has found something to take in.
  if (!isSameJson(inventory.membership, current.membership) || current.outdated) await refreshRegistered(deps);
  return { changed };
}
