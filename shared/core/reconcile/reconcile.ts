import { loggedReason } from '../../model/bugs.ts';
import { SECOND } from '../../model/duration.ts';
import { isLostRace, NoWayIn, PassLost, Pending, reasonOf, Throttled, Unreachable } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { depart, dropLateRecords } from '../cleanup/depart.ts';
import { enforceLimits } from '../cleanup/enforce-limits.ts';
import { followName } from '../cleanup/follow-name.ts';
import { noteForfeits, takeBackForfeits } from '../cleanup/forfeit.ts';
import { awaitReturn, explainSilence, recoverFormer } from '../cleanup/former-pass.ts';
import { dropShadowedAccess, proveKeyless } from '../cleanup/go-keyless.ts';
import { loginInUse, recordLogin, withoutAdded } from '../cleanup/own-login.ts';
import { LiveLease } from '../store/live-lease.ts';
import { followAuthorities } from './follow-authorities.ts';
import { keepLogin } from './keep-login.ts';
import { purgeUnclaimed, takePurge } from './purge.ts';
import { removeOrphans } from '../cleanup/remove-orphans.ts';
import { removeUnwanted } from '../cleanup/remove.ts';
import { adoptStraySlots, looksForStraySlots } from '../cleanup/stray-slots.ts';
import { adoptStrayDeliveries, looksForStrays } from '../cleanup/strays.ts';
import { isUnfenced, takeOver } from '../cleanup/take-over.ts';
import { tendFleet } from '../cleanup/tend-fleet.ts';
import { adoptStrayMirrors, markUnwanted } from '../cleanup/unwanted.ts';
import { reconcileDeliveries, withdrawReceipts } from '../deliveries/reconcile-deliveries.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { loadInventory } from '../members/inventory.ts';
import { saveNote } from '../members/login-secret.ts';
import { awaitsDeploy, writableInventory } from '../members/membership.ts';
import { connectTo } from '../members/reach.ts';
import { connect, isLockedOut, probeIfLongSilent, whenCallable, wouldHoldUpOthers } from '../pass/connect.ts';
import { CLOSING_TIME, Pass } from '../pass/pass.ts';
import type { Reachability } from '../pass/reachability.ts';
import { recordRights } from '../pass/rights.ts';
import type { PassWriter } from '../pass/roles.ts';
import type { SlotJob } from '../slots/job.ts';
import { applyPauses } from '../slots/pause.ts';
import { followSigningKey } from '../slots/signing-key.ts';
import { dropOtherReaders } from '../slots/readers.ts';
import { finishSlots, isAccess, renewSlots } from '../slots/reconcile-slots.ts';
import { isClosed } from '../store/entry.ts';
import type { Schedule } from '../store/records.ts';
import { release, requeue, wake } from '../store/schedule.ts';
import { versionIdOf } from '../store/version.ts';
import { closePass, THROTTLED_TRIES, type PassResult } from './close.ts';
import { extendHistory } from './extend-history.ts';
import { look, report, takeUp } from './find.ts';
import { clusterReads, readAhead } from './read-ahead.ts';
import { afterThaw } from './thaw.ts';

const UNTIL_DEPLOYED = 30 * SECOND;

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
  await followName(pass, uid);
  const before = state.record;
  const address = pass.connection && addressOf(pass.connection.endpoint);
  if (uid && before?.uid && uid !== before.uid) {
    // Safeguard: a rebuilt cluster loses its receipts.
    await withdrawReceipts(pass);
    pass.resync = true;
    pass.note({ actor: SCHEDULE_ACTOR, action: 'rebuilt', reason: 'kube-system has a new UID' });
  }
  if (before?.failure) pass.resync = true;
  state.update({
    ...address,
    // A UID that was read at another address says nothing of this one.
    uid: uid ?? (before && (!address || isSameAddress(before, address)) ? before.uid : undefined),
    login: loginInUse(pass),
    accessExpiresAt: pass.connection?.expiresAt,
    backAt: before?.failure ? pass.now() : before?.backAt,
    failure: undefined,
  });
  recordLogin(pass);
  // Before anything is minted: if this pass dies and the name moves, only this says where its values are, and
  // which login gets in there.
  const isNew = address && (before?.server === undefined || !isSameAddress(before, address));
  if (isNew || before?.login?.versionId !== state.record?.login?.versionId) await state.commit();
  await keepLogin(pass);
  if (pass.resync || isNew) await followAuthorities(pass);
  if (pass.resync) await followSigningKey(pass);
}

