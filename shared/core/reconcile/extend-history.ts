import { isSameJson } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import { DAY, MINUTE, SECOND } from '../../model/duration.ts';
import { historyRowsOn, keptUntil } from '../history/history.ts';
import { loadRetention, saveRetention, type Retention } from '../history/retention.ts';
import type { PassScope } from '../pass/roles.ts';

// The table drops a row at the time that is written on it, so a longer `historyRetention` must be written on each.

/** Of each pass. The oldest rows go first, so the work stays ahead of the table however long it takes in all. */
const BUDGET = 10 * SECOND;
/** Leaves most of the partition's writes to the passes that are adding to history. */
const WRITES_AT_ONCE = 4;
/** A pass that began before the change still writes the earlier retention on its rows. */
const LATE_WRITERS = 15 * MINUTE;

function startOfDay(time: number): number {
  return Math.floor(time / DAY) * DAY;
}

function withSetting(stored: Retention, inForce: number, now: number, bornAt: number = 0): Retention {
  const longest = Math.max(stored.longest, inForce);
  if (inForce <= stored.inForce) return { ...stored, inForce, longest };
  const from = startOfDay(Math.max(now - Math.min(stored.longest, inForce), bornAt));
  return { inForce, longest, extending: { from, to: now + LATE_WRITERS } };
}

/** Gives what is left to do. */
async function extend(pass: PassScope, retention: Retention): Promise<Retention['extending']> {
  const { deps } = pass;
  const { inForce, extending } = retention;
  if (!extending) return undefined;
  const started = pass.now();
  const stopAt = started + Math.min(BUDGET, (pass.deadline - started) / 2);
  for (let day = extending.from; day <= Math.min(started, extending.to); day += DAY) {
    const short = (await historyRowsOn(deps, day)).filter((row) => (row.discardAt ?? 0) < keptUntil(row, inForce));
    await pass.each(
      short,
      async (row) => {
        if (pass.now() < stopAt) await deps.table.put({ ...row, discardAt: keptUntil(row, inForce) });
      },
      WRITES_AT_ONCE,
    );
    if (pass.now() >= stopAt) return { ...extending, from: day };
  }
  return started < extending.to ? { ...extending, from: startOfDay(started) } : undefined;
}

/** Makes stored events last as long as `historyRetention` now says. It never shortens one's life. */
export async function extendHistory(pass: PassScope): Promise<void> {
  const { deps, inventory, settings } = pass;
  if (!inventory.applied) return;
  try {
    const stored = await loadRetention(deps);
    const wanted = withSetting(stored, settings.historyRetention, pass.now(), inventory.membership.bornAt);
    const next = { ...wanted, extending: await extend(pass, wanted) };
    if (!isSameJson(next, stored)) await saveRetention(deps, next);
  } catch (error) {
    // The next pass goes on from the same day, and this one has its slots to record.
    deps.log.warn('stored events were not given the longer historyRetention', {
      reason: loggedReason(deps.log, error),
    });
  }
}
