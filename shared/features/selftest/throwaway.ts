import { parcelVariables, type DeliverySpec } from '../../model/delivery.ts';
import { selftestPrefix } from '../../model/messages/secret-event.ts';
import { TRIAL_PREFIX } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { DeliveryKind, Parcel } from '../../ports/delivery.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { canRevoke, type RevocableMinter, type SlotRef } from '../../ports/source.ts';
import { visit } from '../commands/visit.ts';
import type { Trial } from './store.ts';

export type TrialPlace = NonNullable<Trial['place']>;

/** A credential and its delivery, as a configuration would declare them. No pass knows of either. */
export interface Throwaway {
  /** `namespace/name`, of the account and of the Secret. */
  ref: { namespace: string; name: string };
  minter: RevocableMinter;
  slot: SlotRef;
  kind: DeliveryKind;
  parcel: Parcel<DeliverySpec>;
  /** A context shares its listings, so each step takes a new one. */
  enter: () => Promise<ClusterContext>;
}

export function mirrorOf({ deployment }: EngineDeps, id: string): string {
  return `${selftestPrefix(deployment.name)}${id}`;
}

export function throwawayOf(deps: EngineDeps, id: string, { cluster, namespace }: TrialPlace): Throwaway {
  const ref = { namespace, name: `${TRIAL_PREFIX}${id}` };
  const minter = sourceOf(deps.kinds, 'serviceAccountToken');
  if (!canRevoke(minter)) throw new Error('this build of tokenwheel cannot revoke service-account tokens');
  const kind = deliveryKindOf(deps.kinds, 'secrets');
  const spec = kind.schema.parse({ from: ref.name, metadata: ref });
  const host = { name: cluster, labels: {} };
  const variables = parcelVariables(spec, host, host);
  return {
    ref,
    minter,
    slot: { credential: ref.name, spec: minter.schema.parse({ ...ref, create: true }) },
    kind,
    parcel: { name: ref.name, spec, variables, place: kind.locate(ref.name, spec, variables), sealKey: deps.newId() },
    enter: async () => (await visit(deps, cluster)).context,
  };
}

async function clearCluster({ minter, slot, kind, parcel, enter }: Throwaway): Promise<void> {
  const context = await enter();
  for (const mark of await minter.list(context, slot)) await minter.revoke(context, slot, mark);
  await kind.remove(context, parcel.place);
  await minter.support?.release(context, slot, []);
}

/** Safe to repeat. What can go does, even if the rest cannot. */
export async function clearAway(deps: EngineDeps, { id, mirror, place }: Trial): Promise<void> {
  const outcomes = await Promise.allSettled([
    mirror && deps.secrets.destroy(mirrorOf(deps, id)),
    place && clearCluster(throwawayOf(deps, id, place)),
  ]);
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}
