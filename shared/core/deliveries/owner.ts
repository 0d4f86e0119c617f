import type { Inspection } from '../../ports/delivery.ts';
import { stateIn } from '../pass/other-states.ts';
import { isReady } from '../pass/progress.ts';
import type { PassReader } from '../pass/roles.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import { expand } from '../wanted/expand.ts';

// One cluster may be in the fleet under two names, as in a rename. An object is kept up under one of them: the one that
// last wrote it, for as long as that name wants it and works.

export interface Owner {
  name: string;
  /** Whether the object's consumers have moved to what it wrote. */
  ready: boolean;
}

/** The other name that keeps up a delivery's objects, if one does. */
export async function otherOwnerOf(
  pass: PassReader,
  { key }: WantedDelivery,
  { writtenAs: name, holds }: Inspection,
): Promise<Owner | undefined> {
  if (name === undefined || name === pass.name || !pass.inventory.clusters.has(name)) return undefined;
  const { record: cluster, deliveries, found } = await stateIn(pass, name);
  if (cluster?.uid === undefined || cluster.uid !== pass.state.record?.uid || cluster.failure) return undefined;
  const theirs = await pass.context.once(`wanted ${name}`, async () =>
    expand(pass.deps, pass.inventory, name, found.values()),
  );
  const [delivery, record] = [theirs.deliveries.get(key), deliveries.get(key)];
  // A copy of a cluster has its UID too, but gets none of its later writes.
  const isBehind = holds !== undefined && holds.arn === record?.holds?.arn && holds.number < record.holds.number;
  return delivery && !isBehind ? { name, ready: isReady(record, delivery.declared) } : undefined;
}
