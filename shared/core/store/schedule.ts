import pMap from 'p-map';
import { SECOND } from '../../model/duration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, Table } from '../../ports/services/table.ts';
import { scheduleSchema, type Schedule } from './records.ts';
import { decodeRow, loadEach, swapRow, WORTH_READING_ALL } from './rows.ts';

const PARTITION = 'schedule';
/** A wake-up that would name more sources than this names none, which keeps the row small and spares it more writes. */
const MAX_NEWS = 20;

export type Lease = Schedule & { lease: NonNullable<Schedule['lease']> };

/** The revision that each schedule was read or written at, so that whoever still has it can write without reading. */
const revisions = new WeakMap<Schedule, string>();

/** For so long, a schedule that this process has seen is most likely still as it was. */
const RECENT = 2 * SECOND;
const sightings = new WeakMap<Table, Map<string, { schedule: Schedule | undefined; at: number }>>();

function sighted({ table, clock }: StoreDeps, cluster: string, schedule: Schedule | undefined): void {
  const known = sightings.get(table) ?? new Map<string, { schedule: Schedule | undefined; at: number }>();
  sightings.set(table, known.set(cluster, { schedule, at: clock.now() }));
}

function seen(deps: StoreDeps, cluster: string, schedule: Schedule, revision: string): Schedule {
  revisions.set(schedule, revision);
  sighted(deps, cluster, schedule);
  return schedule;
}

/** What this process has just read or written. It is only a guess, which a compare-and-swap puts to the test. */
function recent({ table, clock }: StoreDeps, cluster: string): Schedule | 'absent' | undefined {
  const { schedule, at = -Infinity } = sightings.get(table)?.get(cluster) ?? {};
  return clock.now() <= at + RECENT ? (schedule ?? 'absent') : undefined;
}

/** The clusters that this process has just seen to be woken, and free. */
export function justWoken(deps: StoreDeps): string[] {
  return [...(sightings.get(deps.table)?.keys() ?? [])].filter((cluster) => {
    const schedule = recent(deps, cluster);
    return schedule !== 'absent' && schedule?.woken && !schedule.lease;
  });
}

function scheduleIn(deps: StoreDeps, row: Row): Schedule {
  return seen(deps, row.key, decodeRow(row, scheduleSchema), row.revision);
}

/**
 * A lease outlasts every write that its worker starts. A revocation cannot wait so long for one that has stopped, and
 * leaves such a write to its own preconditions.
 */
function endOfLease({ lease, urgent }: Schedule): number | undefined {
  return (urgent ? lease?.aliveUntil : undefined) ?? lease?.until;
}

async function modify(
  deps: StoreDeps,
  cluster: string,
  change: (schedule: Schedule | undefined) => Schedule | undefined,
  given?: Schedule,
): Promise<Schedule | undefined> {
  const guess = recent(deps, cluster) ?? given;
  const last = guess === 'absent' ? undefined : guess;
  const revision = last && revisions.get(last);
  const dueAtLapse = (schedule: Schedule | undefined): Schedule | undefined => {
    const next = change(schedule);
    return next && Object.assign(next, { dueAt: endOfLease(next) ?? next.dueAt });
  };
  const written = await swapRow(deps, { partition: PARTITION, key: cluster }, scheduleSchema, dueAtLapse, {
    times: ({ dueAt }) => ({ dueAt }),
    seen: last && revision !== undefined ? { revision, value: last } : guess === 'absent' ? guess : undefined,
  });
  return written && seen(deps, cluster, written.value, written.revision);
}

export function isLeased(schedule: Schedule | undefined, now: number): boolean {
  return schedule !== undefined && (endOfLease(schedule) ?? now) > now;
}

/** Reads a few schedules while something else is awaited, so that waking those clusters then takes one call. */
export async function expectToWake(deps: StoreDeps, clusters: readonly string[]): Promise<void> {
  if (clusters.length > WORTH_READING_ALL) return;
  await Promise.allSettled(clusters.filter((name) => !recent(deps, name)).map((name) => loadSchedule(deps, name)));
}

