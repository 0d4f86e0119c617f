import pMap from 'p-map';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row } from '../../ports/services/table.ts';
import { scheduleSchema, type Schedule } from './records.ts';
import { decodeRow, loadEach, swapRow, WORTH_READING_ALL } from './rows.ts';

const PARTITION = 'schedule';
/** A wake-up that would name more sources than this names none, which keeps the row small and spares it more writes. */
const MAX_NEWS = 20;

export type Lease = Schedule & { lease: NonNullable<Schedule['lease']> };

/** The revision that each schedule was read or written at, so that whoever still has it can write without reading. */
const revisions = new WeakMap<Schedule, string>();

function scheduleIn(row: Row): Schedule {
  const schedule = decodeRow(row, scheduleSchema);
  revisions.set(schedule, row.revision);
  return schedule;
}

async function modify(
  deps: StoreDeps,
  cluster: string,
  change: (schedule: Schedule | undefined) => Schedule | undefined,
  last?: Schedule,
): Promise<Schedule | undefined> {
  const revision = last && revisions.get(last);
  const written = await swapRow(deps, { partition: PARTITION, key: cluster }, scheduleSchema, change, {
    times: ({ dueAt }) => ({ dueAt }),
    seen: last && revision !== undefined ? { revision, value: last } : undefined,
  });
  if (written) revisions.set(written.value, written.revision);
  return written?.value;
}

export function isLeased(schedule: Schedule | undefined, now: number): boolean {
  return schedule?.lease !== undefined && schedule.lease.until > now;
}

export async function loadSchedule(deps: StoreDeps, cluster: string): Promise<Schedule | undefined> {
  const row = await deps.table.get({ partition: PARTITION, key: cluster });
  return row && scheduleIn(row);
}

/** Of the whole fleet, or of at least these clusters. */
export async function loadSchedules(deps: StoreDeps, clusters?: readonly string[]): Promise<Map<string, Schedule>> {
  if (!clusters || clusters.length > WORTH_READING_ALL)
    return new Map((await deps.table.query(PARTITION)).map((row) => [row.key, scheduleIn(row)]));
  const each = await loadEach(clusters, (name) => loadSchedule(deps, name));
  return new Map([...each].flatMap(([name, schedule]) => (schedule ? [[name, schedule] as const] : [])));
}

/** Undefined if it is woken already, and for this too. */
function woken(schedule: Schedule | undefined, now: number, source: string | undefined): Schedule | undefined {
  const before = schedule?.woken ? schedule.news : [];
  if (!before || (source !== undefined && before.includes(source))) return undefined;
  const news = source === undefined || before.length === MAX_NEWS ? undefined : [...before, source];
  const dueAt = schedule?.lease ? schedule.dueAt : Math.min(schedule?.dueAt ?? Infinity, now);
  return { ...(schedule ?? { resyncAt: 0, failures: 0, since: dueAt }), dueAt, woken: true, news };
}

/**
 * Makes clusters due now, and gives those that are failing. One that is in mid-pass gets another pass afterwards.
 * `source`: the cluster whose slots have new values, if that is all that has happened.
 */
export async function markDue(deps: StoreDeps, clusters: readonly string[], source?: string): Promise<Set<string>> {
  // Every rotation tells its targets, which is too often to read the whole fleet for.
  const listed = source === undefined && clusters.length > WORTH_READING_ALL ? await loadSchedules(deps) : undefined;
  const failing = new Set<string>();
  const markOne = async (cluster: string): Promise<void> => {
    const change = (schedule: Schedule | undefined): Schedule | undefined => {
      if (schedule?.failures) failing.add(cluster);
      return woken(schedule, deps.clock.now(), source);
    };
    const last = listed?.get(cluster);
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
export async function wake(deps: StoreDeps, clusters: Iterable<string>, source?: string): Promise<void> {
  const names = [...new Set(clusters)];
  const failing = await markDue(deps, names, source);
  // Those that are failing go last, since a silent one holds a worker for its whole timeout.
  if (names.length > 0)
    await deps.queue?.send([...names.filter((name) => !failing.has(name)), ...failing], deps.newId());
}

interface Claiming {
  /** The schedule as the caller last read it. */
  last?: Schedule | undefined;
  /** Whether it is due or not. */
  anyway?: boolean;
}

/** Takes the lease, unless the cluster is not due or another worker holds it. It is due again when the lease lapses. */
export async function claim(
  deps: StoreDeps,
  cluster: string,
  until: number,
  { last, anyway = false }: Claiming = {},
): Promise<Lease | undefined> {
  const id = deps.newId();
  let held: Lease | undefined;
  const take = (stored: Schedule | undefined): Schedule | undefined => {
    const now = deps.clock.now();
    const schedule = (anyway ? woken(stored, now, undefined) : undefined) ?? stored;
    held = schedule?.lease?.id === id ? Object.assign(schedule, { lease: schedule.lease }) : undefined;
    if (held || !schedule || isLeased(schedule, now) || !(schedule.woken || schedule.dueAt <= now)) return undefined;
    // A lease that was never released means a pass that died, and only a resync finds what it left half done.
    const resyncAt = schedule.lease ? 0 : schedule.resyncAt;
    const lease = { id, until, news: schedule.woken ? schedule.news : [] };
    return (held = { ...schedule, lease, dueAt: until, woken: false, news: undefined, resyncAt });
  };
  await modify(deps, cluster, take, last);
  return held;
}

/** Makes a lease last until then, even one that has lapsed. False if another worker has had the cluster since. */
export async function extend(
  deps: StoreDeps,
  cluster: string,
  { lease: { id } }: Lease,
  until: number,
): Promise<boolean> {
  const longer = (schedule: Schedule | undefined): Schedule | undefined =>
    schedule?.lease?.id === id ? { ...schedule, dueAt: until, lease: { ...schedule.lease, until } } : undefined;
  return (await modify(deps, cluster, longer)) !== undefined;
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
    const again = schedule.woken || next.woken;
    const news = next.woken ? undefined : schedule.news;
    return { checkedAt, since, broken, ...next, woken: again, news, dueAt: again ? deps.clock.now() : next.dueAt };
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
