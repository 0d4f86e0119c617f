import * as z from 'zod';
import { HORIZON, type DrainOptions } from '../../core/reconcile/drain.ts';
import { stallTeller } from '../../core/store/live-lease.ts';
import type { Schedule } from '../../core/store/records.ts';
import { isLeased, loadSchedules } from '../../core/store/schedule.ts';
import { digest } from '../../lib/hash.ts';
import { poll } from '../../lib/retry.ts';
import { formatDuration } from '../../model/duration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { callJob, patienceOf, type Job } from './jobs.ts';

const POLL = 300;

export const pingJob: Job<null, null> = { name: 'ping', args: z.null(), result: z.null(), run: async () => null };

/** Waits while other workers do what `drain` would do here. */
export async function awaitPasses(deps: StoreDeps, { clusters, isDone, onStall }: DrainOptions): Promise<void> {
  const { clock } = deps;
  const started = clock.now();
  const scope = clusters && new Set(clusters);
  /** When a cluster that was seen at rest comes round by itself. That goes on for ever, so it is not waited for. */
  const restsUntil = new Map<string, number>();
  /** The time for which a message has been sent. */
  const nudged = new Map<string, number>();
  let last = { seen: '', at: started };
  let wasQuiet = false;
  const tellStalls = stallTeller(onStall);

  const isActive = ([name, schedule]: [string, Schedule], now: number): boolean => {
    if (schedule.woken) restsUntil.delete(name);
    else if (schedule.dueAt > now && !schedule.lease) restsUntil.set(name, schedule.dueAt);
    else if ((restsUntil.get(name) ?? Infinity) <= now) return false;
    return schedule.woken || schedule.dueAt <= now || schedule.lease !== undefined;
  };

  const look = async (): Promise<true | undefined> => {
    const schedules = [...(await loadSchedules(deps))];
    const now = clock.now();
    const active = schedules.filter((entry) => isActive(entry, now));
    tellStalls(active, now);
    const soon = schedules.filter(
      ([, { pendingAt = Infinity, renewAt = Infinity }]) => pendingAt <= now + HORIZON || renewAt <= started + HORIZON,
    );
    const awaited = [...new Map([...active, ...soon])];
    const quiet = awaited.length === 0 || (!active.some(([name]) => scope?.has(name) ?? true) && (await isDone?.()));
    // One read is no snapshot: it can miss a wake-up, and still see the end of the pass that made it.
    if (quiet && wasQuiet) return true;
    wasQuiet = quiet === true;
    if (wasQuiet) return look();

    const due = awaited.filter(([, schedule]) => !isLeased(schedule, now) && (schedule.woken || schedule.dueAt <= now));
    const seen = digest(due);
    if (seen !== last.seen || due.length === 0 || awaited.some(([, schedule]) => isLeased(schedule, now))) {
      // Left alone, the functions would take up a short wait only at the next tick.
      const waited = due.filter(([name, { woken, dueAt }]) => !woken && nudged.get(name) !== dueAt);
      for (const [name, { dueAt }] of waited) nudged.set(name, dueAt);
      if (waited.length > 0)
        await deps.queue?.send(
          waited.map(([name]) => name),
          deps.newId(),
        );
      last = { seen, at: now };
    } else if (now - last.at > patienceOf(deps)) {
      throw new Error(
        `no worker has done anything for ${formatDuration(patienceOf(deps))}. What was asked is recorded, and is done when one is back: see \`tokenwheel status\`.`,
      );
    }
    return undefined;
  };
  await poll(clock, { every: POLL }, look);
}

/** The context of `--remote`. It first makes sure that a worker answers, so that nothing is asked of nobody. */
export async function remotely(context: CommandContext): Promise<CommandContext> {
  await callJob(context, pingJob, null);
  return { ...context, awaitPasses: (options) => awaitPasses(context.deps, options) };
}
