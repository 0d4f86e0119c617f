import { appendHistory, eventAt, loadHistory } from '../engine/store/history.ts';
import type { HistoryEvent } from '../model/history.ts';
import type { Books } from '../model/world.ts';

export interface HistoryFilter {
  since?: number | undefined;
  until?: number | undefined;
  credential?: string | undefined;
  cluster?: string | undefined;
}

/** Oldest first. Names are not checked, since history outlives what it is about. */
export async function history(
  books: Books,
  { since = 0, until = Infinity, credential, cluster }: HistoryFilter = {},
): Promise<HistoryEvent[]> {
  return (await loadHistory(books, since)).filter(
    (event) =>
      Date.parse(event.at) <= until &&
      (credential ?? event.credential) === event.credential &&
      (cluster ?? event.cluster) === event.cluster,
  );
}

/** Writes to history what an actor has just done. */
export function note(
  { world, actor }: { world: Books; actor: string },
  event: Omit<HistoryEvent, 'at' | 'actor'>,
): Promise<void> {
  return appendHistory(world, [eventAt(world.clock.now(), { actor, ...event })]);
}