export async function loadSchedule(deps: StoreDeps, cluster: string): Promise<Schedule | undefined> {
  const row = await deps.table.get({ partition: PARTITION, key: cluster });
  if (!row) sighted(deps, cluster, undefined);
  return row && scheduleIn(deps, row);
}

/** Of the whole fleet, or of at least these clusters. */
export async function loadSchedules(deps: StoreDeps, clusters?: readonly string[]): Promise<Map<string, Schedule>> {
  if (!clusters || clusters.length > WORTH_READING_ALL)
    return new Map((await deps.table.query(PARTITION)).map((row) => [row.key, scheduleIn(deps, row)]));
  const each = await loadEach(clusters, (name) => loadSchedule(deps, name));
  return new Map([...each].flatMap(([name, schedule]) => (schedule ? [[name, schedule] as const] : [])));
}

interface Cause {
  /** The cluster whose slots have new values, if that is all that has happened. */
  source?: string | undefined;
  /** It is part of a revocation. */
  urgent?: boolean | undefined;
  /** The whole fleet's schedules, if the caller has read them since. */
  listed?: ReadonlyMap<string, Schedule>;
}

/** Undefined if it is woken already, and for this too. */
function woken(schedule: Schedule | undefined, now: number, { source, urgent }: Cause = {}): Schedule | undefined {
  if (urgent && !schedule?.urgent) {
    const next = woken(schedule, now, { source }) ?? schedule;
    return next && { ...next, urgent };
  }
  const before = schedule?.woken ? schedule.news : [];
  if (!before || (source !== undefined && before.includes(source))) return undefined;
  const news = source === undefined || before.length === MAX_NEWS ? undefined : [...before, source];
  const dueAt = schedule?.lease ? schedule.dueAt : Math.min(schedule?.dueAt ?? Infinity, now);
  return { ...(schedule ?? { resyncAt: 0, failures: 0, since: dueAt }), dueAt, woken: true, news };
}

/** Makes clusters due now, and gives those that are failing. One that is in mid-pass gets another pass afterwards. */
export async function markDue(deps: StoreDeps, clusters: readonly string[], cause: Cause = {}): Promise<Set<string>> {
  // Every rotation tells its targets, which is too often to read the whole fleet for.
  const isWorthIt = cause.source === undefined && clusters.length > WORTH_READING_ALL;
  const listed = cause.listed ?? (isWorthIt ? await loadSchedules(deps) : undefined);
  const failing = new Set<string>();
  const markOne = async (cluster: string): Promise<void> => {
    const change = (schedule: Schedule | undefined): Schedule | undefined => {
      if (schedule?.failures) failing.add(cluster);
      return woken(schedule, deps.clock.now(), cause);
    };
    const last = listed?.get(cluster);
    if (listed && !last) sighted(deps, cluster, undefined);
    if (change(last)) await modify(deps, cluster, change, last);
  };
  await pMap(clusters, markOne, { concurrency: 16 });
  return failing;
}

/** Sees to it that a cluster has a pass at this time. One that is in mid-pass gets another, which then sees to it. */
export async function markDueAt(deps: StoreDeps, cluster: string, time: number): Promise<void> {
  await modify(deps, cluster, (schedule) => {
    if (schedule?.lease) return { ...schedule, woken: true };
    const { dueAt = time, pendingAt = time } = schedule ?? {};
    const times = { dueAt: Math.min(dueAt, time), pendingAt: Math.min(pendingAt, time) };
    return { resyncAt: 0, failures: 0, woken: false, ...schedule, ...times };
  });
}

