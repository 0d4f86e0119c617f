import { slotId } from '../../model/names.ts';
import type { DeliveryStatus, SlotStatus } from '../../model/status.ts';

/** Gives a test of whether a delivery is at risk only as one of these slots is, which is then told for both. */
export function sharesRiskAmong(slots: readonly SlotStatus[]): (delivery: DeliveryStatus) => boolean {
  const told = new Map(
    slots
      .filter(({ atRisk, state }) => atRisk && state !== 'offline')
      .map(({ cluster, credential, expiresAt }) => [slotId(cluster, credential), expiresAt]),
  );
  return ({ atRisk, sourceCluster = '', credential = '', expiresAt }) =>
    atRisk === true && told.get(slotId(sourceCluster, credential)) === expiresAt;
}
