import { SECOND } from '../../model/duration.ts';
import { isLostRace } from '../../model/errors.ts';
import type { EngineDeps, Queue } from '../../ports/services/deps.ts';
import { earliest } from '../pass/progress.ts';
import { stallTeller } from '../store/live-lease.ts';
import type { Schedule } from '../store/records.ts';
import { WORTH_READING_ALL } from '../store/rows.ts';
import { isLeased, justWoken, loadSchedules } from '../store/schedule.ts';
import type { PassResult } from './close.ts';
import { reconcile } from './reconcile.ts';

/** How far ahead it is worth waiting for something. */
export const HORIZON = 30 * SECOND;
export const PASS_BUDGET = 75 * SECOND;
const CLUSTERS_AT_ONCE = 32;
const LEASE_POLL = 200;

export interface DrainOptions {
  /** Just these clusters, and those that their passes wake. Omitted: all. */
  clusters?: Iterable<string> | undefined;
  /** Asked before each wait, to stop early. */
  isDone?: (() => Promise<boolean>) | undefined;
  onPass?: ((result: PassResult, waiting: number) => void) | undefined;
  /** Told once of each cluster whose worker has stopped. */
  onStall?: ((text: string) => void) | undefined;
}

/** Works in this process, as the functions would, until nothing is due or pending soon. A failing cluster is tried once. */
export async function drain(
  given: EngineDeps,
  { clusters, isDone, onPass, onStall }: DrainOptions = {},
): Promise<void> {
  const { clock } = given;
  const started = clock.now();
  const scope = clusters && new Set(clusters);
  const visited = new Set<string>();
  const hurried = new Set<string>();
  const outrun = new Set<string>();
  const givenUp = new Set<string>();
  const running = new Map<string, Promise<void>>();
  const errors: unknown[] = [];
  let ready: string[] = [];
  let readAt = started;
  let schedules = new Map<string, Schedule>();
  /** The clusters whose schedules are known to have changed since they were read. Undefined: none has been read. */
  let outdated: Set<string> | undefined;
  /** As passes have left them since the last read began. */
  const left = new Map<string, Schedule>();
  const tellStalls = stallTeller(onStall);
  // A cluster that a pass wakes starts at once, as it would from the queue, unless so many are about that more will.
  const hear = (names: readonly string[]): void => {
    for (const name of names) outdated?.add(name);
    if (ready.length > 0 || Math.max(schedules.size, running.size + names.length) > WORTH_READING_ALL) return;
    for (const name of names) if (!running.has(name) && !givenUp.has(name)) running.set(name, visit(name));
  };
  const send: Queue['send'] = async (names, cause) => {
    for (const name of names) scope?.add(name);
    hear(names);
    await given.queue?.send(names, cause);
  };
  const deps = { ...given, queue: { send } };

  // Resyncs and retries come round for ever, so after one visit only wake-ups and work under way count.
  const turnOf = (name: string, schedule: Schedule): number | undefined => {
    const now = clock.now();
    if (isLeased(schedule, now)) return now + LEASE_POLL;
    if (schedule.woken || (schedule.dueAt <= now && (schedule.lease || !visited.has(name)))) return now;
    const { pendingAt = Infinity, renewAt = Infinity } = schedule;
    return earliest([
      pendingAt <= now + HORIZON ? pendingAt : undefined,
      renewAt <= started + HORIZON ? renewAt : undefined,
    ]);
  };

  const visit = async (name: string): Promise<void> => {
    const inBatch = ready.length > 0 && !hurried.has(name);
    if (inBatch) hurried.add(name);
    outdated?.delete(name);
    let result: PassResult | undefined;
    try {
      result = await reconcile(deps, name, clock.now() + PASS_BUDGET, { inBatch, last: schedules.get(name) });
      if (!result) return;
      visited.add(name);
      if (result.failed) givenUp.add(name);
      onPass?.(result, ready.length + running.size - 1);
    } catch (error) {
      if (!isLostRace(error)) errors.push(error);
      if (!isLostRace(error) || outrun.has(name)) givenUp.add(name);
      outrun.add(name);
    } finally {
      running.delete(name);
      if (result?.schedule) for (const known of [schedules, left]) known.set(name, result.schedule);
      else outdated?.add(name);
    }
  };

  const isAwaited = (name: string): boolean => (scope?.has(name) ?? true) && !givenUp.has(name);
  const isWaiting = (name: string): boolean => isAwaited(name) && !running.has(name);
  const waiting = (): [string, Schedule][] => [...schedules].filter(([name]) => isWaiting(name));
  const isOutdated = (): boolean => !outdated || [...outdated].some(isWaiting);
  hear(justWoken(deps).filter(isAwaited));
  for (;;) {
    let next: number | undefined;
    const idle = running.size === 0;
    // A large fleet's schedule is not worth reading again after every pass.
    const justRead = !idle && schedules.size > WORTH_READING_ALL && clock.now() < readAt + SECOND;
    if (ready.length === 0 && justRead) next = readAt + SECOND;
    // Otherwise its own passes have told it all that a read would.
    else if (ready.length === 0 && (isOutdated() || waiting().some(([name, own]) => turnOf(name, own) !== undefined))) {
      readAt = clock.now();
      outdated = new Set();
      left.clear();
      schedules = new Map([...(await loadSchedules(deps, scope && [...scope])), ...left]);
      const turns = waiting()
        .filter(([name]) => !outdated?.has(name))
        .sort(([, a], [, b]) => a.failures - b.failures || (a.renewAt ?? 0) - (b.renewAt ?? 0))
        .map(([name, schedule]) => ({ name, at: turnOf(name, schedule) ?? Infinity }));
      ready = turns.filter(({ at }) => at <= clock.now()).map(({ name }) => name);
      next = earliest(turns.map(({ at }) => (at === Infinity ? undefined : at)));
      tellStalls(waiting(), clock.now());
      if (ready.length === 0 && isOutdated()) continue;
    }
    for (const name of ready.splice(0, Math.max(CLUSTERS_AT_ONCE - running.size, 0))) running.set(name, visit(name));
    if (idle && running.size === 0 && (next === undefined || (await isDone?.()))) break;
    const ahead = next === undefined ? 0 : next - clock.now();
    const pause = ahead > 0 || running.size === 0 ? [clock.sleep(Math.min(Math.max(ahead, 0), SECOND))] : [];
    await Promise.race([...running.values(), ...pause]);
  }
  if (errors.length > 0) throw errors[0];
}
