import { MINUTE } from '../../model/duration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

/** By then two ticks have sent a message for it, which is most likely still in the queue. */
const OVERDUE = 2 * MINUTE;
/** The queue drops a message with a cause that it has seen within this time. */
const DEDUPLICATION = 5 * MINUTE;

/** A tick: one message for each cluster that is due. With none due it is one read, however large the fleet. */
export async function dispatch(deps: StoreDeps): Promise<string[]> {
  const now = deps.clock.now();
  const due = await deps.table.due(now);
  for (const overdue of [true, false]) {
    const keys = due.filter(({ dueAt }) => now - dueAt > OVERDUE === overdue).map(({ key }) => key);
    const cause = overdue ? `overdue-${Math.floor(now / DEDUPLICATION)}` : `tick-${Math.floor(now / MINUTE)}`;
    if (keys.length > 0) await deps.queue?.send(keys, cause);
  }
  return due.map(({ key }) => key);
}
