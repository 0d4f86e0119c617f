import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { connectWith } from '../../core/members/reach.ts';
import { connect } from '../../core/pass/connect.ts';
import { CLOSING_TIME, Pass } from '../../core/pass/pass.ts';
import { grantOf } from '../../core/pass/rights.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { claim, release } from '../../core/store/schedule.ts';
import { poll } from '../../lib/retry.ts';
import { SECOND } from '../../model/duration.ts';
import { LacksRight, Pending } from '../../model/errors.ts';
import { NAMESPACE } from '../../model/kube.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';

export const CLUSTERS_AT_ONCE = 16;
const LEASE_POLL = SECOND / 4;

/** Connects to a cluster as a pass would, without its lease. Nothing may be recorded through it. */
export async function visit(deps: EngineDeps, cluster: string, inventory?: Inventory): Promise<Pass> {
  const pass = await Pass.open(deps, inventory ?? (await loadInventory(deps)), cluster, deps.clock.now() + PASS_BUDGET);
  await connect(pass);
  return pass;
}

/**
 * The same, as an administrator if the command was given one for this very cluster. Otherwise a confined login gives
 * way to `token`, which is sent only to the address that the fleet has.
 */
export async function visitFreely(
  deps: EngineDeps,
  cluster: string,
  inventory?: Inventory,
  token?: string,
): Promise<Pass> {
  const pass = await visit(deps, cluster, inventory);
  const [{ connection, signal }, uid] = [pass, await connect(pass)];
  if (!connection) return pass;
  const as = (kube: Kube): Pass => Object.assign(pass, { connection: { ...connection, kube, confinement: undefined } });
  for (const login of (await deps.administrators?.(connection.endpoint.server)) ?? []) {
    const { kube } = await connectWith(deps, login, signal);
    const isHere = login.endpoint.server === connection.endpoint.server;
    // Another cluster's context may well be out of reach.
    const seen = await kube.get(NAMESPACE, { name: 'kube-system' }).catch((error: unknown) => {
      if (isHere) throw error;
    });
    if (seen && seen.metadata.uid === uid) return as(kube);
  }
  return token !== undefined && (await grantOf(pass)) ? as(connection.kube.as(token)) : pass;
}

/** For what `visitFreely` was refused. No grant would give it, so the usual advice is left out. */
export function withoutAdministrator(cluster: string, error: unknown): unknown {
  if (!(error instanceof LacksRight)) return error;
  return new LacksRight(
    `${error.message.replace(/\.? (Run|Apply|Grant) .*`tokenwheel .*/, '')}. ${needsAdministrator(cluster)}`,
  );
}

export function needsAdministrator(cluster: string): string {
  return `Add --kubeconfig, with an administrator's context for ${cluster}.`;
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
