import { fraction } from '../../lib/hash.ts';
import { DAY, MINUTE, SECOND } from '../../model/duration.ts';
import { reasonOf } from '../../model/errors.ts';
import type { HistoryEvent } from '../../model/history.ts';
import { AWS_CLUSTER, slotId } from '../../model/names.ts';
import type { DeliveryStatus, Status } from '../../model/status.ts';
import { LONGEST_ADD } from '../cleanup/depart.ts';
import { recordOutcomes } from '../cleanup/outcomes.ts';
import { isToClear, isUnwantedSlot } from '../cleanup/remove-slot.ts';
import { backoff } from '../pass/backoff.ts';
import type { Pass } from '../pass/pass.ts';
import { earliest, nextAttemptAt } from '../pass/progress.ts';
import type { PassReader, PassScope, PassWriter } from '../pass/roles.ts';
import { owedValuesOf, type OwedValue } from '../requests/owed.ts';
import { nextRenewalAt } from '../slots/reconcile-slots.ts';
import { statusOf } from '../status/fleet.ts';
import { isClosed } from '../store/entry.ts';
import { LiveLease } from '../store/live-lease.ts';
import type { Member } from '../store/membership-record.ts';
import { checkedAtOf } from '../store/migrations/format-1.ts';
import type { Schedule } from '../store/records.ts';
import { revokes } from '../store/requests.ts';
import { expectToWake, type Lease, release, unschedule, wake } from '../store/schedule.ts';
import { deleteState } from '../store/state.ts';
import { isNamespaceFinder } from '../wanted/namespaces.ts';
import { readEndingSources } from './ending-sources.ts';

const AFTER_THROTTLING = 5 * SECOND;
/** After this many throttled passes in a row, the next ones back off. */
export const THROTTLED_TRIES = 4;
const RESYNC_JITTER = 0.1;
/** Short of a minute, so that every tick finds it due. */
const WHILE_OWED = 45 * SECOND;

export interface PassResult {
  cluster: string;
  /** The cluster itself could not be served. */
  failed: boolean;
  events: HistoryEvent[];
  /** As it left it. */
  schedule: Schedule | undefined;
  /** This cluster's part of the status, less the deliveries whose slots it had no reason to read. */
  status: Status;
}

/** When to try again for the sake of what is owed, whatever the backoff. */
function owedRetryAt(pass: PassScope, debts: readonly OwedValue[]): number | undefined {
  const now = pass.now();
  return debts.some(({ due, since }) => due && now - since < DAY) ? now + WHILE_OWED : undefined;
}

function hurryOwed(pass: PassWriter): void {
  const { slots } = pass.state;
  for (const debt of owedValuesOf(pass.deps.kinds, pass.state, pass.agenda.requests, pass.now())) {
    const [record, retryAt] = [slots.get(debt.credential), owedRetryAt(pass, [debt])];
    if (record?.failure && retryAt !== undefined && retryAt < record.failure.retryAt)
      slots.set(debt.credential, { ...record, failure: { ...record.failure, retryAt } });
  }
}

function nextNamespaceCheck(pass: PassScope): number {
  const { namespaceResync } = pass.settings;
  // A stack takes up what is due only at its next tick, up to a minute later.
  const early = pass.inventory.applied?.by === 'stack' ? WHILE_OWED : 0;
  return pass.now() + Math.max(namespaceResync - early, Math.min(namespaceResync, MINUTE - WHILE_OWED));
}

function nextSchedule(pass: PassReader, lease: Lease, reached: boolean): Omit<Schedule, 'lease'> {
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
  const slots = state.slots
    .entries()
    .filter(([key, record]) => wanted.slots.has(key) || (isUnwantedSlot(pass, key) && isToClear(record)));
  const deliveries = state.deliveries.entries().filter(([key, { removal }]) => wanted.deliveries.has(key) || removal);
  const records = [...slots, ...deliveries].map(([, record]) => record);
  const pendingAt = earliest([
    pass.agenda.nextTurn,
    ...records.map((record) => (record.failure ? undefined : record.pendingAt)),
  ]);
  const renewAt = earliest([
    ...slots.map(([, record]) => (record.unwantedSince === undefined ? nextRenewalAt(record) : undefined)),
    ...state.found.values().map(({ changesAt }) => ((changesAt ?? 0) > now ? changesAt : undefined)),
  ]);
  const blind = Object.values(state.record?.finders ?? {}).some((error) => error !== '');
  const dueAt =
    earliest([
      resyncAt,
      renewAt,
      pass.agenda.nextTurn,
      blind ? now + backoff(2) : undefined,
      wanted.finders.some(isNamespaceFinder) ? nextNamespaceCheck(pass) : undefined,
      ...records.map(nextAttemptAt),
    ]) ?? resyncAt;
  return { dueAt, pendingAt, renewAt, resyncAt, woken: pass.cutShort, failures: 0 };
}

