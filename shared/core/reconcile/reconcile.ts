import { loggedReason } from '../../model/bugs.ts';
import { isLostRace, NoWayIn, PassLost, Pending, reasonOf, Throttled, Unreachable } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { enforceLimits } from '../cleanup/enforce-limits.ts';
import { noteForfeits, takeBackForfeits } from '../cleanup/forfeit.ts';
import { explainSilence, prepareFormer, remindName } from '../cleanup/former-pass.ts';
import { dropRegistration, proveKeyless, retireStoredAccess } from '../cleanup/go-keyless.ts';
import { followName } from '../cleanup/move-name.ts';
import { removeOrphans } from '../cleanup/remove-orphans.ts';
import { removeUnwanted } from '../cleanup/remove.ts';
import { adoptStrayDeliveries } from '../cleanup/strays.ts';
import { adoptStrayMirrors, markUnwanted } from '../cleanup/unwanted.ts';
import { reconcileDeliveries, withdrawReceipts } from '../deliveries/reconcile-deliveries.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { loadInventory } from '../members/inventory.ts';
import { refreshRegistered } from '../members/membership.ts';
import { connectWith } from '../members/reach.ts';
import { connect, isLockedOut, probeIfLongSilent, wouldHoldUpOthers } from '../pass/connect.ts';
import { CLOSING_TIME, Pass } from '../pass/pass.ts';
import type { Reachability } from '../pass/reachability.ts';
import type { PassActor, PassWriter } from '../pass/roles.ts';
import { loginInUse } from '../pass/stale-login.ts';
import type { SlotJob } from '../slots/job.ts';
import { applyPauses } from '../slots/pause.ts';
import { dropOtherReaders } from '../slots/readers.ts';
import { finishSlots, isAccess, renewSlots } from '../slots/reconcile-slots.ts';
import type { Schedule } from '../store/records.ts';
import { claim, loadSchedules, release, requeue } from '../store/schedule.ts';
import { versionIdOf } from '../store/version.ts';
import { closePass, THROTTLED_TRIES, type PassResult } from './close.ts';
import { extendHistory } from './extend-history.ts';
import { look, report, takeUp } from './find.ts';

/** What the caller knows of the workers and the schedule. */
export interface Pressure {
  /** Other clusters may be waiting for this worker. */
  inBatch?: boolean | undefined;
  /** How long the message was in the queue. */
  waited?: number | undefined;
  /** The cluster's schedule, if the caller has read it. */
  last?: Schedule | undefined;
}

async function arrive(pass: Pass): Promise<void> {
  const { state } = pass;
  const uid = await connect(pass);
  const before = state.record;
  const door = pass.connection && addressOf(pass.connection.endpoint);
  const moved = door !== undefined && (await followName(pass, door, uid));
  if (!moved && uid && before?.uid && uid !== before.uid) {
    // Safeguard: a rebuilt cluster loses its receipts.
    await withdrawReceipts(pass);
    pass.resync = true;
    pass.note({ actor: SCHEDULE_ACTOR, action: 'rebuilt', reason: 'kube-system has a new UID' });
  }
  if (moved || before?.failure) pass.resync = true;
  // A former cluster that its name has taken back has no door any more, which is what lets it go.
  const takenBack = before?.former !== undefined && before.server === undefined;
  state.update({
    ...(!takenBack && door),
    // A UID that was read at another address says nothing of this one.
    uid: uid ?? (before && (!door || isSameAddress(before, door)) ? before.uid : undefined),
    login: before?.former ? before.login : loginInUse(pass),
    accessExpiresAt: pass.connection?.expiresAt,
    backAt: before?.failure ? pass.now() : before?.backAt,
    failure: undefined,
  });
  // Before anything is minted: if this pass dies and the name moves, only this says where its values are.
  if (door && !takenBack && before?.server === undefined) await state.commit();
}

/** Our own access comes first, and the rest of the pass uses what it has just published. */
async function renewAccess(pass: Pass): Promise<SlotJob[]> {
  const jobs = await renewSlots(pass, [...pass.wanted.slots.values()].filter(isAccess));
  const kubeconfig = textField(jobs[0]?.view.published ?? {}, 'kubeconfig');
  const current = jobs[0]?.view.record.current;
  if (!kubeconfig || !current || !pass.cluster) return jobs;
  const login = { ...parseKubeconfig(kubeconfig), versionId: versionIdOf(current), via: pass.connection?.via };
  pass.connection = await connectWith(pass.deps, login, pass.signal);
  pass.state.update({ login: loginInUse(pass) });
  return jobs;
}

/** `@aws` keeps the list of registered clusters, and sees to it that every cluster is on the schedule. */
async function refreshMembership(pass: PassActor): Promise<void> {
  const woken = await refreshRegistered(pass.deps);
  const scheduled = await loadSchedules(pass.deps);
  for (const name of [...woken, ...pass.inventory.names.filter((cluster) => !scheduled.has(cluster))]) pass.wake(name);
}

