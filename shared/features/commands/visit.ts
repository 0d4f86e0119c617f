import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { connect } from '../../core/pass/connect.ts';
import { CLOSING_TIME, Pass } from '../../core/pass/pass.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { claim, release } from '../../core/store/schedule.ts';
import { poll } from '../../lib/retry.ts';
import { SECOND } from '../../model/duration.ts';
import { Pending } from '../../model/errors.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';

export const CLUSTERS_AT_ONCE = 16;
const LEASE_POLL = SECOND / 4;

/** Connects to a cluster as a pass would, without its lease. Nothing may be recorded through it. */
export async function visit(deps: EngineDeps, cluster: string, inventory?: Inventory): Promise<Pass> {
  const pass = await Pass.open(deps, inventory ?? (await loadInventory(deps)), cluster, deps.clock.now() + PASS_BUDGET);
  await connect(pass);
  return pass;
}

/**
 * Keeps passes away from a cluster while `work` runs, and leaves it due. Waits up to `patience` for one under way.
 
 */
export async function withLease<T>(
  deps: EngineDeps,
  cluster: string,
  patience: number,
  work: () => Promise<T>,
  lasting: number = PASS_BUDGET + CLOSING_TIME,
): Promise<T> {
  const { clock } = deps;
  const lease = await poll(clock, { every: LEASE_POLL, within: patience }, () =>
    claim(deps, cluster, clock.now() + lasting, { anyway: true }),
  );
  if (!lease) throw new Pending(`another worker is busy with ${cluster}. Try again.`);
  const due = { dueAt: clock.now(), woken: true, resyncAt: 0, failures: 0 };
  return work().finally(async () => {
    await release(deps, cluster, lease, due);
    // A message that came during the lease found it held, and was dropped.
    await deps.queue?.send([cluster], lease.lease.id);
  });
}
