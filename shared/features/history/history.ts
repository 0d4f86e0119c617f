import { appendHistory, eventAt, loadHistory, retentionOf } from '../../core/history/history.ts';
import { Inventory, loadInventory } from '../../core/members/inventory.ts';
import { formatDuration, MINUTE, timestamp } from '../../model/duration.ts';
import { suggest } from '../../model/errors.ts';
import type { HistoryEvent } from '../../model/history.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

export interface HistoryFilter {
  since?: number | undefined;
  until?: number | undefined;
  credential?: string | undefined;
  cluster?: string | undefined;
}

/** Oldest first. Names are not checked, since history outlives what it is about. */
export async function history(
  deps: StoreDeps,
  { since = 0, until = Infinity, credential, cluster }: HistoryFilter = {},
): Promise<HistoryEvent[]> {
  return (await loadHistory(deps, since)).filter(
    (event) =>
      Date.parse(event.at) <= until &&
      (credential ?? event.credential) === event.credential &&
      (cluster ?? event.cluster) === event.cluster,
  );
}

/** For a filter that names a time before history begins, so that a quiet period is not taken for a whole one. */
export async function whyCutOff(deps: StoreDeps, { since, until }: HistoryFilter): Promise<string | undefined> {
  const [retention, { membership }] = await Promise.all([retentionOf(deps), loadInventory(deps)]);
  const start = deps.clock.now() - retention;
  const { entries, foundNewAt } = membership;
  if (foundNewAt !== undefined && foundNewAt > Math.max(start, since ?? 0))
    return `the table is new since ${timestamp(foundNewAt)}. What happened before that was lost with the earlier table.`;
  if (!entries && foundNewAt === undefined)
    return 'the table is new. If it replaces a lost one, earlier events went with that.';
  const earliest = since ?? until;
  if (earliest === undefined) return undefined;
  // `--since 90d` is worked out a moment before this.
  if (earliest >= start - MINUTE) return undefined;
  return `nothing before ${timestamp(start)} is shown, since settings.historyRetention is ${formatDuration(retention)}.`;
}

/** For a filter that found nothing: a line for each of its names that neither the fleet nor history knows. */
export async function unknownNames(deps: StoreDeps, filter: HistoryFilter): Promise<string[]> {
  const named = (['credential', 'cluster'] as const).filter((kind) => filter[kind] !== undefined);
  if (named.length === 0) return [];
  const [inventory, events] = await Promise.all([loadInventory(deps), loadHistory(deps, 0)]);
  const present = { credential: inventory.config.credentials, cluster: inventory.clusters };
  return named.flatMap((kind) => {
    const name = filter[kind] ?? '';
    const known = [...new Set([...present[kind].keys(), ...events.flatMap((event) => event[kind] ?? [])])];
    return known.includes(name) ? [] : `there is no ${kind} "${name}". ${suggest(name, known)}`;
  });
}

/** Writes to history what an actor has just done. */
export async function note(
  { deps, actor }: { deps: StoreDeps; actor: string },
  event: Omit<HistoryEvent, 'at' | 'actor'>,
  inventory?: Inventory,
): Promise<void> {
  await appendHistory(deps, [eventAt(deps.clock.now(), { actor, ...event })], await retentionOf(deps, inventory));
}