/** Makes clusters due, and tells the workers without waiting for the next tick. */
export async function wake(deps: StoreDeps, clusters: Iterable<string>, cause?: Cause): Promise<void> {
  const names = [...new Set(clusters)];
  const failing = await markDue(deps, names, cause);
  // Those that are failing go last, since a silent one holds a worker for its whole timeout.
  if (names.length > 0)
    await deps.queue?.send([...names.filter((name) => !failing.has(name)), ...failing], deps.newId());
}

interface Claiming {
  /** The schedule as the caller last read it. */
  last?: Schedule | undefined;
  /** Whether it is due or not. */
  anyway?: boolean;
  /** For a worker that will show that it lives. */
  aliveUntil?: number;
}

/** Takes the lease, unless the cluster is not due or another worker holds it. It is due again when the lease lapses. */
export async function claim(
  deps: StoreDeps,
  cluster: string,
  until: number,
  { last, anyway = false, aliveUntil }: Claiming = {},
): Promise<Lease | undefined> {
  const id = deps.newId();
  let held: Lease | undefined;
  const take = (stored: Schedule | undefined): Schedule | undefined => {
    const now = deps.clock.now();
    const schedule = (anyway ? woken(stored, now) : undefined) ?? stored;
    held = schedule?.lease?.id === id ? Object.assign(schedule, { lease: schedule.lease }) : undefined;
    if (held || !schedule || isLeased(schedule, now) || !(schedule.woken || schedule.dueAt <= now)) return undefined;
    // A lease that was never released means a pass that died, and only a resync finds what it left half done.
    const resyncAt = schedule.lease ? 0 : schedule.resyncAt;
    const lease = { id, until, aliveUntil, news: schedule.woken ? schedule.news : [] };
    return (held = { ...schedule, lease, dueAt: until, woken: false, news: undefined, resyncAt });
  };
  await modify(deps, cluster, take, last);
  return held;
}

/** Shows that a lease's worker lives. Undefined if another worker has had the cluster since. */
export async function prolong(deps: StoreDeps, cluster: string, held: Lease, time: number): Promise<Lease | undefined> {
  const lease = { ...held.lease, aliveUntil: Math.min(time, held.lease.until) };
  const longer = (schedule: Schedule | undefined): Schedule | undefined =>
    schedule?.lease?.id === lease.id ? { ...schedule, lease } : undefined;
  const written = await modify(deps, cluster, longer, held);
  return written && Object.assign(written, { lease });
}

/** Gives up the lease. What `next` does not say of the last check stays. The result is undefined if it had passed to another worker. */
export function release(
  deps: StoreDeps,
  cluster: string,
  held: Lease,
  next: Omit<Schedule, 'lease'>,
): Promise<Schedule | undefined> {
  const giveUp = (schedule: Schedule | undefined): Schedule | undefined => {
    if (schedule?.lease?.id !== held.lease.id) return undefined;
    const { checkedAt, since, broken } = schedule;
    const urgent = next.urgent ?? (schedule.woken ? schedule.urgent : undefined);
    const again = schedule.woken || next.woken;
    const news = next.woken ? undefined : schedule.news;
    return {
      checkedAt,
      since,
      broken,
      ...next,
      urgent,
      woken: again,
      news,
      dueAt: again ? deps.clock.now() : next.dueAt,
    };
  };
  return modify(deps, cluster, giveUp, held);
}

/** Gives up the lease with nothing done, and sends the cluster to the back of the queue. */
export async function requeue(deps: StoreDeps, cluster: string, held: Lease): Promise<void> {
  const { lease, ...untouched } = held;
  if (await release(deps, cluster, held, { ...untouched, woken: true }))
    await deps.queue?.send([cluster], deps.newId());
}

/** Takes a cluster off the schedule, unless it was woken during this lease. */
export async function unschedule(deps: StoreDeps, cluster: string, held: Lease): Promise<boolean> {
  // Any write since the lease was taken was a wake-up, or another worker's claim.
  const revision = revisions.get(held);
  return revision !== undefined && !held.woken && deps.table.delete({ partition: PARTITION, key: cluster }, revision);
}
