import { backoff } from '../model/backoff.ts';
import { SECOND } from '../model/duration.ts';
import { reasonOf } from '../model/errors.ts';
import { fraction } from '../model/hash.ts';
import type { HistoryEvent } from '../model/history.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import type { Schedule } from '../model/records.ts';
import type { Status } from '../model/status.ts';
import type { Pass } from './pass.ts';
import { earliest, nextAttemptAt } from './progress.ts';
import { nextRenewalAt } from './slot/tend.ts';
import { appendHistory } from './store/history.ts';
import { advanceRequest } from './store/requests.ts';
import { release, unschedule, wake, type Lease } from './store/schedule.ts';
import { deleteState } from './store/state.ts';
import { statusOf } from './survey.ts';

const AFTER_THROTTLING = 5 * SECOND;
/** After this many throttled passes in a row, the next ones back off. */
export const THROTTLED_TRIES = 4;
const RESYNC_JITTER = 0.1;

export interface PassResult {
  cluster: string;
  /** The cluster itself could not be served. */
  failed: boolean;
  events: HistoryEvent[];
  /** Other clusters that it made due. */
  woke: string[];
  /** This cluster's part of the status, but for deliveries that are filled from elsewhere and are not failing. */
  status: Status;
}

function nextSchedule(pass: Pass, lease: Lease, reached: boolean): Omit<Schedule, 'lease'> {
  const { state, settings, wanted } = pass;
  const now = pass.now();
  if (!reached) {
    const failures = lease.failures + 1;
    const brisk = !state.record?.failure && failures <= THROTTLED_TRIES;
    const dueAt = now + (brisk ? AFTER_THROTTLING : backoff(failures));
    return { dueAt, pendingAt: brisk ? dueAt : undefined, woken: false, resyncAt: 0, failures };
  }
  const nextResync = Math.round(now + settings.resync * (1 - RESYNC_JITTER * fraction(`${pass.name} ${now}`)));
  const resyncAt = !pass.resync ? lease.resyncAt : pass.cutShort ? 0 : nextResync;
  const slots = state.slots.entries().filter(([key, { removal }]) => wanted.slots.has(key) || removal);
  const deliveries = state.deliveries.entries().filter(([key, { removal }]) => wanted.deliveries.has(key) || removal);
  const records = [...slots, ...deliveries].map(([, record]) => record);
  const pendingAt = earliest([
    pass.agenda.nextTurn,
    ...records.map((record) => (record.failure ? undefined : record.pendingAt)),
  ]);
  const renewAt = earliest([
    ...slots.map(([, record]) => (record.removal ? undefined : nextRenewalAt(record))),
    ...state.found.values().map(({ changesAt }) => ((changesAt ?? 0) > now ? changesAt : undefined)),
  ]);
  const blind = Object.values(state.record?.finders ?? {}).some((error) => error !== '');
  const dueAt =
    earliest([
      resyncAt,
      renewAt,
      pass.agenda.nextTurn,
      blind ? now + backoff(2) : undefined,
      ...records.map(nextAttemptAt),
    ]) ?? resyncAt;
  return { dueAt, pendingAt, renewAt, resyncAt, woken: pass.cutShort, failures: 0 };
}

async function announce({ world, events, name }: Pass): Promise<void> {
  for (const { action, reason, credential, delivery, generation, actor } of events) {
    world.log[action === 'failing' ? 'warn' : 'info'](action, {
      cluster: name,
      credential,
      delivery,
      generation,
      actor,
      reason,
    });
  }
  // Events are a courtesy: the bus being down must not undo a rotation.
  await world.events?.publish(events).catch((error: unknown) => {
    world.log.warn('events were not published', { cluster: name, reason: reasonOf(error) });
  });
}

/** Records what the pass did, in an order that is safe to break off anywhere, and gives up the lease. */
export async function closePass(pass: Pass, lease: Lease, reached: boolean): Promise<PassResult> {
  const { world, state, agenda, name, fleet } = pass;
  await appendHistory(world, pass.events);
  await state.commit();
  await wake(world, pass.toWake);
  await announce(pass);

  const gone = name !== AWS_CLUSTER && !fleet.clusters.has(name) && state.slots.size + state.deliveries.size === 0;
  const slots = [...pass.wanted.slots.keys()];
  await pass.each(agenda.stored, (stored) =>
    advanceRequest(world, name, stored, gone ? undefined : agenda.leftOf(stored.request, slots, reached)),
  );

  if (gone) await deleteState(world, name);
  if (!gone || !(await unschedule(world, name, lease))) {
    const schedule = await release(world, name, lease, nextSchedule(pass, lease, reached));
    if (schedule?.woken) await world.queue?.send([name], world.newId());
  }
  return {
    cluster: name,
    failed: state.record?.failure !== undefined,
    events: pass.events,
    woke: [...pass.toWake],
    get status() {
      return statusOf(world, fleet, new Map([[name, state]]), { clusters: gone ? [] : [name] });
    },
  };
}
