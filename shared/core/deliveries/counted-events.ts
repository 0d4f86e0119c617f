import { count } from '../../lib/text.ts';
import type { HistoryEvent } from '../../model/history.ts';

/** History hears once of each thing that befell a fan-out, with a count, and not once for each namespace. */
export function counted(events: readonly HistoryEvent[]): HistoryEvent[] {
  const alike = new Map<string, { first: HistoryEvent; times: number }>();
  for (const event of events) {
    const kind = event.action === 'delivered' ? `delivered ${event.reason}` : event.action;
    const { first = event, times = 0 } = alike.get(kind) ?? {};
    alike.set(kind, { first, times: times + 1 });
  }
  return [...alike.values()].map(({ first, times }) => ({
    ...first,
    reason: `in ${count(times, 'namespace')}: ${first.reason}`,
  }));
}