async function serve(pass: Pass): Promise<void> {
  await arrive(pass);
  if (pass.name === AWS_CLUSTER && pass.resync) await refreshMembership(pass);
  const access = await renewAccess(pass);
  const answered = await look(pass);
  const unclaimed = await takeUp(pass, answered);
  if (pass.agenda.sweeping) await adoptStrayMirrors(pass);
  await adoptStrayDeliveries(pass);
  markUnwanted(pass);
  retireStoredAccess(pass);
  const barred = await enforceLimits(pass);
  const slots = await renewSlots(
    pass,
    [...pass.wanted.slots.values()].filter((slot) => !isAccess(slot) && !unclaimed.has(slot.credential)),
    barred,
  );
  await reconcileDeliveries(pass);
  await takeBackForfeits(pass);
  await finishSlots(pass, [...access, ...slots]);
  noteForfeits(pass);
  const seen = new Set(slots.map(({ view }) => view.slot.credential));
  await dropOtherReaders(
    pass,
    ({ credential }, { failure, waiting }) => !seen.has(credential) && (failure ?? waiting) !== undefined,
  );
  await removeUnwanted(pass, 'reached');
  await removeOrphans(pass);
  await dropRegistration(pass);
  await report(pass, answered);
  if (pass.name === AWS_CLUSTER) await extendHistory(pass);
}

function reachabilityOf(error: unknown): Reachability {
  if (error instanceof NoWayIn) return 'lost';
  return isLockedOut(error) ? 'lockedOut' : 'silent';
}

function recordFailure(pass: PassWriter, error: unknown, failures: number): void {
  const { state, inventory, name } = pass;
  // AWS's throttling is only ever waited out. A cluster that does nothing but throttle is failing.
  if (error instanceof Pending || (error instanceof Throttled && !(pass.connection && failures >= THROTTLED_TRIES)))
    return;
  const [before, reason] = [state.record?.failure, loggedReason(pass.deps.log, error)];
  const unreachable = error instanceof Unreachable;
  // Being locked out is timed from when it began, not from an outage before it.
  const since = before && !(isLockedOut(error) && before.unreachable) ? before.since : pass.now();
  state.update({ failure: { reason, since, unreachable } });
  const departed = reachabilityOf(error) !== 'silent' && !inventory.clusters.has(name);
  if (!before && !departed) pass.note({ actor: SCHEDULE_ACTOR, action: 'failing', reason });
}

/** Serves the cluster, or records why it could not be. True if it was served. */
async function visit(pass: Pass, failures: number): Promise<boolean> {
  const { state } = pass;
  const before = state.record?.failure;
  // `clusters add` leaves a record that has no cluster yet. With none at all, the table may be a new one.
  if (!state.record && pass.cluster) state.update({ unsearched: true });
  state.update({ cluster: pass.cluster });
  await prepareFormer(pass);
  await applyPauses(pass);
  try {
    await probeIfLongSilent(pass, failures);
    await serve(pass);
    if (before) pass.note({ actor: SCHEDULE_ACTOR, action: 'recovered', reason: `was: ${before.reason}` });
    return true;
  } catch (thrown) {
    if (thrown instanceof PassLost) throw thrown;
    const error = await explainSilence(pass, thrown);
    recordFailure(pass, error, failures);
    markUnwanted(pass);
    await dropOtherReaders(
      pass,
      ({ declared }, record) => record.declared !== declared || record.failure !== undefined,
    );
    await removeUnwanted(pass, reachabilityOf(error));
    return false;
  }
}

/**
 * One pass over one cluster, under its lease. Undefined if the cluster is not due, if another worker has it, or if
 * it is `inBatch`, slow to answer, and has gone to the back of the queue.
 * A cluster's own trouble is recorded, not thrown: only the table's is.
 */
export async function reconcile(
  deps: EngineDeps,
  name: string,
  deadline: number,
  { inBatch = false, waited = 0, last }: Pressure = {},
): Promise<PassResult | undefined> {
  const lease = await claim(deps, name, deadline + CLOSING_TIME, { last });
  if (!lease) return undefined;
  try {
    const pass = await Pass.open(deps, await loadInventory(deps), name, deadline, waited);
    if (inBatch && (await wouldHoldUpOthers(pass, lease.failures))) {
      await requeue(deps, name, lease);
      return undefined;
    }
    pass.resync ||= lease.resyncAt <= pass.now();
    pass.inBatch = inBatch;
    pass.news = lease.lease.news;
    const reached = await visit(pass, lease.failures);
    await remindName(pass);
    await proveKeyless(pass);
    return await closePass(pass, lease, reached);
  } catch (error) {
    // Sooner than the lease would lapse. If even this fails, it lapses.
    const retry = { dueAt: deps.clock.now() + CLOSING_TIME, woken: false, resyncAt: 0, failures: lease.failures };
    const why = isLostRace(error) ? { pendingAt: retry.dueAt } : { broken: reasonOf(error) };
    await release(deps, name, lease, { ...retry, ...why }).catch(() => undefined);
    throw error;
  }
}
