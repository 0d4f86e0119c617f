// What a worker does on finding that it has been frozen for longer than its lease.
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { WRITE_TIMEOUT } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { canRevoke } from '../../ports/source.ts';
import { type Inventory, loadInventory } from '../members/inventory.ts';
import type { PassWriter } from '../pass/roles.ts';
import { isClosed } from '../store/entry.ts';
import { submitRequests } from '../store/requests.ts';

/** Nobody else can publish these, so they can go at once. */
async function revokeUnannounced(deps: EngineDeps, { made, connection, context }: PassWriter): Promise<void> {
  if (!connection || made.unannounced.size === 0) return;
  const signal = deps.clock.timeout(WRITE_TIMEOUT);
  const awake: ClusterContext = {
    ...context,
    kube: await connection.redial(signal),
    secrets: deps.secrets,
    http: (request) => deps.http({ ...request, signal }),
    once: (_key, read) => read(),
  };
  await Promise.allSettled(
    [...made.unannounced].map(async ([slot, generation]) => {
      const { source } = slot;
      // Our own access ends whole, with its member.
      if (!canRevoke(source) || slot.credential === ACCESS_CREDENTIAL) return;
      const mark = (await source.list(awake, slot)).find((listed) => listed.generation === generation);
      if (mark) await source.revoke(awake, slot, mark);
    }),
  );
}

/** No pass will come for what was made in a cluster that has been left, nor for a mirror after an uninstall. */
async function takeBack(deps: EngineDeps, { applied, membership }: Inventory, pass: PassWriter): Promise<void> {
  const uninstall = membership.uninstall ?? (applied ? undefined : membership.uninstalled);
  const member = membership.entries?.flatMap(({ members }) => members).find(({ key }) => key === pass.seat.member.key);
  await Promise.allSettled([
    (uninstall ?? (member && isClosed(member))) && revokeUnannounced(deps, pass),
    ...(uninstall && !uninstall.keep ? pass.made.mirrors.map((arn) => deps.secrets.remove(arn)) : []),
  ]);
}

/** Its last write may have landed on what its successor had just seen to be in order, so a pass is to look again. */
export async function afterThaw(deps: EngineDeps, name: string, pass: PassWriter | undefined): Promise<void> {
  const inventory = await loadInventory(deps);
  if (pass) await takeBack(deps, inventory, pass);
  if (!inventory.applied || !inventory.names.includes(name)) return;
  const why = { actor: SCHEDULE_ACTOR, reason: 'a worker outlived its lease' };
  await submitRequests(deps, new Map([[name, { id: 'thawed', at: deps.clock.now(), ...why, action: 'sync' }]]));
}