/** Our own access comes first, and the rest of the pass uses what it has just published. */
async function renewAccess(pass: Pass): Promise<SlotJob[]> {
  const jobs = await renewSlots(pass, [...pass.wanted.slots.values()].filter(isAccess));
  const kubeconfig = textField(jobs[0]?.view.published ?? {}, 'kubeconfig');
  const current = jobs[0]?.view.record.current;
  if (!kubeconfig || !current || !pass.cluster) return jobs;
  const stored = { arn: current.arn, versionId: versionIdOf(current), createdAt: current.issuedAt };
  const login = { ...parseKubeconfig(kubeconfig), stored, via: pass.connection?.via };
  pass.connection = await connectTo(pass.deps, pass.inventory, pass.cluster, login, pass.signal);
  pass.state.update({ login: loginInUse(pass) });
  return jobs;
}

async function serve(pass: Pass): Promise<void> {
  await arrive(pass);
  if (pass.name === AWS_CLUSTER && pass.resync) await tendFleet(pass);
  const access = await renewAccess(pass);
  const answered = await look(pass);
  const unclaimed = await takeUp(pass, answered);
  if (looksForStrays(pass)) await adoptStrayMirrors(pass);
  // Safeguard: the sweep finds a token that no record names.
  await pass.each([adoptStrayDeliveries, ...(looksForStraySlots(pass) ? [adoptStraySlots] : [])], (adopt) =>
    adopt(pass),
  );
  markUnwanted(pass);

  const barred = await enforceLimits(pass);
  const slots = await renewSlots(
    pass,
    [...pass.wanted.slots.values()].filter((slot) => !isAccess(slot) && !unclaimed.has(slot.credential)),
    barred,
  );
  await reconcileDeliveries(pass);
  await takeBackForfeits(pass);
  for (const job of access) job.view = await withoutAdded(pass, job.view);
  await finishSlots(pass, [...access, ...slots]);
  noteForfeits(pass);
  // Its first tokens show which keys were there from the start.
  if (!pass.state.record?.signing && slots.some(({ view }) => view.published)) await followSigningKey(pass);
  const seen = new Set(slots.map(({ view }) => view.slot.credential));
  await dropOtherReaders(
    pass,
    ({ credential }, { failure, waiting }) => !seen.has(credential) && (failure ?? waiting) !== undefined,
  );
  await removeUnwanted(pass, 'reached');
  await removeOrphans(pass);
  await purgeUnclaimed(pass);
  await dropShadowedAccess(pass);
  await report(pass, answered);
  await recordRights(pass);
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

/** Gives up the lease with nothing done. */
async function standBy(deps: EngineDeps, name: string, live: LiveLease, dueAt: number): Promise<undefined> {
  const held = await live.end();
  const { lease, ...schedule } = held;
  if ((await release(deps, name, held, { ...schedule, dueAt, resyncAt: 0 }))?.woken)
    await deps.queue?.send([name], deps.newId());
}

/** What a pass sees to before it goes to its cluster. */
async function prepare(pass: Pass): Promise<void> {
  const { deps, state, seat } = pass;
  if (!state.record && pass.cluster) state.update({ unsearched: true });
  if (state.retiredAt === undefined) await takeOver(pass);
  if (pass.cluster) state.update({ cluster: pass.cluster });
  recoverFormer(pass);
  dropLateRecords(pass);
  takePurge(pass);
  await saveNote(pass.deps, seat, state).catch((error: unknown) => {
    deps.log.warn("its login's note was not saved", { cluster: pass.name, reason: loggedReason(deps.log, error) });
  });
  await applyPauses(pass);
}

/** Serves the cluster, or records why it could not be. Undefined if it was not tried, and will be in a moment. */
async function visit(pass: Pass, failures: number): Promise<Reachability | undefined> {
  const { state } = pass;
  const before = state.record?.failure;
  if (isClosed(pass.seat.member) && !pass.cluster) {
    if (pass.agenda.sweeping) await adoptStrayMirrors(pass);
    markUnwanted(pass);
    await removeUnwanted(pass, 'lost');
    return 'reached';
  }
  try {
    if (state.retiredAt !== undefined) await keepLogin(pass);
    await awaitReturn(pass);
    await probeIfLongSilent(pass, failures);
    const beside = Promise.all([
      readAhead(pass, whenCallable(pass), { more: () => clusterReads(pass) }),
      pass.name === AWS_CLUSTER && extendHistory(pass),
    ]);
    await serve(pass).finally(() => beside);
    if (before) pass.note({ actor: SCHEDULE_ACTOR, action: 'recovered', reason: `was: ${before.reason}` });
    return 'reached';
  } catch (thrown) {
    if (thrown instanceof PassLost) throw thrown;
    const error = await explainSilence(pass, thrown);
    recordFailure(pass, error, failures);
    if (!(error instanceof Pending)) recordLogin(pass);
    const triesAgain = error instanceof Pending || error instanceof Throttled;
    // This pass may be a leaving cluster's last, and finding its mirrors needs no way in.
    if (!triesAgain && pass.inventory.isLeaving(pass.name) && looksForStrays(pass)) await adoptStrayMirrors(pass);
    markUnwanted(pass);
    await dropOtherReaders(
      pass,
      ({ declared }, record) => record.declared !== declared || record.failure !== undefined,
    );
    if (triesAgain) return undefined;
    await removeUnwanted(pass, reachabilityOf(error));
    return reachabilityOf(error);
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
  const live = await LiveLease.take(deps, name, deadline + CLOSING_TIME, last);
  if (!live) return undefined;
  const { lease } = live;
  let pass: Pass | undefined;
  try {
    const terms = { waited, isHeld: () => live.isHeld() };
    pass = await Pass.open(deps, loadInventory(deps), name, deadline, terms);
    if (deps.inStack && awaitsDeploy(pass.inventory))
      return await standBy(deps, name, live, deps.clock.now() + UNTIL_DEPLOYED);
    if (pass.inventory.outdated) pass = await Pass.open(deps, await writableInventory(deps), name, deadline, terms);
    // Records that were read after the lease ended may be newer than the inventory, and no compare-and-swap would notice.
    if (!(await live.isHeld())) throw new PassLost(`the lease on ${name} ended before its pass began`);
    // A former cluster waits until no pass under its name can write its records.
    if (pass.state.retiredAt !== undefined && isUnfenced(pass.seat.member, pass.state)) {
      await wake(deps, [pass.markedName]);
      return await standBy(deps, name, live, deps.clock.now() + CLOSING_TIME);
    }
    if (inBatch && (await wouldHoldUpOthers(pass, lease.failures))) {
      await requeue(deps, name, await live.end());
      return undefined;
    }
    pass.resync ||= lease.resyncAt <= pass.now();
    pass.inBatch = inBatch;
    pass.news = lease.lease.news;
    await prepare(pass);
    const reachability = await visit(pass, lease.failures);
    await proveKeyless(pass);
    const member = await depart(pass, reachability);
    return await closePass(pass, live, member, reachability === 'reached');
  } catch (error) {
    // Sooner than the lease would lapse. If even this fails, it lapses.
    const retry = { dueAt: deps.clock.now() + CLOSING_TIME, woken: false, resyncAt: 0, failures: lease.failures };
    const why = isLostRace(error) ? { pendingAt: retry.dueAt } : { broken: reasonOf(error) };
    const held = await live.end();
    await release(deps, name, held, { ...retry, ...why, urgent: lease.urgent }).catch(() => undefined);
    if (isLostRace(error) && deps.clock.now() > (held.lease.aliveUntil ?? held.lease.until))
      await afterThaw(deps, name, pass).catch(() => undefined);
    throw error;
  }
}
