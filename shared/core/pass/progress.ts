import { MINUTE, formatDuration, SECOND } from '../../model/duration.ts';
import { LEFT_UNDONE, type Progress } from '../store/records.ts';
import { loggedReason } from '../../model/bugs.ts';
import { PassLost, Pending, reasonOf, Throttled } from '../../model/errors.ts';
import { SCHEDULE_ACTOR, type HistoryEvent } from '../../model/history.ts';
import { SOURCE_CACHE } from '../../ports/source.ts';
import { backoff } from './backoff.ts';
import type { PassActor, PassScope } from './roles.ts';

const BRISK_POLLING = 20 * SECOND;
/** How long anything may be waited for, unless it states a limit of its own. */
export const WAIT_LIMIT = 10 * MINUTE;

/** How one pass went for a slot or a delivery. */
export interface Attempt {
  failed?: string | undefined;
  /** Without `until`, it is looked at again soon, and less often as time goes by. */
  waiting?: { reason: string; until?: number | undefined; limit?: number | undefined } | undefined;
  /** Nothing is wrong, but there will be something to do then. */
  nextAt?: number | undefined;
}

export function earliest(times: Iterable<number | undefined>): number | undefined {
  let first: number | undefined;
  for (const time of times) if (time !== undefined && (first === undefined || time < first)) first = time;
  return first;
}

/** Runs a step, keeping its trouble to the one thing that it was for. True if it went through. */
export async function tryStep(pass: PassActor, attempt: Attempt, step: () => Promise<unknown>): Promise<boolean> {
  try {
    await step();
    return true;
  } catch (error) {
    if (error instanceof PassLost) throw error;
    if (pass.signal.aborted) postpone(pass, attempt);
    else if (error instanceof Pending) attempt.waiting = { reason: reasonOf(error), limit: error.limit };
    else if (error instanceof Throttled) attempt.waiting = { reason: reasonOf(error) };
    else attempt.failed ??= loggedReason(pass.deps.log, error);
    return false;
  }
}

/** Leaves the work due for the next pass. */
export function postpone(pass: PassActor, attempt: Attempt): void {
  pass.stopShort();
  attempt.waiting = { reason: 'waiting for its turn', until: pass.now() };
}

/** After a delete that got no answer. */
export function inDoubt<T extends Progress>(pass: PassScope, record: T): T {
  return { ...record, inDoubtUntil: pass.now() + pass.settings.settle };
}

/** What is wanted again is not ready while a delete of it may still land. */
export function waitOutDoubt(pass: PassScope, { inDoubtUntil: until = 0 }: Progress, attempt: Attempt): void {
  if (pass.now() < until)
    attempt.waiting ??= { reason: 'waiting to see that a delete which got no answer has not landed', until };
}

/** Whether a record's last failure still bids us stay away. A changed declaration may be the fix, so it does not. */
export function isBackingOff(record: Progress | undefined, declared: string | undefined, now: number): boolean {
  return record?.failure !== undefined && record.declared === declared && record.failure.retryAt > now;
}

/** Due at once, with no backoff. What was failing is not ready before a pass has seen that it is. */
export function dueAtOnce<T extends Progress>(record: T): T {
  return { ...record, declared: record.failure ? LEFT_UNDONE : record.declared, failure: undefined, pendingAt: 0 };
}

/** When a record next needs a pass for the sake of work under way. */
export function nextAttemptAt({ failure, pendingAt }: Progress): number | undefined {
  return failure ? failure.retryAt : pendingAt;
}

/** Why a wait counts as failing, once it has outlasted its limit. */
export function overdueReason(waiting: Progress['waiting'], now: number): string | undefined {
  const limit = waiting?.limit ?? WAIT_LIMIT;
  if (!waiting || now <= waiting.since + limit) return undefined;
  return `still not done after ${formatDuration(limit)}: ${waiting.reason}`;
}

/** Decides, in one place, what an attempt means for a record; and notes when it starts or stops failing. */
export function progressAfter(
  pass: PassActor,
  before: Progress,
  attempt: Attempt,
  subject: Pick<HistoryEvent, 'credential' | 'delivery'>,
): Pick<Progress, 'failure' | 'waiting' | 'pendingAt'> {
  const now = pass.now();
  const was = before.failure?.reason ?? (before.waiting?.overdue ? before.waiting.reason : undefined);
  const tell = (failing: string | undefined): void => {
    const about = { ...subject, actor: SCHEDULE_ACTOR };
    if (failing !== undefined && was === undefined) pass.note({ ...about, action: 'failing', reason: failing });
    if (failing === undefined && was !== undefined && !pass.cutShort)
      pass.note({ ...about, action: 'recovered', reason: `was: ${was}` });
  };
  if (attempt.failed !== undefined) {
    tell(attempt.failed);
    const count = (before.failure?.count ?? 0) + 1;
    // Waiting that ended in failure keeps its start, so that a time limit is not granted anew.
    const failure = { reason: attempt.failed, count, retryAt: now + backoff(count) };
    return { failure, waiting: before.waiting, pendingAt: undefined };
  }
  if (!attempt.waiting) {
    tell(undefined);
    return { failure: undefined, waiting: undefined, pendingAt: attempt.nextAt };
  }
  const { reason, until, limit } = attempt.waiting;
  // A wait for a set time cannot be late before that time.
  const since = until !== undefined && until > now ? until : Math.min(before.waiting?.since ?? now, now);
  const overdue = overdueReason({ reason, since, limit }, now);
  tell(overdue);
  // A crowd that each looked every second would hold up those with work to do. Most are waiting for a source's cache.
  const brisk = pass.inBatch ? SOURCE_CACHE : SECOND;
  const poll = now - since < BRISK_POLLING ? brisk : Math.min((now - since) / 2, MINUTE);
  return {
    failure: undefined,
    waiting: { reason, since, limit, overdue: overdue === undefined ? undefined : true },
    pendingAt: earliest([until ?? Math.round(now + poll), attempt.nextAt]),
  };
}

/** A record's `newSince` after an attempt that left it ready, or did not. */
export function newSinceAfter(before: Progress, ready: boolean, now: number): number | undefined {
  if (ready) return undefined;
  return before.newSince ?? (before.declared === undefined ? now : undefined);
}

/** Whether a wanted slot or delivery has been served as it is now declared, with nothing left to wait for. */
export function isReady(record: Progress | undefined, declared: string | undefined): boolean {
  return (
    record !== undefined &&
    record.declared === declared &&
    !record.failure &&
    !record.waiting &&
    record.newSince === undefined
  );
}

/** What the last attempt failed at, or waits for. */
export function holdUpOf(record: Progress | undefined): string | undefined {
  return record?.failure?.reason ?? record?.waiting?.reason;
}
