import { SECOND } from '../model/duration.ts';
import { PassLost, reasonOf, Throttled, Unreachable } from '../model/errors.ts';
import { textField } from '../model/fields.ts';
import { SCHEDULE_ACTOR } from '../model/history.ts';
import { parseKubeconfig } from '../model/kubeconfig.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import type { World } from '../model/world.ts';
import { closePass, THROTTLED_TRIES, type PassResult } from './close.ts';
import { connect, knockIfLongSilent, wouldHoldUpOthers } from './connect.ts';
import { tendDeliveries, withdrawReceipts } from './delivery/tend.ts';
import { look, report, takeUp } from './find.ts';
import { loadFleet } from './fleet.ts';
import { refreshRegistered } from './inventory.ts';
import { Pass } from './pass.ts';
import { connectWith, LoginMissing } from './reach.ts';
import { removeUnwanted, type Reachability } from './remove.ts';
import type { SlotJob } from './slot/job.ts';
import { applyPauses } from './slot/pause.ts';
import { finishSlots, isAccess, renewSlots } from './slot/tend.ts';
import { claim, loadSchedules, release, requeue } from './store/schedule.ts';
import { tidySlots } from './tidy.ts';
import { adoptStrayMirrors, markUnwanted } from './unwanted.ts';

/** Time after the deadline in which a pass records what it did. */
export const CLOSING_TIME = 5 * SECOND;

/** How busy the workers are. */
export interface Pressure {
  /** Other clusters may be waiting for this worker. */
  crowded?: boolean | undefined;
  /** How long the message was in the queue. */
  waited?: number | undefined;
}

async function arrive(pass: Pass): Promise<void> {
  const { state } = pass;
  const uid = await connect(pass);
  const before = state.record;
  if (uid && before?.uid && uid !== before.uid) {
    await withdrawReceipts(pass);
    pass.resync = true;
    pass.note({ actor: SCHEDULE_ACTOR, action: 'rebuilt', reason: 'kube-system has a new UID' });
  }
  if (before?.failure) pass.resync = true;
  state.update({
    uid: uid ?? before?.uid,
    server: pass.connection?.endpoint.server,
    accessExpiresAt: pass.connection?.expiresAt,
    failure: undefined,
  });
}

/** Our own access comes first, and the rest of the pass uses what it has just published. */
async function renewAccess(pass: Pass): Promise<SlotJob[]> {
  const jobs = await renewSlots(pass, [...pass.wanted.slots.values()].filter(isAccess));
  const kubeconfig = textField(jobs[0]?.view.published ?? {}, 'kubeconfig');
  if (kubeconfig) pass.connection = await connectWith(pass.world, parseKubeconfig(kubeconfig), pass.signal);
  return jobs;
}

/** `@aws` keeps the list of registered clusters, and sees to it that every cluster is on the schedule. */
async function keepRoster(pass: Pass): Promise<void> {
  const woken = await refreshRegistered(pass.world);
  const scheduled = await loadSchedules(pass.world);
  for (const name of [...woken, ...pass.fleet.names.filter((cluster) => !scheduled.has(cluster))])
    pass.toWake.add(name);
}

async function serve(pass: Pass): Promise<void> {
  await arrive(pass);
  if (pass.name === AWS_CLUSTER && pass.resync) await keepRoster(pass);
  const access = await renewAccess(pass);
  const answered = await look(pass);
  const unclaimed = await takeUp(pass, answered);
  if (pass.agenda.sweeping) await adoptStrayMirrors(pass);
  markUnwanted(pass);
  const slots = await renewSlots(
    pass,
    [...pass.wanted.slots.values()].filter((slot) => !isAccess(slot) && !unclaimed.has(slot.credential)),
  );
  await tendDeliveries(pass);
  await finishSlots(pass, [...access, ...slots]);
  await removeUnwanted(pass, 'reached');
  await tidySlots(pass);
  await report(pass, answered);
}

/** Serves the cluster, or records why it could not be. */
async function visit(pass: Pass, failures: number): Promise<Reachability> {
  const { state } = pass;
  const before = state.record?.failure;
  state.update({ cluster: pass.cluster });
  await applyPauses(pass);
  try {
    await knockIfLongSilent(pass, failures);
    await serve(pass);
    if (before) pass.note({ actor: SCHEDULE_ACTOR, action: 'recovered', reason: `was: ${before.reason}` });
    return 'reached';
  } catch (error) {
    if (error instanceof PassLost) throw error;
    const reachability = error instanceof LoginMissing ? 'lost' : 'silent';
    // AWS's throttling is only ever waited out. A cluster that does nothing but throttle is failing.
    if (!(error instanceof Throttled) || (pass.connection && failures >= THROTTLED_TRIES)) {
      const reason = reasonOf(error);
      state.update({
        failure: { reason, since: before?.since ?? pass.now(), unreachable: error instanceof Unreachable },
      });
      const departed = reachability === 'lost' && !pass.fleet.clusters.has(pass.name);
      if (!before && !departed) pass.note({ actor: SCHEDULE_ACTOR, action: 'failing', reason });
    }
    markUnwanted(pass);
    await removeUnwanted(pass, reachability);
    return reachability;
  }
}

/**
 * One pass over one cluster, under its lease. Undefined if the cluster is not due, if another worker has it, or if
 * it is `crowded`, slow to answer, and has gone to the back of the queue.
 * A cluster's own trouble is recorded, not thrown: only the table's is.
 */
export async function reconcile(
  world: World,
  name: string,
  deadline: number,
  { crowded = false, waited = 0 }: Pressure = {},
): Promise<PassResult | undefined> {
  const lease = await claim(world, name, deadline + CLOSING_TIME);
  if (!lease) return undefined;
  try {
    const pass = await Pass.open(world, await loadFleet(world), name, deadline, waited);
    if (crowded && (await wouldHoldUpOthers(pass, lease.failures))) {
      await requeue(world, name, lease);
      return undefined;
    }
    pass.resync ||= lease.resyncAt <= pass.now();
    return await closePass(pass, lease, (await visit(pass, lease.failures)) === 'reached');
  } catch (error) {
    // Sooner than the lease would lapse. If even this fails, it lapses.
    const retry = { dueAt: world.clock.now() + CLOSING_TIME, woken: false, resyncAt: 0, failures: lease.failures };
    await release(world, name, lease, retry).catch(() => undefined);
    throw error;
  }
}
