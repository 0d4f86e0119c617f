import { formatDuration, HOUR, timestamp } from '../../model/duration.ts';
import { nameBehind } from '../../model/names.ts';
import type { OwedStatus } from '../../model/status.ts';
import type { Inventory } from '../members/inventory.ts';
import { WAIT_LIMIT } from '../pass/progress.ts';
import type { OwedValue } from '../requests/owed.ts';
import { livesUntilExpiry } from '../slots/revoke-generation.ts';
import type { ReadonlyState } from '../store/state.ts';
import { namingSlot } from './advice.ts';
import { time, type Standing } from './standing.ts';

/** Sweeps are hourly. */
const SWEEP_OVERDUE = 3 * HOUR;

function owedStanding(
  inventory: Inventory,
  name: string,
  { record: cluster }: ReadonlyState,
  debt: OwedValue,
  now: number,
): Standing {
  const { record, due, since, stranded } = debt;
  if (debt.irrevocable) return { state: 'pending', reason: livesUntilExpiry(debt.value) };
  const { removeAfter, mayBeOffline } = inventory.config.settings;
  const giveUp = inventory.clusters.has(name)
    ? ''
    : ` If that cluster is gone for good, run \`tokenwheel clusters remove ${name} --abandon\`.`;
  if (stranded !== undefined)
    return {
      state: 'offline',
      reason: `it cannot be revoked, and is listed until it expires or for seven days: ${stranded.replace(/\.? *(Create it|Renew its).*$/, '')}.${giveUp}`,
    };
  const obstacle = cluster?.failure?.reason ?? record.failure?.reason;
  if (cluster?.failure?.unreachable && cluster.cluster && mayBeOffline(cluster.cluster))
    return { state: 'offline', reason: obstacle };
  const waiting = due
    ? (record.waiting?.reason ??
      (record.paused === 'paused' ? 'it waits for `tokenwheel resume`' : 'waiting for the next reconcile'))
    : `its cluster's name has moved. The sweep revokes it after ${formatDuration(removeAfter)}, unless its slot is paused or the removal is held; \`tokenwheel clusters remove ${name}\` does now.`;
  const late = now > since + (due ? WAIT_LIMIT : removeAfter + SWEEP_OVERDUE);
  return {
    state: late ? 'failing' : 'pending',
    reason: obstacle === undefined ? waiting : `${obstacle.replace(/\.?$/, '.')}${giveUp}`,
  };
}

export function owedStatusOf(
  inventory: Inventory,
  name: string,
  state: ReadonlyState,
  debt: OwedValue,
  now: number,
): OwedStatus {
  const { generation, jti, expiresAt } = debt.value;
  const { reason, ...standing } = owedStanding(inventory, name, state, debt, now);
  return {
    credential: debt.credential,
    cluster: nameBehind(name) ?? name,
    generation,
    jti,
    former: state.retiredAt === undefined ? undefined : name,
    server: state.record?.server,
    since: timestamp(debt.since),
    expiresAt: time(expiresAt),
    ...standing,
    reason: reason && namingSlot(reason, { credential: debt.credential, cluster: name }),
  };
}
