import { timestamp } from '../../model/duration.ts';
import type { State } from '../../model/status.ts';
import { overdueReason } from '../pass/progress.ts';
import type { Progress } from '../store/records.ts';

// Every state that users see is decided in this folder, from the records and the clock alone.

export interface Standing {
  state: State;
  reason?: string | undefined;
}

export interface ClusterStanding extends Standing {
  name: string;
  settle: number;
  checkedAt?: number | undefined;
  /** Set if passes have stopped checking it: how it stood at the last one. */
  last?: ClusterStanding | undefined;
}

export function time(milliseconds: number | undefined): string | undefined {
  return milliseconds === undefined ? undefined : timestamp(milliseconds);
}

export function failing(reason: string): Standing {
  return { state: 'failing', reason };
}

/** What is failing only for want of a pass, with what was wrong with it at the last one. */
export function staleStanding(
  reason: string | undefined,
  last: Standing | undefined,
): { reason: string | undefined; stale: true; lastReason: string | undefined } {
  const lastReason = last?.state === 'failing' || last?.state === 'offline' ? last.reason : undefined;
  return { reason: lastReason ? `${reason ?? ''} Last known: ${lastReason}` : reason, stale: true, lastReason };
}

/** Why the last attempt, or the wait since, counts as failing. */
export function troubleOf(record: Progress | undefined, now: number): string | undefined {
  return record?.failure?.reason ?? overdueReason(record?.waiting, now);
}

export function unwantedStanding(cluster: ClusterStanding, record: Progress | undefined, now: number): Standing {
  const trouble = troubleOf(record, now);
  const reason = trouble ?? record?.waiting?.reason ?? 'it is no longer wanted';
  return { state: trouble !== undefined && cluster.state === 'ready' ? 'failing' : 'removing', reason };
}

/** What wanted slots and deliveries have in common. `dead`: why the value that it has does not work. */
export function standingOf(
  cluster: ClusterStanding,
  declared: string,
  record: Progress | undefined,
  dead: string | undefined,
  now: number,
): Standing | undefined {
  const also = (reason: string | undefined): string | undefined =>
    dead && reason ? `${dead}; ${reason}` : (reason ?? dead);
  if (cluster.state === 'failing' || cluster.state === 'offline')
    return { state: cluster.state, reason: also(cluster.reason) };
  // One that is wanted again has not been checked meanwhile, and may have been half removed.
  const current =
    record?.declared === declared && (record.removal ?? record.unwantedSince) === undefined ? record : undefined;
  const trouble = troubleOf(current, now);
  if (trouble !== undefined || dead !== undefined)
    return { state: 'failing', reason: also(trouble ?? current?.waiting?.reason) };
  if (!current) return { state: 'pending', reason: 'waiting for the next reconcile' };
  return current.waiting && { state: 'pending', reason: current.waiting.reason };
}