/** Without its slot's record, a delivery would seem to be waiting for a value. */
function wasSeen(pass: PassReader, { state, credential = '', sourceCluster = pass.name }: DeliveryStatus): boolean {
  return (
    pass.resync ||
    state === 'removing' ||
    sourceCluster === pass.name ||
    pass.sources.has(slotId(sourceCluster, credential))
  );
}

async function announce({ deps, events, name }: Pass): Promise<void> {
  for (const { action, reason, credential, delivery, generation, actor } of events) {
    deps.log[action === 'failing' ? 'warn' : 'info'](action, {
      cluster: name,
      credential,
      delivery,
      generation,
      actor,
      reason,
    });
  }
  // Events are a courtesy: the bus being down must not undo a rotation.
  await deps.events?.publish(events).catch((error: unknown) => {
    deps.log.warn('events were not published', { cluster: name, reason: reasonOf(error) });
  });
}

/** Records what the pass did, in an order that is safe to break off anywhere, and gives up the lease. */
export async function closePass(pass: Pass, live: LiveLease, member: Member, served: boolean): Promise<PassResult> {
  const { lease } = live;
  const { deps, state, name, inventory } = pass;
  // One that has closed in this pass has no cluster left to reach.
  const closed = isClosed(member) && (!pass.cluster || pass.cluster.origin === 'registered');
  if (closed && state.record?.failure) state.update({ failure: undefined });
  const reached = served || closed;
  hurryOwed(pass);
  const told = [...pass.toTell].filter((cluster) => !pass.toWake.has(cluster));
  await Promise.all([pass.saveHistory(), expectToWake(deps, [...pass.toWake, ...told])]);
  await state.commit();
  const urgent = pass.agenda.requests.some(revokes);
  await wake(deps, pass.toWake, { urgent });
  await wake(deps, told, { source: name, urgent });
  await announce(pass);

  const inFleet = name === AWS_CLUSTER || (inventory.clusters.has(name) && !closed);
  const settled = member.state === 'gone' || (member.state === 'active' && !member.spent && !pass.seat.entry.adding);
  const gone = !inFleet && settled && state.slots.size + state.deliveries.size === 0;
  const requests = await recordOutcomes(pass, reached);

  if (gone) await deleteState(deps, inventory.homeOf(name));
  const now = pass.now();
  const next = nextSchedule(pass, lease, reached);
  const { ending = {} } = state.record ?? {};
  const purging = (reached && state.record?.purge?.progress) || {};
  const pendingAt = earliest([next.pendingAt, ending.pendingAt, purging.pendingAt]);
  const addEndsAt = (pass.seat.entry.adding?.login.since ?? Infinity) + LONGEST_ADD + SECOND;
  const dueAt = Math.min(
    next.dueAt,
    nextAttemptAt(ending) ?? Infinity,
    nextAttemptAt(purging) ?? Infinity,
    addEndsAt > now ? addEndsAt : Infinity,
    owedRetryAt(pass, owedValuesOf(deps.kinds, state, requests, now)) ?? Infinity,
  );
  // What was seen under this name before it moved says nothing of this cluster.
  const earlier = pass.tookOver ? undefined : checkedAtOf(lease, pass.settings.resync);
  // A worker that was frozen has seen nothing since its lease ran out.
  const seenAt = Math.min(now, lease.lease.until);
  const checkedAt = reached && !closed && (!pass.cutShort || earlier === undefined) ? seenAt : earlier;
  const schedule = {
    ...next,
    dueAt,
    pendingAt,
    checkedAt,
    since: checkedAt === undefined ? (lease.since ?? now) : undefined,
    // Only a pass that was asked to resync has tried again all that is backing off.
    lacksRights: pass.connection?.confinement?.wasRefused || (pass.agenda.asksResync ? undefined : lease.lacksRights),
    broken: undefined,
    urgent:
      requests.some((request) => revokes(request) && (request.owed ?? request.credentials?.length !== 0)) || undefined,
  };
  const held = await live.end();
  const left = gone && (await unschedule(deps, name, held)) ? undefined : await release(deps, name, held, schedule);
  if (left?.woken) await deps.queue?.send([name], deps.newId());
  if (!reached) await readEndingSources(pass);
  return {
    cluster: name,
    failed: state.record?.failure !== undefined && !gone && !ending.pendingAt,
    events: pass.events,
    schedule: left,
    get status() {
      const records = {
        states: new Map([[name, state]]),
        schedules: new Map([[name, schedule]]),
        requests: new Map([[name, requests]]),
        sources: pass.sources,
      };
      const status = statusOf(deps, inventory, records, { clusters: gone ? [] : [name] });
      return reached ? { ...status, deliveries: status.deliveries.filter((entry) => wasSeen(pass, entry)) } : status;
    },
  };
}
