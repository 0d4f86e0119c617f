import { appendHistory, eventAt } from '../../core/history/history.ts';
import { CONFIGURATION, loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder, refreshRegistered } from '../../core/members/refresh.ts';
import { modifyDocument } from '../../core/store/documents.ts';
import type { Applied } from '../../core/store/records.ts';
import { loadSchedules, wake } from '../../core/store/schedule.ts';
import { digest } from '../../lib/hash.ts';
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
  let changed = false;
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
  if (changed) await noteApplied(deps, actor, before, applied.document);
  // Also when nothing changed: an earlier attempt may have stopped just here.
  await wake(deps, [...(await loadInventory(deps)).names, ...(await loadSchedules(deps)).keys()]);
  return changed;
}

export interface ApplyOptions {
  force?: boolean | undefined;
  /** When the command began. Of two at once, the later one's configuration stands. */
  startedAt?: number | undefined;
  /** Throws if the configuration does not fit the fleet that it would have. */
  vet?: ((inventory: Inventory) => void) | undefined;
}

export async function apply(
  { deps, actor }: CommandContext,
  document: unknown,
  { force, vet, startedAt = deps.clock.now() }: ApplyOptions = {},
): Promise<{ changed: boolean }> {
  const inventory = await inventoryUnder(deps, document);
  vet?.(inventory);
  const changed = await storeConfiguration(deps, { document, by: 'cli', at: startedAt }, actor, force);
  await refreshRegistered(deps);
  return { changed };
}
